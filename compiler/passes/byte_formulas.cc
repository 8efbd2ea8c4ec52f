#include "compiler/passes/byte_formulas.h"

#include <cstdlib>
#include <optional>
#include <vector>

#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

constexpr int kSignBit = 0x80;
constexpr int kMostNodesCrossed = 256;

std::optional<int64_t> KnownInteger(Value x) {
  const Tensor* value = x.builder().ok() ? SplatValue(x.builder().graph(), x.id()) : nullptr;
  return value != nullptr ? std::optional(value->IntAt(0)) : std::nullopt;
}

bool KeepsOrderOfBytes(const Node& node) {
  const bool picks = node.attrs.combiner == Prim::kMax || node.attrs.combiner == Prim::kMin;
  return IsView(node.prim) || node.prim == Prim::kPad || node.prim == Prim::kConcat ||
         (node.prim == Prim::kReduce && picks);
}

Value Unsign(Value bytes, int& budget) {
  const Node& node = bytes.node();
  if (node.prim == Prim::kBitcast && bytes.input(0).node().prim == Prim::kXor &&
      KnownInteger(bytes.input(0).input(1)) == kSignBit) {
    return bytes.input(0).input(0);
  }
  if (!KeepsOrderOfBytes(node) || --budget < 0) return Bitcast(bytes, DType::kU8) ^ kSignBit;
  std::vector<Value> inputs = InputsOf(bytes);
  for (Value& input : inputs) input = Unsign(input, budget);
  return WithInputs(bytes, inputs);
}

// `codes` with other bytes, which are `shift` higher if they are of another dtype.
Codes Recoded(Codes codes, Value bytes, int shift) {
  if (bytes.dtype() == codes.bytes.dtype()) return codes;
  const std::optional<int64_t> zero = KnownInteger(codes.zero);
  return {bytes, zero ? bytes.builder().IntScalar(DType::kI32, *zero + shift) : codes.zero + shift};
}

Codes Left(Codes codes) { return Recoded(codes, AsUnsigned(codes.bytes), kSignBit); }
Codes Right(Codes codes) { return Recoded(codes, AsSigned(codes.bytes), -kSignBit); }

Value Wide(Value x) { return Convert(x, DType::kI32); }

// The bias, with the term of the left's zero point.
Value Shift(Operand bias, Codes a, Codes b, DimSpan depth_axes, KeepDims keep) {
  if (KnownInteger(a.zero) == 0) return bias.Beside(a.zero);
  return bias - a.zero * ReduceSum(Wide(b.bytes) - b.zero, depth_axes, keep);
}

}  // namespace

Value AsUnsigned(Value bytes) {
  int budget = kMostNodesCrossed;
  return bytes.dtype() == DType::kI8 ? Unsign(bytes, budget) : bytes;
}

Value AsSigned(Value bytes) {
  return bytes.dtype() == DType::kU8 ? Bitcast(bytes ^ kSignBit, DType::kI8) : bytes;
}

Value ByteDot(Codes a, Codes b, Operand bias) {
  a = Left(a);
  b = Right(b);
  const Value sums = Dot(Wide(a.bytes), Wide(b.bytes)) + Shift(bias, a, b, {-2}, kKeepDims);
  if (KnownInteger(b.zero) == 0) return sums;
  return sums - b.zero * ReduceSum(Wide(a.bytes), {-1}, kKeepDims);
}

Value ByteConv(Codes image, Codes filter, DimSpan stride, DimSpan dilation, Operand bias) {
  const Codes a = Left(image);
  const Codes b = Right(filter);
  const auto convolve = [&](Value by) { return Conv(Wide(a.bytes), Wide(by), stride, dilation); };
  const Value shift = Shift(bias, a, b, AxisRange(0, b.bytes.rank() - 1), kDropDims);
  const std::optional<int64_t> zero = KnownInteger(b.zero);
  const Value sums = convolve(b.bytes) + shift;
  if (zero == 0 || !sums.builder().ok() || b.bytes.size() == 0) return sums;

  const int64_t depth = b.bytes.dim(-2);
  if (depth == 1 && zero && std::abs(*zero) <= 2 * kSignBit) {  // Depthwise: int16 is as fast.
    return convolve(Convert(Wide(b.bytes) - b.zero, DType::kI16)) + shift;
  }
  const int64_t groups = a.bytes.dim(-1) / depth;
  TensorType ones = b.bytes.type();
  ones.dims.back() = groups;
  const Value totals = convolve(sums.builder().Full(ones, 1));
  const Dims each_feature = Join(totals.dims(), {sums.dim(-1) / groups});
  return sums - b.zero * Reshape(BroadcastTo(ExpandDims(totals, -1), each_feature), sums.dims());
}

}  // namespace kiln
