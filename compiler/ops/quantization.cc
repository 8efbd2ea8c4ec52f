#include "compiler/ops/quantization.h"

#include <cmath>

namespace kiln {

int64_t LowestCode(DType dtype) { return IdentityOf(Prim::kMax, dtype).IntAt(0); }
int64_t HighestCode(DType dtype) { return IdentityOf(Prim::kMin, dtype).IntAt(0); }

Value RoundHalfUp(Value x) { return Floor(Unfused(x) + 0.5); }

Value RoundHalfAway(Value x) {
  x = Unfused(x);
  return Select(Eq(Abs(x - Round(x)), 0.5), Select(x < 0, Floor(x), Ceil(x)), Round(x));
}

Value AlongAxis(OpContext& op, absl::string_view name, Value values, Value x, int64_t axis) {
  if (axis < -1 || axis >= x.rank()) {
    op.Invalid("expected an axis of %s or -1, got %d", Print(x.type()), axis);
  } else if (axis == -1 ? values.size() != 1 : values.dims() != Dims{x.dim(axis)}) {
    op.Invalid("expected %s to have %d elements, got %s", name, axis == -1 ? 1 : x.dim(axis),
               Print(values.type()));
  }
  if (!op.ok()) return values;
  return Reshape(values, axis == -1 ? Dims() : Join({x.dim(axis)}, Dims(x.rank() - 1 - axis, 1)));
}

DynamicRange AsymmetricRange(Value x, DimSpan axes, DType precision) {
  const Value low = Convert(Min(ReduceMin(x, axes, kKeepDims), 0), DType::kF64);
  const Value high = Convert(Max(ReduceMax(x, axes, kKeepDims), 0), DType::kF64);
  const Value step = Convert(Convert((high - low) / 255, precision), DType::kF64);
  const Value inverse = Convert(255 / (high - low), DType::kF32);
  // The two ends agree but for rounding, which matters in a symmetric range.
  const Value zero =
      Select(128 - low / step < 127 + high / step, -128 - low / step, 127 - high / step);
  const Value is_flat = Eq(inverse, INFINITY);
  return {Select(is_flat, 1, Convert(step, DType::kF32)), Select(is_flat, 1, inverse),
          Convert(Select(is_flat, 0, RoundHalfAway(Clamp(zero, -128, 127))), DType::kI32)};
}

}  // namespace kiln
