// StableHLO's elementwise ops and views, where they differ from TensorFlow's.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/ops/pointwise.h"
#include "compiler/ops/quantization.h"

namespace kiln {
namespace {

using enum Prim;

int BitsIn(DType dtype) { return 8 * SizeOf(dtype); }

Value Signed(Value x) {
  constexpr DType kBySize[] = {DType::kI8, DType::kI16, DType::kI32, DType::kI64};
  return Bitcast(x, *std::ranges::find(kBySize, SizeOf(x.dtype()), SizeOf));
}

// No integer division is an error.
Value Divide(Value x, Value y) { return IsFloat(x.dtype()) ? x / y : Select(Eq(y, 0), -1, x / y); }
Value Remainder(Value x, Value y) {
  return IsFloat(x.dtype()) ? x % y : Select(Eq(y, 0), x, x % y);
}

Value Power(Value x, Value y) {
  if (IsFloat(x.dtype())) return Binary(kPow, x, y);
  Value power = x.builder().Scalar(x.dtype(), 1);
  Value square = x;
  for (int bit = 0; bit < BitsIn(x.dtype()); ++bit, square = square * square) {
    power = Select(Ne((y >> bit) & 1, 0), power * square, power);
  }
  return Select((y < 0) & Ne(Abs(x), 1), 0, power);
}

Value ShiftRightLogical(Value x, Value y) { return Bitcast(BitsOf(x) >> BitsOf(y), x.dtype()); }
Value ShiftRightArithmetic(Value x, Value y) { return Bitcast(Signed(x) >> Signed(y), x.dtype()); }

Value LeadingZeros(Value x) {
  Value smeared = BitsOf(x);
  for (int by = 1; by < BitsIn(x.dtype()); by *= 2) smeared = smeared | (smeared >> by);
  return Bitcast(Unary(kPopCount, ~smeared), x.dtype());
}

Value CubeRoot(Value x) {
  const Value root = Convert(Binary(kPow, Convert(Abs(x), DType::kF64), 1.0 / 3), x.dtype());
  return Select(x < 0, -root, Select(x > 0, root, x));
}

// Integers in the order of the floats, from -NaN through -0 and 0 to NaN.
Value TotalOrderKey(Value x) {
  const Value bits = Signed(x);
  return Select(bits < 0, bits ^ HighestCode(bits.dtype()), bits);
}

void LowerOrderKey(OpContext& op) {
  op.Output(0, Convert(TotalOrderKey(op.Input(0)), op.OutputType(0)));
}

void LowerCompare(OpContext& op) {
  const auto key = [&](Value x) {
    return op.Bool("total") && IsFloat(x.dtype()) ? TotalOrderKey(x) : x;
  };
  const Value x = key(op.Input(0));
  const Value y = key(op.Input(1));
  const std::string& direction = op.String("direction");
  if (direction == "EQ" || direction == "NE")
    return op.Output(0, Binary(direction == "EQ" ? kEq : kNe, x, y));
  const Prim prim = direction[1] == 'T' ? kLt : kLe;
  op.Output(0, direction[0] == 'L' ? Binary(prim, x, y) : Binary(prim, y, x));
}

// A float that no integer of the dtype holds becomes the nearest that does, and NaN becomes 0.
void LowerSaturatingCast(OpContext& op) {
  const Value x = op.Input(0);
  const DType to = op.OutputType(0);
  const double beyond = std::ldexp(1, BitsIn(to) - (IsSigned(to) ? 1 : 0));
  const Value inside = Convert(Select(IsNan(x), 0, Max(x, LowestCode(to))), to);
  op.Output(0, Select(x >= beyond, HighestCode(to), inside));
}

// To nearest even, with no denormals.
void LowerReducePrecision(OpContext& op) {
  const Value x = op.Input(0);
  const int64_t exponent_bits = op.Int("exponent_bits");
  const int fraction = x.dtype() == DType::kF64 ? 52 : 23;
  if (exponent_bits < 1 || op.Int("mantissa_bits") < 0)
    return op.Invalid("expected some bits to keep");
  Value y = x;
  if (const int64_t dropped = fraction - op.Int("mantissa_bits"); dropped > 0) {
    const int64_t unit = int64_t{1} << dropped;
    const Value bits = BitsOf(x);
    y = Bitcast((bits + (unit / 2 - 1) + ((bits >> dropped) & 1)) & -unit, x.dtype());
  }
  if (exponent_bits < BitsIn(x.dtype()) - 1 - fraction) {
    const int range = 1 << (exponent_bits - 1);
    y = Select(Abs(y) >= std::ldexp(1, range), y * kInfinity,
               Select(Abs(y) < std::ldexp(1, 2 - range), y * 0, y));
  }
  op.Output(0, Select(IsNan(x), x, y));
}

void LowerIota(OpContext& op) {
  op.Output(0, op.builder().Iota({op.OutputType(0), op.IntsInput(0)}, op.Int("axis")));
}

// The axes may come in any order.
void LowerBroadcast(OpContext& op) {
  const DimSpan axes = op.Ints("axes");
  Dims order = AxisRange(0, std::ssize(axes));
  std::ranges::sort(order, {}, [&](int64_t i) { return axes[i]; });
  const Value x = op.Input(0);
  const Value ordered =
      std::ranges::is_sorted(axes) && axes.size() == x.rank() ? x : Transpose(x, order);
  op.Output(0, BroadcastAlong(ordered, op.IntsInput(1), Pick(axes, order)));
}

// It fails as it is lowered, and so before the ops whose shapes it guards. {0} is the first value.
void LowerShapeAssertion(OpContext& op) {
  const Tensor holds = op.ConstantInput(0, Rank(0));
  if (!op.ok() || holds.IntAt(0) != 0) return;
  std::string message = op.String("message").substr(0, 2000);
  for (int i = 1; i < std::min(op.num_inputs(), 33); ++i) {
    absl::StrReplaceAll({{absl::StrCat("{", i - 1, "}"), absl::StrCat(op.IntInput(i))}}, &message);
  }
  op.Invalid("%s", message);
}

constexpr OpDef kOps[] = {
    {"_HloShapeAssertion", "const condition: bool, const values: T ->", "T: types; message: string",
     LowerShapeAssertion},
    {"_HloNegate", kUnaryArgs, kNumericT, Pointwise<kNeg>},
    {"_HloDivide", kBinaryArgs, kNumericT, Pointwise<Divide>},
    {"_HloRemainder", kBinaryArgs, kNumericT, Pointwise<Remainder>},
    {"_HloPower", kBinaryArgs, kNumericT, Pointwise<Power>},
    {"_HloShiftLeft", kBinaryArgs, kIntegerT, Pointwise<kShl>},
    {"_HloShiftRightLogical", kBinaryArgs, kIntegerT, Pointwise<ShiftRightLogical>},
    {"_HloShiftRightArithmetic", kBinaryArgs, kIntegerT, Pointwise<ShiftRightArithmetic>},
    {"_HloPopCount", kUnaryArgs, kIntegerT, Pointwise<kPopCount>},
    {"_HloLeadingZeros", kUnaryArgs, kIntegerT, Pointwise<LeadingZeros>},
    {"_HloCubeRoot", kUnaryArgs, kFloatT, Pointwise<CubeRoot>},
    {"_HloRoundAway", kUnaryArgs, kFloatT, Pointwise<RoundHalfAway>},
    {"_HloOrderKey", "x: T -> key: Tkey", "T: {floats}; Tkey: {signed}", LowerOrderKey},
    {"_HloCompare", "x: T, y: T -> z: bool",
     "T: {numeric, bool}; direction: 'EQ'|'NE'|'LT'|'LE'|'GT'|'GE'; total: bool", LowerCompare},
    {"_HloSaturatingCast", "x: SrcT -> y: DstT", "SrcT: {floats}; DstT: {ints}",
     LowerSaturatingCast, kWidensHalves},
    {"_HloReducePrecision", kUnaryArgs, "T: {floats}; exponent_bits: int; mantissa_bits: int",
     LowerReducePrecision, kWidensHalves},
    {"_HloIota", "const shape: Tshape -> output: T", "T: {numeric}; Tshape: {ints}; axis: int",
     LowerIota},
    {"_HloBroadcast", "input: T, const shape: Tshape -> output: T",
     "T: {any}; Tshape: {ints}; axes: ints", LowerBroadcast},
};

}  // namespace

OpTable HloOps() { return kOps; }

}  // namespace kiln
