// PNG and JPEG files, decoded to the very pixels that TensorFlow gets.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/tensor.h"

namespace kiln {

// A file that claims this many pixels is refused before anything is allocated for them.
inline constexpr int64_t kMaxImagePixels = int64_t{1} << 29;

enum class ImageFormat : uint8_t { kUnknown, kPng, kJpeg, kGif, kBmp };

// Goes by the first bytes.
ImageFormat SniffImageFormat(absl::string_view bytes);

struct JpegOptions {
  int ratio = 1;  // Shrinks each side by 1, 2, 4 or 8.
  bool fancy_upscaling = true;
  bool accurate_dct = false;
  bool allow_truncated = false;
};

// Each gives [height, width, channels]. Channels are 1 for grey, 3 for RGB, 4 for RGBA (not from a
// JPEG), or 0 for what the file has. Gamma, colour profiles and EXIF orientation are ignored.
absl::StatusOr<Tensor> DecodeImage(absl::string_view bytes,
                                   int channels);  // PNG or JPEG, as uint8.
absl::StatusOr<Tensor> DecodePng(absl::string_view bytes, int channels,
                                 DType dtype = DType::kU8);  // Or uint16.
absl::StatusOr<Tensor> DecodeJpeg(absl::string_view bytes, int channels,
                                  const JpegOptions& options = {});

}  // namespace kiln
