#include "compiler/ops/lite_codes.h"

#include "compiler/ops/quantization.h"

namespace kiln {

Value FloatVector(Builder& builder, const std::vector<float>& values) {
  const std::vector<double> wide(values.begin(), values.end());
  return builder.Constant(Tensor::FromDoubles({DType::kF32, {std::ssize(values)}}, wide));
}

Value ToCodes(Value x, Value multiplier, Value zero, CodeLimits limits) {
  // Near this the last bit of a float32 is worth 1, so adding it rounds, and leaves the result in
  // the low bits.
  constexpr double kWholeNumbers = 0x1.8p23;
  constexpr double kBreakTies = 1 + 0x1p-23;
  const double origin = kWholeNumbers + (limits.dtype == DType::kI8 ? 128 : 0);
  const Value rounded = x * (multiplier * kBreakTies) + (Convert(zero, DType::kF32) + origin);
  const Value bits = Bitcast(Clamp(rounded, origin + static_cast<double>(limits.low),
                                   origin + static_cast<double>(limits.high)),
                             DType::kI32);
  return limits.dtype == DType::kI8 ? AsSigned(Convert(bits, DType::kU8))
                                    : Convert(bits, limits.dtype);
}

DynamicCodes QuantizeDynamically(Value x, DimSpan axes, bool asymmetric) {
  const auto bytes = [](Value steps, int lowest) {
    return Convert(Clamp(RoundHalfAway(steps), lowest, 127), DType::kI8);
  };
  if (asymmetric) {
    const DynamicRange range = AsymmetricRange(x, axes, DType::kF64);
    const Value steps = Convert(range.zero, DType::kF32) + Unfused(x * (1 / range.scale));
    return {{bytes(steps, -128), range.zero}, range.scale};
  }
  const Value largest = ReduceMax(Abs(x), axes, kKeepDims);
  const Value reach = Select(Eq(largest, 0), 127, largest);
  return {{bytes(x * (127 / reach), -127), x.builder().IntScalar(DType::kI32, 0)}, reach / 127};
}

}  // namespace kiln
