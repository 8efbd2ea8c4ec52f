#include "compiler/ops/code_range.h"

#include <algorithm>

#include "compiler/ops/quantization.h"

namespace kiln {
namespace {

Value Single(Value x) { return Convert(x, DType::kF32); }

// With one more step, in float64.
Value WidthOf(const CodeRange& range) {
  return Double(range.max - range.min) * ((StepsOf(range.dtype) + 1) / StepsOf(range.dtype));
}

}  // namespace

CodeRange CodeRange::Input(OpContext& op, DType dtype, int first) {
  const auto end = [&](int index) {
    const Value number = op.Input(index);
    return AlongAxis(op, op.bound().inputs[index].arg->name, number, number, -1);
  };
  return {dtype, end(first), end(first + 1)};
}

void CodeRange::Output(OpContext& op, int first) const {
  op.Output(first, min);
  op.Output(first + 1, max);
}

Value CodeRange::UnclampedCodeOf(double number) const {
  const Value scale = (StepsOf(dtype) + 1) / WidthOf(*this);
  const Value steps = RoundHalfAway(number * scale) - RoundHalfAway(Double(min) * scale);
  return Convert(Select(Eq(min, max), 0, steps), DType::kI64) + LowestCode(dtype);
}

Value CodeRange::CodeOf(double number) const {
  return Convert(Clamp(UnclampedCodeOf(number), LowestCode(dtype), HighestCode(dtype)), dtype);
}

Value CodeRange::NumberOf(Value code) const {
  const Value step = WidthOf(*this) / (StepsOf(dtype) + 1);
  const Value origin = RoundHalfAway(min / Single(step)) * Single(step);
  const Value number = Double(origin) + Unfused((Double(code) - LowestCode(dtype)) * step);
  return Select(Eq(min, max), min, Single(number));
}

Value CodeRange::Quantize(Value x) const {
  constexpr int64_t kHighestFloatInInt32 = 2147483520;
  const Value scale = Select(Eq(min, max), 0, Single(StepsOf(dtype) / Double(max - min)));
  const Value codes = RoundHalfAway(x * scale) - (RoundHalfAway(min * scale) - LowestCode(dtype));
  return Convert(
      Clamp(codes, LowestCode(dtype), std::min(HighestCode(dtype), kHighestFloatInInt32)), dtype);
}

Value CodeRange::Dequantize(Value codes) const {
  const Value step = Single(Double(max - min) / StepsOf(dtype));
  const Value origin = Select(Eq(min, max), min, RoundHalfAway(min / step) * step);
  return (origin - Unfused(LowestCode(dtype) * step)) + Unfused(Single(codes) * step);
}

CodeRange RangeOfProducts(const CodeRange& a, const CodeRange& b) {
  const Value step = ((a.max - a.min) / StepsOf(a.dtype)) * ((b.max - b.min) / StepsOf(b.dtype));
  return {DType::kI32, step * LowestCode(DType::kI32), step * HighestCode(DType::kI32)};
}

}  // namespace kiln
