// Tensors to feed, from the command line or from nothing.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "compiler/graph/attr.h"

namespace kiln {

// Replaces each flag that is only FILE.npz by a KEY=FILE.npz for each of its arrays.
absl::StatusOr<std::vector<std::string>> ExpandFeedFlags(const std::vector<std::string>& flags);

// Reads `value` for the tensor `name` of `shape` and `dtype`, which may be kInvalid if it is
// unknown. It is a .npy, a .npz, an image, @ and any file, or a JSON literal: see docs/cli.md.
// NumPy's default types, float64 and int64, are converted with a notice, as is float32 for
// bfloat16, which NumPy lacks. A value that does not fit is an error.
absl::StatusOr<Tensor> ReadFeed(const std::string& name, const std::string& value, DType dtype,
                                const PartialShape& shape);

// Floats are in [0, 1), and the same on every call. Anything else is zero, which is a valid index.
absl::StatusOr<Tensor> MakeUpFeed(const TensorType& type);

}  // namespace kiln
