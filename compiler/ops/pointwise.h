// What the lowerings of elementwise ops share.
#pragma once

#include <limits>

#include "compiler/ops/op_context.h"

namespace kiln {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline constexpr char kUnaryArgs[] = "x: T -> y: T";
inline constexpr char kBinaryArgs[] = "x: T, y: T -> z: T";

inline constexpr char kFloatT[] = "T: {floats}";
inline constexpr char kIntegerT[] = "T: {ints}";
inline constexpr char kNumericT[] = "T: {numeric}";

inline Value BitsOf(Value x) { return Bitcast(x, UnsignedOfSize(SizeOf(x.dtype()))); }
inline Value Sign(Value x) { return Select(x > 0, 1, Select(x < 0, -1, x)); }
inline Value Square(Value x) { return x * x; }
inline Value Logistic(Value x) { return 1 / (1 + Exp(-x)); }

// A product that is rounded by itself, and never fused into a sum. Where the next step rounds to a
// whole number, the last bit decides which.
inline Value Unfused(Value product) { return Bitcast(BitsOf(product), product.dtype()); }

template <Prim kPrim>
void Pointwise(OpContext& op) {
  const Value x = op.Input(0);
  op.Output(0, op.num_inputs() == 1 ? Unary(kPrim, x) : Binary(kPrim, x, op.Input(1)));
}

template <Value (*kFormula)(Value)>
void Pointwise(OpContext& op) {
  op.Output(0, kFormula(op.Input(0)));
}

template <Value (*kFormula)(Value, Value)>
void Pointwise(OpContext& op) {
  op.Output(0, kFormula(op.Input(0), op.Input(1)));
}

// Fails the lowering unless `a` and `b` have the same dims. `what` names the two.
inline void RequireSameShape(OpContext& op, absl::string_view what, Value a, Value b) {
  if (a.dims() == b.dims()) return;
  op.Invalid("expected %s to have the same shape, got %s and %s", what, Print(a.type()),
             Print(b.type()));
}

}  // namespace kiln
