// The ops that mix the parts of complex numbers. complex_value.h says how all others get them.
#include <algorithm>
#include <functional>

#include "base/complex.h"
#include "compiler/ops/complex_value.h"
#include "compiler/ops/einsum.h"
#include "compiler/ops/pointwise.h"

namespace kiln {
namespace {

using Z = ComplexValue;

Z Input(OpContext& op, int index, RankRange rank = {}) {
  const Z z = SplitPairs(op.Input(index));
  op.builder().Fail(CheckRank(op.bound().inputs[index].arg->name, rank, z.re.type()));
  return z;
}

void Output(OpContext& op, Z z) { op.Output(0, JoinPairs(z)); }

void Output(OpContext& op, Value x) {
  if (op.ok() && x.dtype() != op.OutputType(0)) {
    return op.Invalid("expected an output type of %s, got %s", Name(x.dtype()),
                      Name(op.OutputType(0)));
  }
  op.Output(0, x);
}

template <auto kFormula>
void OfOne(OpContext& op) {
  Output(op, kFormula(Input(op, 0)));
}

template <auto kFormula>
void OfTwo(OpContext& op) {
  Output(op, kFormula(Input(op, 0), Input(op, 1)));
}

Z Each(Z z, auto function) { return {function(z.re), function(z.im)}; }

// Extends any product of reals that is linear in both operands.
Z Product(Z a, Z b, auto times) {
  return {times(a.re, b.re) - times(a.im, b.im), times(a.re, b.im) + times(a.im, b.re)};
}

Z FromReal(Value x) { return {x, x.builder().Full(x.type(), 0)}; }
Z Ones(Z like) { return FromReal(like.re.builder().Full(like.re.type(), 1)); }
Value Real(Z z) { return z.re; }
Value Imag(Z z) { return z.im; }
Value Angle(Z z) { return Binary(Prim::kAtan2, z.im, z.re); }
Value Norm(Z z) { return z.re * z.re + z.im * z.im; }
Value IsZero(Z z) { return Eq(z.re, 0) & Eq(z.im, 0); }
Z Conj(Z z) { return {z.re, -z.im}; }
Z Sub(Z a, Z b) { return {a.re - b.re, a.im - b.im}; }
Z Mul(Z a, Z b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
Z Scale(Z z, Operand factor) { return {z.re * factor, z.im * factor}; }
Z ZeroIf(Value condition, Z z) { return {Select(condition, 0, z.re), Select(condition, 0, z.im)}; }

// Magnitude and Div scale by the larger part first, as its square may not fit the dtype.
Value Magnitude(Z z) {
  const Value large = Max(Abs(z.re), Abs(z.im));
  const Value ratio = Select(Eq(large, 0), 0, Min(Abs(z.re), Abs(z.im)) / large);
  const Value infinite = Eq(Abs(z.re), kInfinity) | Eq(Abs(z.im), kInfinity);
  return Select(infinite, kInfinity, large * Sqrt(1 + ratio * ratio));
}

Z Div(Z a, Z b) {
  const Value large = Max(Abs(b.re), Abs(b.im));
  const Z unit{b.re / large, b.im / large};
  return Each(Mul(a, Conj(unit)), [&](Value part) { return part / Norm(unit) / large; });
}

Z Exponential(Z z) {
  const Value radius = Exp(z.re);
  // A radius that has overflowed must not turn a zero into NaN.
  return {radius * Unary(Prim::kCos, z.im),
          Select(Eq(z.im, 0), z.im, radius * Unary(Prim::kSin, z.im))};
}

Z Sign(Z z) { return ZeroIf(IsZero(z), {z.re / Magnitude(z), z.im / Magnitude(z)}); }
Z Square(Z z) { return Mul(z, z); }
Z Reciprocal(Z z) { return Div(Ones(z), z); }
Z MulNoNan(Z a, Z b) { return ZeroIf(IsZero(b), Mul(a, b)); }
Z Xdivy(Z a, Z b) { return ZeroIf(IsZero(a), Div(a, b)); }
Z SquaredDifference(Z a, Z b) { return FromReal(Norm(Sub(a, b))); }
// TensorFlow takes a divisor whose square underflows for zero.
Z DivNoNan(Z a, Z b) { return ZeroIf(Eq(Norm(b), 0), Div(a, b)); }

// Clients conjugate y themselves for the first two, and not for the others.
Z SigmoidGrad(Z y, Z dy) { return Mul(dy, Mul(y, Sub(Ones(y), y))); }
Z TanhGrad(Z y, Z dy) { return Mul(dy, Sub(Ones(y), Square(y))); }
Z ReciprocalGrad(Z y, Z dy) { return Scale(Mul(dy, Conj(Square(y))), -1); }
Z SqrtGrad(Z y, Z dy) { return Div(Scale(dy, 0.5), Conj(y)); }
Z RsqrtGrad(Z y, Z dy) { return Scale(Mul(dy, Conj(Mul(y, Square(y)))), -0.5); }

void LowerConst(OpContext& op) {
  const auto& value = op.Get<Tensor>("value");
  if (value.dtype() != op.Type("dtype")) {
    return op.Invalid("expected a value of %s, got %s", Name(op.Type("dtype")),
                      Print(value.type()));
  }
  op.Output(0, op.builder().Constant(AsPairs(value)));
}

void LowerComplex(OpContext& op) {
  const Value re = op.Input(0);
  const Value im = op.Input(1);
  const std::optional<Dims> dims = BroadcastDims(re.dims(), im.dims());
  if (!dims || re.dtype() != PartDType(op.OutputType(0))) {
    return op.Invalid("expected parts of %s that broadcast together, got %s and %s",
                      Name(op.OutputType(0)), Print(re.type()), Print(im.type()));
  }
  Output(op, Z{BroadcastTo(re, *dims), BroadcastTo(im, *dims)});
}

void LowerCast(OpContext& op) {
  const DType to = op.Type("DstT");
  const Z z = IsComplex(op.Type("SrcT")) ? Input(op, 0) : FromReal(op.Input(0));
  if (IsBoxed(to) || IsBoxed(z.re.dtype())) {
    return op.Unimplemented("a cast between strings and numbers");
  }
  if (op.Bool("Truncate") && SizeOf(PartDType(to)) < SizeOf(z.re.dtype())) {
    return op.Unimplemented("a truncating cast of complex numbers");
  }
  const auto convert = [&](Value part) { return Convert(part, PartDType(to)); };
  if (IsComplex(to)) return Output(op, Each(z, convert));
  op.Output(0, convert(z.re));
}

template <bool kEqual>
void LowerEquality(OpContext& op) {
  const Z a = Input(op, 0);
  const Z b = Input(op, 1);
  const bool differ =
      !op.Bool("incompatible_shape_error") && !BroadcastDims(a.re.dims(), b.re.dims());
  const Value equal =
      differ ? op.builder().Scalar(DType::kBool, 0) : Eq(a.re, b.re) & Eq(a.im, b.im);
  op.Output(0, kEqual ? equal : ~equal);
}

void LowerConjugateTranspose(OpContext& op) {
  const Z z = Input(op, 0);
  Dims permutation = op.IntsInput(1);
  for (int64_t& axis : permutation) axis = op.Axis(axis, z.re.rank());
  Output(op, Each(Conj(z), [&](Value part) { return Transpose(part, permutation); }));
}

void LowerMatMul(OpContext& op) {
  const auto operand = [&](int index, const char* transpose) {
    const Z z = Input(op, index, Rank(2));
    return op.Bool(transpose) ? Each(z, SwapLastAxes) : z;
  };
  Output(op, Product(operand(0, "transpose_a"), operand(1, "transpose_b"), BatchedDot));
}

template <bool kBroadcasts>
void LowerBatchMatMul(OpContext& op) {
  const auto operand = [&](int index, const char* adjoint) {
    const Z z = Input(op, index, MinRank(2));
    return op.Bool(adjoint) ? Each(Conj(z), SwapLastAxes) : z;
  };
  const auto batch = [](Z z) { return Dims(z.re.dims().begin(), z.re.dims().end() - 2); };
  const Z x = operand(0, "adj_x");
  const Z y = operand(1, "adj_y");
  if (!op.ok()) return;
  if (x.re.dim(-1) != y.re.dim(-2) || (!kBroadcasts && batch(x) != batch(y))) {
    return op.Invalid("expected matrices that can be multiplied, got %s and %s", Print(x.re.dims()),
                      Print(y.re.dims()));
  }
  Output(op, Product(x, y, BatchedDot));
}

void LowerEinsum(OpContext& op) {
  const auto einsum = [&](auto... parts) { return Einsum(op.String("equation"), {parts...}); };
  if (op.num_inputs() == 1) return Output(op, Each(Input(op, 0), einsum));
  if (op.num_inputs() == 2) return Output(op, Product(Input(op, 0), Input(op, 1), einsum));
  op.Invalid("expected one or two inputs, got %d", op.num_inputs());
}

// Moves the elements `by` places up `axis`, and fills in with ones.
Z ShiftInOnes(Z z, int64_t axis, int64_t by) {
  Dims low(z.re.rank(), 0);
  Dims high(z.re.rank(), 0);
  low[axis] = by;
  high[axis] = -by;
  return {Pad(z.re, 1, low, high), Pad(z.im, 0, low, high)};
}

// The IR scans one real at a time, so this takes log2(n) whole products instead.
Z RunningProduct(Z z, int64_t axis) {
  const int64_t extent = z.re.dim(axis);
  for (int64_t by = 1; by < extent; by *= 2) z = Mul(z, ShiftInOnes(z, axis, by));
  return z;
}

void LowerCumprod(OpContext& op) {
  Z z = Input(op, 0);
  const int64_t axis = op.Axis(op.IntInput(1), z.re.rank());
  if (!op.ok() || z.re.size() == 0) return Output(op, z);
  const auto orient = [&](Value part) { return op.Bool("reverse") ? Reverse(part, {axis}) : part; };
  z = Each(z, orient);
  if (op.Bool("exclusive")) z = ShiftInOnes(z, axis, 1);
  Output(op, Each(RunningProduct(z, axis), orient));
}

// Multiplies neighbours until one element of `axis` is left.
Z ProductAlong(Z z, int64_t axis) {
  for (int64_t extent = z.re.dim(axis); extent != 1; extent = z.re.dim(axis)) {
    const int64_t half = std::max<int64_t>(CeilDiv(extent, 2), 1);
    const Dims low(z.re.rank(), 0);
    Dims high = low;
    high[axis] = 2 * half - extent;
    z = {Pad(z.re, 1, low, high), Pad(z.im, 0, low, high)};
    const auto every_other = [&](int first) {
      return Each(z, [&](Value part) { return SliceAxis(part, axis, first, half, 2); });
    };
    z = Mul(every_other(0), every_other(1));
  }
  return z;
}

void LowerProd(OpContext& op) {
  Z z = Input(op, 0);
  Dims axes;
  for (const int64_t given : op.IntsInput(1, MaxRank(1))) {
    const int64_t axis = op.Axis(given, z.re.rank());
    if (std::ranges::count(axes, axis) > 0) op.Invalid("expected axis %d only once", axis);
    if (!op.ok()) return;
    axes.push_back(axis);
    z = ProductAlong(z, axis);
  }
  if (!op.ok() || op.Bool("keep_dims")) return Output(op, z);
  const Dims dims = Pick(z.re.dims(), OtherAxes(z.re.rank(), axes));
  Output(op, Each(z, [&](Value part) { return Reshape(part, dims); }));
}

constexpr char kT[] = "T: {complex}";
constexpr char kPartArgs[] = "input: T -> output: Tout";
constexpr char kPartAttrs[] = "T: {complex} = complex64; Tout: {float32, float64} = float32";
constexpr char kGradArgs[] = "y: T, dy: T -> z: T";
constexpr char kCastArgs[] = "x: SrcT -> y: DstT";
constexpr char kEqualArgs[] = "x: T, y: T -> z: bool";
constexpr char kEqualAttrs[] = "T: {complex}; incompatible_shape_error: bool = true";
constexpr char kBatchArgs[] = "x: T, y: T -> output: T";
constexpr char kBatchAttrs[] = "T: {complex}; adj_x: bool = false; adj_y: bool = false";

constexpr OpDef kOps[] = {
    {"Const", "-> output: dtype", "dtype: {complex}; value: tensor", LowerConst},
    {"OnesLike", "shape x: T -> y: T", kT, OfOne<Ones>},
    {"Complex", "real: T, imag: T -> out: Tout",
     "T: {float32, float64} = float32; Tout: {complex} = complex64", LowerComplex},
    {"Real", kPartArgs, kPartAttrs, OfOne<Real>},
    {"Imag", kPartArgs, kPartAttrs, OfOne<Imag>},
    {"Angle", kPartArgs, kPartAttrs, OfOne<Angle>},
    {"ComplexAbs", "x: T -> y: Tout", kPartAttrs, OfOne<Magnitude>},
    {"Conj", "input: T -> output: T", "T: {complex} = complex64", OfOne<Conj>},
    {"Cast", kCastArgs, "SrcT: {complex}; DstT: {any}; Truncate: bool = false", LowerCast},
    {"Cast", kCastArgs, "SrcT: {any}; DstT: {complex}; Truncate: bool = false", LowerCast},
    {"Sign", kUnaryArgs, kT, OfOne<Sign>},
    {"Square", kUnaryArgs, kT, OfOne<Square>},
    {"Reciprocal", kUnaryArgs, kT, OfOne<Reciprocal>},
    {"Inv", kUnaryArgs, kT, OfOne<Reciprocal>},
    {"Exp", kUnaryArgs, kT, OfOne<Exponential>},
    {"Mul", kBinaryArgs, kT, OfTwo<Mul>},
    {"MulNoNan", kBinaryArgs, kT, OfTwo<MulNoNan>},
    {"Div", kBinaryArgs, kT, OfTwo<Div>},
    {"RealDiv", kBinaryArgs, kT, OfTwo<Div>},
    {"DivNoNan", kBinaryArgs, kT, OfTwo<DivNoNan>},
    {"Xdivy", kBinaryArgs, kT, OfTwo<Xdivy>},
    {"SquaredDifference", kBinaryArgs, kT, OfTwo<SquaredDifference>},
    {"SigmoidGrad", kGradArgs, kT, OfTwo<SigmoidGrad>},
    {"TanhGrad", kGradArgs, kT, OfTwo<TanhGrad>},
    {"ReciprocalGrad", kGradArgs, kT, OfTwo<ReciprocalGrad>},
    {"InvGrad", kGradArgs, kT, OfTwo<ReciprocalGrad>},
    {"SqrtGrad", kGradArgs, kT, OfTwo<SqrtGrad>},
    {"RsqrtGrad", kGradArgs, kT, OfTwo<RsqrtGrad>},
    {"Equal", kEqualArgs, kEqualAttrs, LowerEquality<true>},
    {"NotEqual", kEqualArgs, kEqualAttrs, LowerEquality<false>},
    {"ConjugateTranspose", "x: T, const perm: Tperm -> y: T",
     "T: {complex}; Tperm: {index} = int32", LowerConjugateTranspose},
    {"MatMul", "a: T, b: T -> product: T",
     "T: {complex}; transpose_a: bool = false; transpose_b: bool = false", LowerMatMul, kHeavy},
    {"BatchMatMul", kBatchArgs, kBatchAttrs, LowerBatchMatMul<false>, kHeavy},
    {"BatchMatMulV2", kBatchArgs, kBatchAttrs, LowerBatchMatMul<true>, kHeavy},
    {"Einsum", "inputs: N*T -> output: T", "N: int; T: {complex}; equation: string", LowerEinsum,
     kHeavy},
    {"Prod", "input: T, const reduction_indices: Tidx -> output: T",
     "T: {complex}; Tidx: {index} = int32; keep_dims: bool = false", LowerProd},
    {"Cumprod", "x: T, const axis: Tidx -> out: T",
     "T: {complex}; Tidx: {index} = int32; exclusive: bool = false; reverse: bool = false",
     LowerCumprod},
};

}  // namespace

OpTable ComplexOps() { return kOps; }

bool IsWrittenForPairs(const OpDef& def) {
  return std::greater_equal()(&def, std::begin(kOps)) && std::less()(&def, std::end(kOps));
}

}  // namespace kiln
