// Elementwise arithmetic on two or more tensors.
#include <optional>

#include "compiler/ops/pointwise.h"

namespace kiln {
namespace {

using enum Prim;

Value MulNoNan(Value x, Value y) { return Select(Eq(y, 0), 0, x * y); }
Value DivNoNan(Value x, Value y) { return Select(Eq(y, 0), 0, x / y); }
Value Xdivy(Value x, Value y) { return Select(Eq(x, 0), 0, x / y); }
Value Xlogy(Value x, Value y) { return Select(Eq(x, 0), 0, x * Log(y)); }
Value Xlog1py(Value x, Value y) { return Select(Eq(x, 0), 0, x * Log1p(y)); }
Value SquaredDifference(Value x, Value y) { return (x - y) * (x - y); }

Value Div(Value x, Value y) { return x / y; }
Value TruncateMod(Value x, Value y) { return x % y; }

Value TruncateDiv(Value x, Value y) {
  const Value quotient = x / y;
  return IsInteger(x.dtype()) ? quotient : Select(quotient < 0, Ceil(quotient), Floor(quotient));
}

// Whether truncating x / y rounds it up.
Value RoundsUp(Value x, Value y) { return Ne(x % y, 0) & ((x % y < 0) ^ (y < 0)); }

Value FloorDiv(Value x, Value y) {
  if (IsFloat(x.dtype())) return Floor(x / y);
  return IsUnsigned(x.dtype()) ? x / y : x / y - Convert(RoundsUp(x, y), x.dtype());
}

Value FloorMod(Value x, Value y) {
  return IsUnsigned(x.dtype()) ? x % y : Select(RoundsUp(x, y), x % y + y, x % y);
}

template <Value (*kDivide)(Value, Value)>
void LowerDivision(OpContext& op) {
  const Value y = op.Input(1);
  const Value z = kDivide(op.Input(0), y);
  if (IsInteger(y.dtype()) && z.size() > 0) op.Check(Ne(y, 0), "integer division by zero");
  op.Output(0, z);
}

// Both powers square and multiply. This one takes a positive `n`.
Value KnownPower(Value x, int64_t n) {
  if (n == 1) return x;
  const Value even = KnownPower(x * x, n / 2);
  return n % 2 == 0 ? even : even * x;
}

Value IntegerPower(Value x, Value n) {
  Value power = x.builder().Scalar(x.dtype(), 1);
  for (int bit = 0; bit < 8 * SizeOf(x.dtype()) - 1; ++bit, x = x * x) {
    power = Select(Ne(n & (int64_t{1} << bit), 0), power * x, power);
  }
  return power;
}

// The exponent `y`, if it is a positive integer known now; otherwise 0. Every product of floats
// rounds, so only their squares and cubes count.
int64_t KnownExponent(Value y) {
  const Tensor* value = y.builder().ok() ? SplatValue(y.builder().graph(), y.id()) : nullptr;
  if (value == nullptr || value->IntAt(0) <= 0) return 0;
  const bool exact = IsInteger(y.dtype()) || value->DoubleAt(0) == 2 || value->DoubleAt(0) == 3;
  return exact ? value->IntAt(0) : 0;
}

void LowerPow(OpContext& op) {
  const Value y = op.Input(1);
  const Value x = op.Input(0);
  const std::optional<Dims> dims = BroadcastDims(x.dims(), y.dims());
  if (const int64_t n = KnownExponent(y); n > 0 && dims) {
    return op.Output(0, BroadcastTo(KnownPower(x, n), *dims));
  }
  if (IsFloat(x.dtype()) || !dims) return op.Output(0, Binary(kPow, x, y));
  const Value z = IntegerPower(x, y);
  if (z.size() > 0) op.Check(y >= 0, "integers to negative integer powers are not allowed");
  op.Output(0, z);
}

void LowerAddN(OpContext& op) {
  if (op.num_inputs() == 0) return op.Invalid("expected at least one input");
  Value sum = op.Input(0);
  for (int i = 1; i < op.num_inputs(); ++i) {
    RequireSameShape(op, "all inputs", sum, op.Input(i));
    sum = sum + op.Input(i);
  }
  op.Output(0, sum);
}

void LowerClipByValue(OpContext& op) {
  const Value x = op.Input(0);
  const Value low = op.Input(1);
  const Value high = op.Input(2);
  for (Value bound : {low, high}) {
    if (bound.rank() > 0) RequireSameShape(op, "t and a bound that is not a scalar", x, bound);
  }
  // Unlike Clamp, this ignores a NaN bound, and `low` wins if the bounds cross.
  const Value capped = Select(high < x, high, x);
  op.Output(0, Select(capped < low, low, capped));
}

void LowerCross(OpContext& op) {
  const Value a = op.Input(0, MinRank(1));
  const Value b = op.Input(1);
  RequireSameShape(op, "a and b", a, b);
  if (a.dim(-1) != 3) return op.Invalid("expected vectors of 3 elements, got %s", Print(a.type()));
  const auto rolled = [](Value v, int by) {
    return Concat({SliceAxis(v, -1, by, 3 - by), SliceAxis(v, -1, 0, by)}, -1);
  };
  op.Output(0, rolled(a, 1) * rolled(b, 2) - rolled(a, 2) * rolled(b, 1));
}

constexpr char kModT[] = "T: {float32, float64, index}";
constexpr char kSumArgs[] = "inputs: N*T -> sum: T";
constexpr char kSumAttrs[] = "N: int; T: {numeric, complex}";
constexpr char kLinearT[] = "T: {numeric, complex}";

constexpr OpDef kOps[] = {
    {"Add", kBinaryArgs, "T: {floats, signed, uint8, complex}", Pointwise<kAdd>},
    {"AddV2", kBinaryArgs, kLinearT, Pointwise<kAdd>},
    {"AddN", kSumArgs, kSumAttrs, LowerAddN, kWidensHalves},
    {"AccumulateNV2", kSumArgs, kSumAttrs, LowerAddN, kWidensHalves},
    {"Sub", kBinaryArgs, kLinearT, Pointwise<kSub>},
    {"Mul", kBinaryArgs, kNumericT, Pointwise<kMul>},
    {"MulNoNan", kBinaryArgs, kFloatT, Pointwise<MulNoNan>},
    {"Div", kBinaryArgs, kNumericT, LowerDivision<Div>},
    {"RealDiv", kBinaryArgs, kFloatT, Pointwise<kDiv>},
    {"DivNoNan", kBinaryArgs, kFloatT, Pointwise<DivNoNan>},
    {"TruncateDiv", kBinaryArgs, kNumericT, LowerDivision<TruncateDiv>},
    {"FloorDiv", kBinaryArgs, kNumericT, LowerDivision<FloorDiv>},
    {"Mod", kBinaryArgs, kModT, LowerDivision<TruncateMod>},
    {"TruncateMod", kBinaryArgs, kModT, LowerDivision<TruncateMod>},
    {"FloorMod", kBinaryArgs, kNumericT, LowerDivision<FloorMod>},
    {"Pow", kBinaryArgs, "T: {floats, signed}", LowerPow, kWidensHalves},
    {"Atan2", "y: T, x: T -> z: T", kFloatT, Pointwise<kAtan2>},
    {"Maximum", kBinaryArgs, kNumericT, Pointwise<kMax>},
    {"Minimum", kBinaryArgs, kNumericT, Pointwise<kMin>},
    {"SquaredDifference", kBinaryArgs, "T: {floats, index}", Pointwise<SquaredDifference>},
    {"Xdivy", kBinaryArgs, kFloatT, Pointwise<Xdivy>},
    {"Xlogy", kBinaryArgs, kFloatT, Pointwise<Xlogy>},
    {"Xlog1py", kBinaryArgs, kFloatT, Pointwise<Xlog1py>},
    {"ClipByValue", "t: T, clip_value_min: T, clip_value_max: T -> output: T",
     "T: {floats, signed, uint8, uint16}", LowerClipByValue},
    {"Cross", "a: T, b: T -> product: T", kNumericT, LowerCross, kWidensHalves},
};

}  // namespace

OpTable ArithmeticOps() { return kOps; }

}  // namespace kiln
