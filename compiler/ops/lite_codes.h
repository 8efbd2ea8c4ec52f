// TFLite's quantization, whose scales and zero points are known when a model is read.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/ops/op_context.h"
#include "compiler/passes/byte_formulas.h"

namespace kiln {

Value FloatVector(Builder& builder, const std::vector<float>& values);

// Codes of 8 or 16 bits from `low` to `high`.
struct CodeLimits {
  DType dtype;
  int64_t low;
  int64_t high;
};

// The codes of float32 `x` * `multiplier`, with ties rounded away from `zero`. It is in the form
// that a tile can compute as it stores.
Value ToCodes(Value x, Value multiplier, Value zero, CodeLimits limits);

// `x` as int8 with a range for each part that has all of `axes`, as dynamic-range models make it.
struct DynamicCodes {
  Codes codes;
  Value scale;
};
DynamicCodes QuantizeDynamically(Value x, DimSpan axes, bool asymmetric);

}  // namespace kiln
