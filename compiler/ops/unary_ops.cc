// Functions of one number, and Cast.
#include <limits>
#include <numbers>

#include "compiler/ops/pointwise.h"

namespace kiln {
namespace {

using enum Prim;

// From here on, 1 is negligible even beside a float64, and a float32 square is still finite.
constexpr double kHuge = 1e17;

// `magnitude` must not be negative.
Value WithSignOf(Value x, Value magnitude) {
  const int64_t sign_bit = std::numeric_limits<int64_t>::min() >> (64 - 8 * SizeOf(x.dtype()));
  return Bitcast(BitsOf(magnitude) | (BitsOf(x) & sign_bit), x.dtype());
}

Value Reciprocal(Value x) { return 1 / x; }
Value Rsqrt(Value x) { return 1 / Sqrt(x); }
Value Atan(Value x) { return Binary(kAtan2, x, 1); }
Value RoundAny(Value x) { return IsFloat(x.dtype()) ? Round(x) : x; }
Value IsInf(Value x) { return Eq(Abs(x), kInfinity); }
Value IsFinite(Value x) { return Abs(x) < kInfinity; }

// Sinh and Cosh work from h = exp(|x| / 2), as exp(|x|) overflows a little before they do.
Value Sinh(Value x) {
  const Value t = Expm1(Abs(x) * 0.5);
  const Value h = t + 1;
  return WithSignOf(x, (t * 0.5) * (t + 2) * (1 + 1 / (h * h)));
}

Value Cosh(Value x) {
  const Value h = Exp(Abs(x) * 0.5);
  return (h * 0.5) * h + 0.5 / (h * h);
}

// log1p(y), for a y that tends to 2x and may have overflowed on the way.
Value Log1pOfNearlyTwice(Value x, Value y) {
  const Value huge = x > kHuge;
  const Value log = Log1p(Select(huge, x, y));
  return Select(huge, log + std::numbers::ln2, log);
}

Value Asinh(Value x) {
  const Value a = Abs(x);
  return WithSignOf(x, Log1pOfNearlyTwice(a, a + a * a / (1 + Sqrt(1 + a * a))));
}

Value Acosh(Value x) { return Log1pOfNearlyTwice(x, (x - 1) + Sqrt(x - 1) * Sqrt(x + 1)); }

Value Atanh(Value x) {
  const Value a = Abs(x);
  return WithSignOf(x, Log1p((a + a) / (1 - a)) * 0.5);
}

int FractionBits(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kF16 ? 10 : 7;
  return dtype == DType::kF32 ? 23 : 52;
}

void LowerCast(OpContext& op) {
  Value x = op.Input(0);
  const DType from = x.dtype();
  const DType to = op.Type("DstT");
  if (from != to && (from == DType::kString || to == DType::kString)) {
    return op.Unimplemented("a cast between strings and numbers");
  }
  if (op.Bool("Truncate") && IsFloat(from) && IsFloat(to) && SizeOf(to) < SizeOf(from)) {
    // Clearing the bits that do not fit leaves nothing to round, but could turn a NaN into inf.
    const int64_t kept = -(int64_t{1} << (FractionBits(from) - FractionBits(to)));
    x = Select(IsNan(x), x, Bitcast(BitsOf(x) & kept, from));
  }
  op.Output(0, Convert(x, to));
}

constexpr char kPredicateArgs[] = "x: T -> y: bool";
constexpr char kSignedT[] = "T: {floats, signed}";

constexpr OpDef kOps[] = {
    {"Abs", kUnaryArgs, kSignedT, Pointwise<kAbs>},
    {"Neg", kUnaryArgs, "T: {floats, signed, complex}", Pointwise<kNeg>},
    {"Sign", kUnaryArgs, kSignedT, Pointwise<Sign>},
    {"Square", kUnaryArgs, kNumericT, Pointwise<Square>},
    {"Sqrt", kUnaryArgs, kFloatT, Pointwise<kSqrt>},
    {"Rsqrt", kUnaryArgs, kFloatT, Pointwise<Rsqrt>, kWidensHalves},
    {"Reciprocal", kUnaryArgs, kFloatT, Pointwise<Reciprocal>},
    {"Inv", kUnaryArgs, kFloatT, Pointwise<Reciprocal>},
    {"Floor", kUnaryArgs, kFloatT, Pointwise<kFloor>},
    {"Ceil", kUnaryArgs, kFloatT, Pointwise<kCeil>},
    {"Round", kUnaryArgs, "T: {floats, index}", Pointwise<RoundAny>},
    {"Rint", kUnaryArgs, "T: {float32, float64}", Pointwise<kRound>},
    {"Exp", kUnaryArgs, kFloatT, Pointwise<kExp>},
    {"Expm1", kUnaryArgs, kFloatT, Pointwise<kExpm1>},
    {"Log", kUnaryArgs, kFloatT, Pointwise<kLog>},
    {"Log1p", kUnaryArgs, kFloatT, Pointwise<kLog1p>},
    {"Sigmoid", kUnaryArgs, kFloatT, Pointwise<Logistic>, kWidensHalves},
    {"Erf", kUnaryArgs, kFloatT, Pointwise<kErf>},
    {"Erfc", kUnaryArgs, kFloatT, Pointwise<kErfc>},
    {"Sin", kUnaryArgs, kFloatT, Pointwise<kSin>},
    {"Cos", kUnaryArgs, kFloatT, Pointwise<kCos>},
    {"Tan", kUnaryArgs, kFloatT, Pointwise<kTan>},
    {"Asin", kUnaryArgs, kFloatT, Pointwise<kAsin>},
    {"Acos", kUnaryArgs, kFloatT, Pointwise<kAcos>},
    {"Atan", kUnaryArgs, kFloatT, Pointwise<Atan>},
    {"Sinh", kUnaryArgs, kFloatT, Pointwise<Sinh>, kWidensHalves},
    {"Cosh", kUnaryArgs, kFloatT, Pointwise<Cosh>, kWidensHalves},
    {"Tanh", kUnaryArgs, kFloatT, Pointwise<kTanh>},
    {"Asinh", kUnaryArgs, kFloatT, Pointwise<Asinh>, kWidensHalves},
    {"Acosh", kUnaryArgs, kFloatT, Pointwise<Acosh>, kWidensHalves},
    {"Atanh", kUnaryArgs, kFloatT, Pointwise<Atanh>, kWidensHalves},
    {"IsNan", kPredicateArgs, kFloatT, Pointwise<IsNan>},
    {"IsInf", kPredicateArgs, kFloatT, Pointwise<IsInf>},
    {"IsFinite", kPredicateArgs, kFloatT, Pointwise<IsFinite>},
    {"Cast", "x: SrcT -> y: DstT", "SrcT: {any}; DstT: {any}; Truncate: bool = false", LowerCast},
};

}  // namespace

OpTable UnaryOps() { return kOps; }

}  // namespace kiln
