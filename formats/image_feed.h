// Image files as a model's input.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/shape.h"
#include "base/tensor.h"

namespace kiln {

// Decodes PNG and JPEG files for a channels-last input. Nothing is guessed: a float input needs a
// range, and an image that does not fit the shape needs a size. Thread-safe.
class ImageFeed {
 public:
  // `options` may have size=HxW, range=LOW:HIGH and channels=N. `dims` are the input's, where
  // known, with -1 for any extent: 3 of them, or 4 with a batch. Messages advise adding options "to
  // `place`".
  static absl::StatusOr<ImageFeed> Create(const std::map<std::string, std::string>& options,
                                          DType dtype, const std::optional<Dims>& dims,
                                          absl::string_view place);

  // Gives [height, width, channels].
  absl::StatusOr<Tensor> Decode(absl::string_view bytes) const;

 private:
  ImageFeed() = default;

  bool SetOption(absl::string_view key, absl::string_view value);
  absl::Status CheckRange() const;
  absl::StatusOr<Tensor> Rescale(const Tensor& image) const;

  DType dtype_ = DType::kInvalid;
  Dims sides_;  // As the input declares them.
  std::optional<Dims> size_;
  std::optional<std::pair<double, double>> range_;
  std::optional<int> channels_;
  std::string place_;
};

}  // namespace kiln
