// Tensors to feed, from the command line or from nothing.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/tensor.h"

namespace kiln {

// Reads `value`, a .npy file or a JSON literal, for the tensor `name` of `dtype`, which may be
// kInvalid if it is unknown. NumPy's default types, float64 and int64, are converted with a notice,
// as is float32 for bfloat16, which NumPy lacks. A value that does not fit is an error.
absl::StatusOr<Tensor> ReadFeed(absl::string_view name, const std::string& value, DType dtype);

// Floats are in [0, 1), and the same on every call. Anything else is zero, which is a valid index.
absl::StatusOr<Tensor> MakeUpFeed(const TensorType& type);

}  // namespace kiln
