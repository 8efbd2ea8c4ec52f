// Ops that make a tensor from a rule.
#include <cmath>
#include <optional>

#include "compiler/ops/array_support.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

// Old graphs hold a vector of one element where a scalar is meant.
Value ScalarInput(OpContext& op, int index) { return Reshape(op.Input(index, MaxRank(1)), {}); }

void LowerFill(OpContext& op) {
  op.Output(0, BroadcastTo(ScalarInput(op, 1), op.IntsInput(0, MaxRank(1))));
}

// Unless `init` is set the contents are unspecified, so zeros always do.
void LowerEmpty(OpContext& op) {
  op.Output(0, BroadcastTo(op.builder().Scalar(op.Type("dtype"), 0), op.IntsInput(0)));
}

void LowerZerosLike(OpContext& op) { op.Output(0, op.builder().Full(op.Input(0).type(), 0)); }
void LowerOnesLike(OpContext& op) { op.Output(0, op.builder().Full(op.Input(0).type(), 1)); }

// The two ways to count a range's elements. They give nothing if it never reaches its limit.

std::optional<double> CountIntegers(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  const auto exact = [](const Tensor& x) -> __int128 {
    if (IsUnsigned(x.dtype())) return static_cast<uint64_t>(x.IntAt(0));
    return x.IntAt(0);
  };
  const int sign = exact(delta) < 0 ? -1 : 1;
  const __int128 span = (exact(limit) - exact(start)) * sign;
  const __int128 step = exact(delta) * sign;
  if (step == 0 || span < 0) return std::nullopt;
  const __int128 count = (span + step - 1) / step;
  return static_cast<double>(count);
}

std::optional<double> CountFloats(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  // Each step rounds to the range's own dtype, which decides whether a last element just fits.
  const auto rounded = [&](double x) {
    return Tensor::FromDoubles({start.dtype()}, {x}).DoubleAt(0);
  };
  const double span = rounded(limit.DoubleAt(0) - start.DoubleAt(0));
  const double step = delta.DoubleAt(0);
  if (step == 0 || (step > 0 ? span < 0 : span > 0)) return std::nullopt;
  return std::ceil(rounded(span / step));
}

void LowerRange(OpContext& op) {
  const Value first = ScalarInput(op, 0);
  ScalarInput(op, 1);
  const Value step = ScalarInput(op, 2);
  const Tensor start = op.ConstantInput(0);
  const Tensor limit = op.ConstantInput(1);
  const Tensor delta = op.ConstantInput(2);
  if (!op.ok()) return;

  constexpr double kMaxCount = 0x1p53;  // Counts are exact below this.
  const std::optional<double> count =
      (IsFloat(first.dtype()) ? CountFloats : CountIntegers)(start, limit, delta);
  if (!count || !(*count < kMaxCount)) {
    return op.Invalid("expected steps that lead from %s to %s within a tensor's size, got %s",
                      PrintElement(start, 0), PrintElement(limit, 0), PrintElement(delta, 0));
  }
  op.Output(0,
            first + op.builder().Iota({first.dtype(), {static_cast<int64_t>(*count)}}, 0) * step);
}

void LowerLinSpace(OpContext& op) {
  const Value start = op.Input(0, Rank(0));
  const Value stop = op.Input(1, Rank(0));
  const int64_t count = op.IntInput(2);
  if (count <= 0) return op.Invalid("expected a positive num, got %d", count);
  const Value i = Coordinates(op.builder(), {count}, 0);
  const Value between = start + (stop - start) / (count - 1) * Convert(i, start.dtype());
  op.Output(0, Select(Eq(i, 0), start, Select(Eq(i, count - 1), stop, between)));
}

void LowerOneHot(OpContext& op) {
  const Value indices = op.Input(0);
  const int64_t depth = op.IntInput(1);
  const int64_t axis = op.Int("axis") == -1 ? indices.rank() : op.Int("axis");
  if (axis < 0 || axis > indices.rank()) {
    return op.Invalid("expected an axis in [-1, %d], got %d", indices.rank(), axis);
  }
  if (depth < 0) return op.Invalid("expected a non-negative depth, got %d", depth);

  // The depth need not fit the narrow index types.
  const DType dtype = indices.dtype() == DType::kI64 ? DType::kI64 : DType::kI32;
  Dims line(indices.rank() + 1, 1);
  line[axis] = depth;
  const Value hot =
      Eq(ExpandDims(Convert(indices, dtype), axis), op.builder().Iota({dtype, line}, axis));
  op.Output(0, Select(hot, op.Input(2, Rank(0)), op.Input(3, Rank(0))));
}

constexpr OpDef kOps[] = {
    {"Fill", "const dims: index_type, value: T -> output: T",
     "T: {any}; index_type: {index} = int32", LowerFill},
    {"Empty", "const shape: int32 -> output: dtype", "dtype: {any}", LowerEmpty},
    {"ZerosLike", "shape x: T -> y: T", "T: {any}", LowerZerosLike},
    {"OnesLike", "shape x: T -> y: T", "T: {numeric, bool}", LowerOnesLike},
    {"Range", "const start: Tidx, const limit: Tidx, const delta: Tidx -> output: Tidx",
     "Tidx: {floats, signed, uint16, uint32, uint64} = int32", LowerRange},
    {"LinSpace", "start: T, stop: T, const num: Tidx -> output: T",
     "T: {floats}; Tidx: {index} = int32", LowerLinSpace, kWidensHalves},
    {"OneHot", "indices: TI, const depth: int32, on_value: T, off_value: T -> output: T",
     "T: {any}; TI: {uint8, int8, index} = int64; axis: int = -1", LowerOneHot},
};

}  // namespace

OpTable GeneratorOps() { return kOps; }

}  // namespace kiln
