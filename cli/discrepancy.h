// What is wrong with a tensor, in words. Nothing if all is well.
#pragma once

#include <optional>
#include <string>

#include "base/tensor.h"

namespace kiln {

std::optional<std::string> FindNan(const Tensor& value);

// A float may be off by `tolerance` times the sum of its expected magnitude and the tensor's mean
// one, since a sum that cancels keeps the error of its terms. The halves are allowed at least four
// roundings. NaN equals NaN, and all else must be equal. Strings are compared without their
// trailing NULs, which NumPy drops.
std::optional<std::string> FindDifference(const Tensor& actual, const Tensor& expected,
                                          double tolerance);

// "float32[2,3], from -1 to 4".
std::string SummarizeRange(const Tensor& value);

}  // namespace kiln
