// Making and comparing tensors in tests.
#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <random>
#include <vector>

#include "base/tensor.h"

namespace kiln {

Tensor MakeTensor(DType dtype, Dims dims, const std::vector<double>& values);

// Floats in [-2, 2], integers in [-8, 8], or bools.
Tensor RandomTensor(const TensorType& type, std::mt19937& random);

// Floats may differ by `tolerance` * (1 + |expected|); NaN equals NaN and -0 equals 0. Everything
// else must be equal.
testing::AssertionResult Near(const Tensor& actual, const Tensor& expected, double tolerance = 0);

void PrintTo(const Tensor& tensor, std::ostream* out);

}  // namespace kiln
