// The arithmetic that the quantized op families share.
#pragma once

#include <cstdint>

#include "compiler/ops/pointwise.h"
#include "compiler/passes/byte_formulas.h"

namespace kiln {

// Of an integer dtype.
int64_t LowestCode(DType dtype);
int64_t HighestCode(DType dtype);
inline double StepsOf(DType dtype) {
  return static_cast<double>(HighestCode(dtype) - LowestCode(dtype));
}

inline Value Double(Value x) { return Convert(x, DType::kF64); }

Value RoundHalfUp(Value x);
Value RoundHalfAway(Value x);

// `values` has one number for all of `x` if `axis` is -1, or else one for each index of that axis.
// Gives them in dims that broadcast against `x`.
Value AlongAxis(OpContext& op, absl::string_view name, Value values, Value x, int64_t axis);

// What maps each part of a tensor onto int8, by its least and greatest value and 0.
struct DynamicRange {
  Value scale;    // The float32 that one step stands for.
  Value inverse;  // Of the scale.
  Value zero;     // int32.
};

// A part has all of `axes`, which are kept. The zero point is found with a scale of `precision`.
DynamicRange AsymmetricRange(Value x, DimSpan axes, DType precision);

}  // namespace kiln
