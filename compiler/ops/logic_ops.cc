// Comparisons, selections, and operations on bools and bits.
#include "compiler/ops/pointwise.h"

namespace kiln {
namespace {

using enum Prim;

Value Greater(Value x, Value y) { return x > y; }
Value GreaterEqual(Value x, Value y) { return x >= y; }

template <Prim kComparison>
void LowerEquality(OpContext& op) {
  const Value x = op.Input(0);
  const Value y = op.Input(1);
  if (!op.Bool("incompatible_shape_error") && !BroadcastDims(x.dims(), y.dims())) {
    return op.Output(0, op.builder().Scalar(DType::kBool, kComparison == kNe ? 1 : 0));
  }
  op.Output(0, Binary(kComparison, x, y));
}

void LowerApproximateEqual(OpContext& op) {
  RequireSameShape(op, "x and y", op.Input(0), op.Input(1));
  op.Output(0, Abs(op.Input(0) - op.Input(1)) <= double{op.Float("tolerance")});
}

// The condition picks elements, whole rows, or a whole tensor.
void LowerSelect(OpContext& op) {
  const Value condition = op.Input(0);
  const Value t = op.Input(1);
  RequireSameShape(op, "t and e", t, op.Input(2));
  if (condition.rank() > 0 && condition.dims() != t.dims() && condition.dims() != Dims{t.dim(0)}) {
    return op.Invalid("expected a condition for all of %s, each row or each element, got %s",
                      Print(t.type()), Print(condition.type()));
  }
  const Value stretched = BroadcastAlong(condition, t.dims(), AxisRange(0, condition.rank()));
  op.Output(0, Select(stretched, t, op.Input(2)));
}

void LowerSelectV2(OpContext& op) { op.Output(0, Select(op.Input(0), op.Input(1), op.Input(2))); }

Value ShiftAmount(Value y) { return Clamp(y, 0, 8 * SizeOf(y.dtype()) - 1); }
Value LeftShift(Value x, Value y) { return x << ShiftAmount(y); }
Value RightShift(Value x, Value y) { return x >> ShiftAmount(y); }
Value PopulationCount(Value x) { return Convert(Unary(kPopCount, x), DType::kU8); }

// On the bits, as arithmetic would flush the denormals next to zero.
Value NextAfter(Value x, Value y) {
  const DType bits = SizeOf(x.dtype()) == 4 ? DType::kI32 : DType::kI64;
  const int64_t sign = std::numeric_limits<int64_t>::min() >> (64 - 8 * SizeOf(bits));
  const Value from = Bitcast(x, bits);
  const Value to = Bitcast(y, bits);
  const Value grows = ((from ^ to) >= 0) & ((to & ~sign) > (from & ~sign));
  const Value next =
      Select(Eq(from & ~sign, 0), (to & sign) | 1, Select(grows, from + 1, from - 1));
  return Bitcast(Select(IsNan(x), from, Select(IsNan(y) | Eq(x, y), to, next)), x.dtype());
}

constexpr char kCompareArgs[] = "x: T, y: T -> z: bool";
constexpr char kEqualAttrs[] =
    "T: {numeric, quantized, bool}; incompatible_shape_error: bool = true";
constexpr char kSelectArgs[] = "condition: bool, t: T, e: T -> output: T";
constexpr char kLogicalArgs[] = "x: bool, y: bool -> z: bool";

constexpr OpDef kOps[] = {
    {"Equal", kCompareArgs, kEqualAttrs, LowerEquality<kEq>},
    {"NotEqual", kCompareArgs, kEqualAttrs, LowerEquality<kNe>},
    {"ApproximateEqual", kCompareArgs, "T: {float32, float64}; tolerance: float = 1e-5",
     LowerApproximateEqual},
    {"Less", kCompareArgs, kNumericT, Pointwise<kLt>},
    {"LessEqual", kCompareArgs, kNumericT, Pointwise<kLe>},
    {"Greater", kCompareArgs, kNumericT, Pointwise<Greater>},
    {"GreaterEqual", kCompareArgs, kNumericT, Pointwise<GreaterEqual>},
    {"Select", kSelectArgs, "T: {any}", LowerSelect},
    {"SelectV2", kSelectArgs, "T: {any}", LowerSelectV2},
    {"LogicalNot", "x: bool -> y: bool", "", Pointwise<kNot>},
    {"LogicalAnd", kLogicalArgs, "", Pointwise<kAnd>},
    {"LogicalOr", kLogicalArgs, "", Pointwise<kOr>},
    {"Invert", kUnaryArgs, kIntegerT, Pointwise<kNot>},
    {"BitwiseAnd", kBinaryArgs, kIntegerT, Pointwise<kAnd>},
    {"BitwiseOr", kBinaryArgs, kIntegerT, Pointwise<kOr>},
    {"BitwiseXor", kBinaryArgs, kIntegerT, Pointwise<kXor>},
    {"LeftShift", kBinaryArgs, kIntegerT, Pointwise<LeftShift>},
    {"RightShift", kBinaryArgs, kIntegerT, Pointwise<RightShift>},
    {"PopulationCount", "x: T -> y: uint8", kIntegerT, Pointwise<PopulationCount>},
    {"NextAfter", "x1: T, x2: T -> output: T", "T: {float32, float64} = float32",
     Pointwise<NextAfter>},
};

}  // namespace

OpTable LogicOps() { return kOps; }

}  // namespace kiln
