// NumPy's .npy files.
#pragma once

#include <istream>
#include <string>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "formats/npy_header.h"

namespace kiln {

// Reads format versions 1 to 3, in either byte order and either axis order. Byte strings (S) and
// Unicode strings (U, as UTF-8) lose their trailing NULs, as they do in NumPy.
absl::StatusOr<Tensor> ReadNpy(std::istream& in);
// Errors start with the path.
absl::StatusOr<Tensor> ReadNpyFile(const std::string& path);

// The array that `header` describes, from a tensor of its bytes as a file has them. Those are
// changed and reused.
absl::StatusOr<Tensor> DecodeNpyItems(Tensor items, const NpyHeader& header);

// A file's bytes: `header`, then `body.raw()`. Most bodies are the tensor itself, so none is
// copied.
struct NpyBytes {
  std::string header;
  Tensor body;
};

// Strings are written as bytes (S), and bfloat16, which NumPy lacks, as float32.
absl::StatusOr<NpyBytes> EncodeNpy(const Tensor& tensor);
absl::Status WriteNpyFile(const std::string& path, const Tensor& tensor);

}  // namespace kiln
