// What is wrong with a tensor, in words. Nothing if all is well.
#pragma once

#include <optional>
#include <string>

#include "base/tensor.h"

namespace kiln {

std::optional<std::string> FindNan(const Tensor& value);

struct Leeway {
  // A float may be off by this times the sum of its expected magnitude and the tensor's mean one,
  // since a sum that cancels keeps the error of its terms. The halves get at least four roundings.
  double error = 0;
  double noise = 0;  // And by this much more, as a whole tensor may have cancelled.
  // The share of bools or integers that may differ, as rounding flips a comparison that is close.
  double flips = 0;
};

// NaN equals NaN. Strings are compared without their trailing NULs, which NumPy drops.
std::optional<std::string> FindDifference(const Tensor& actual, const Tensor& expected,
                                          Leeway leeway);

// "float32[2,3], from -1 to 4".
std::string SummarizeRange(const Tensor& value);

}  // namespace kiln
