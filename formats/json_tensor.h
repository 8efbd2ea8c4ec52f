// Tensors written as JSON: a value, or nested lists of values.
#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/tensor.h"

namespace kiln {

// The nesting gives the shape, and must not be ragged. Every value must fit `dtype`: an integer
// type refuses fractions and what is out of its range, and a float type refuses what would overflow
// but takes "NaN", "Infinity" and "-Infinity", as strings. With no `dtype`, the values choose among
// bool, int64, float64 and string, as in NumPy.
absl::StatusOr<Tensor> ParseJsonTensor(absl::string_view text,
                                       std::optional<DType> dtype = std::nullopt);

}  // namespace kiln
