// Operations on Values, so that a lowering reads like its formula.
//
// Elementwise operations broadcast as NumPy does, and a number takes the dtype of the Value beside
// it. Negative axes count from the end. Misuse fails the builder with INVALID_ARGUMENT.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/types/span.h"
#include "compiler/ir/builder.h"

namespace kiln {

// A Value or a number.
class Operand {
 public:
  Operand(Value value) : value_(value) {}             // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}         // NOLINT(google-explicit-constructor)
  Operand(int64_t number) : integer_(number) {}       // NOLINT(google-explicit-constructor)
  Operand(int number) : integer_(int64_t{number}) {}  // NOLINT(google-explicit-constructor)

  // The Value, or the number as a scalar of `other`'s dtype. One of the two must be a Value.
  Value Beside(const Operand& other) const;

 private:
  Value value_;
  double number_ = 0;
  std::optional<int64_t> integer_;
};

// Elementwise.

Value Unary(Prim prim, Value x);
Value Binary(Prim prim, Operand a, Operand b);  // Comparisons too.
Value Select(Value condition, Operand if_true, Operand if_false);
Value Convert(Value x, DType dtype);
Value Bitcast(Value x, DType dtype);

inline Value operator-(Value x) { return Unary(Prim::kNeg, x); }
inline Value operator~(Value x) { return Unary(Prim::kNot, x); }
inline Value Abs(Value x) { return Unary(Prim::kAbs, x); }
inline Value Floor(Value x) { return Unary(Prim::kFloor, x); }
inline Value Ceil(Value x) { return Unary(Prim::kCeil, x); }
inline Value Round(Value x) { return Unary(Prim::kRound, x); }
inline Value Sqrt(Value x) { return Unary(Prim::kSqrt, x); }
inline Value Exp(Value x) { return Unary(Prim::kExp, x); }
inline Value Expm1(Value x) { return Unary(Prim::kExpm1, x); }
inline Value Log(Value x) { return Unary(Prim::kLog, x); }
inline Value Log1p(Value x) { return Unary(Prim::kLog1p, x); }
inline Value Tanh(Value x) { return Unary(Prim::kTanh, x); }

inline Value operator+(Operand a, Operand b) { return Binary(Prim::kAdd, a, b); }
inline Value operator-(Operand a, Operand b) { return Binary(Prim::kSub, a, b); }
inline Value operator*(Operand a, Operand b) { return Binary(Prim::kMul, a, b); }
inline Value operator/(Operand a, Operand b) { return Binary(Prim::kDiv, a, b); }
inline Value operator%(Operand a, Operand b) { return Binary(Prim::kRem, a, b); }
inline Value operator&(Operand a, Operand b) { return Binary(Prim::kAnd, a, b); }
inline Value operator|(Operand a, Operand b) { return Binary(Prim::kOr, a, b); }
inline Value operator^(Operand a, Operand b) { return Binary(Prim::kXor, a, b); }
inline Value operator<<(Operand a, Operand b) { return Binary(Prim::kShl, a, b); }
inline Value operator>>(Operand a, Operand b) { return Binary(Prim::kShr, a, b); }
inline Value operator<(Operand a, Operand b) { return Binary(Prim::kLt, a, b); }
inline Value operator<=(Operand a, Operand b) { return Binary(Prim::kLe, a, b); }
inline Value operator>(Operand a, Operand b) { return Binary(Prim::kLt, b, a); }
inline Value operator>=(Operand a, Operand b) { return Binary(Prim::kLe, b, a); }
inline Value Eq(Operand a, Operand b) { return Binary(Prim::kEq, a, b); }
inline Value Ne(Operand a, Operand b) { return Binary(Prim::kNe, a, b); }
inline Value Max(Operand a, Operand b) { return Binary(Prim::kMax, a, b); }
inline Value Min(Operand a, Operand b) { return Binary(Prim::kMin, a, b); }
inline Value Clamp(Value x, Operand low, Operand high) { return Min(Max(x, low), high); }
inline Value IsNan(Value x) { return Ne(x, x); }

// Views. They cost nothing: kernels read through them.

// The dims that `a` and `b` broadcast to, if they do.
std::optional<Dims> BroadcastDims(DimSpan a, DimSpan b);
Value BroadcastTo(Value x, DimSpan dims);                   // Aligns the last axes.
Value BroadcastAlong(Value x, DimSpan dims, DimSpan axes);  // Axis i becomes axes[i].
Value Reshape(Value x, DimSpan dims);
Value ExpandDims(Value x, int64_t axis);
Value Transpose(Value x, DimSpan permutation);
Value MoveAxis(Value x, int64_t from, int64_t to);
Value SwapLastAxes(Value x);
Value Slice(Value x, DimSpan start, DimSpan dims, DimSpan stride = {});  // Default stride: 1.
Value SliceAxis(Value x, int64_t axis, int64_t start, int64_t extent, int64_t stride = 1);
Value Reverse(Value x, DimSpan axes);
// Every window that fits along `axes`. Those axes count windows, and one more axis each is
// appended for the positions inside a window.
Value Windows(Value x, DimSpan axes, DimSpan window, DimSpan stride, DimSpan dilation);

// Data movement.

Value Concat(absl::Span<const Value> parts, int64_t axis);  // At least one part.
// Negative amounts crop. `stride` spreads the elements apart, with filler between them.
Value Pad(Value x, Operand filler, DimSpan low, DimSpan high, DimSpan stride = {});
// Indexes the leading axes of `x`, one per entry of `indices`; these broadcast together.
Value Gather(Value x, absl::Span<const Value> indices);
// Replaces `axis` of `x` with the axes of `indices`.
Value GatherAxis(Value x, int64_t axis, Value indices);
Value Scatter(Value x, Value updates, absl::Span<const Value> indices, Prim combiner);

// Reductions and products.

enum KeepDims : bool { kDropDims = false, kKeepDims = true };

Value Reduce(Prim combiner, Value x, DimSpan axes, KeepDims keep = kDropDims);
inline Value ReduceSum(Value x, DimSpan axes, KeepDims keep = kDropDims) {
  return Reduce(Prim::kAdd, x, axes, keep);
}
inline Value ReduceMax(Value x, DimSpan axes, KeepDims keep = kDropDims) {
  return Reduce(Prim::kMax, x, axes, keep);
}
inline Value ReduceMin(Value x, DimSpan axes, KeepDims keep = kDropDims) {
  return Reduce(Prim::kMin, x, axes, keep);
}
// Combines every element into a scalar.
Value ReduceAll(Prim combiner, Value x);
Value Scan(Prim combiner, Value x, int64_t axis);
// Batch axes broadcast.
Value Dot(Value a, Value b);
// Channels last and unpadded. The filter's depth sets the number of groups.
Value Conv(Value image, Value filter, DimSpan stride, DimSpan dilation);

}  // namespace kiln
