#pragma once

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/tensor.h"
#include "compiler/graph/attr.h"

namespace kiln {

// Decodes a PNG or JPEG for a channels-last input of `dtype` and `shape`, as a batch of one unless
// the rank is 3. `options` may have size=HxW, range=LOW:HIGH and channels=N. Nothing is guessed: a
// float input needs a range, and an image that does not fit the shape needs a size.
absl::StatusOr<Tensor> MakeImageFeed(absl::string_view bytes,
                                     const std::map<std::string, std::string>& options, DType dtype,
                                     const PartialShape& shape);

}  // namespace kiln
