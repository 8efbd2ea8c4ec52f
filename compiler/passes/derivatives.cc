// Each rule takes a node `y`, the number `i` of an operand and the cotangent `g` of y, and gives
// that operand's share. An unset Value means that the primitive has no rule.
#include "compiler/passes/derivatives.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/strings/str_cat.h"
#include "compiler/ir/formula.h"
#include "compiler/passes/overlap_add.h"
#include "compiler/passes/transposed_conv.h"

namespace kiln {
namespace {

using enum Prim;

Value Zeros(Value like) { return like.builder().Full(like.type(), 0); }

Value UnaryRule(Value y, Value g) {
  const Value x = y.input(0);
  constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;
  switch (y.node().prim) {  // clang-format off
    case kNeg: return -g;
    case kAbs: return g * Select(x > 0, 1, Select(x < 0, -1, x));
    case kSqrt: return Select(Eq(g, 0), 0, g * 0.5 / y);
    case kExp: return g * y;
    case kExpm1: return g * Exp(x);
    case kLog: return g / x;
    case kLog1p: return g / (1 + x);
    case kSin: return g * Unary(kCos, x);
    case kCos: return -g * Unary(kSin, x);
    case kTan: return g * (1 + y * y);
    case kAsin: return g / Sqrt((1 - x) * (1 + x));
    case kAcos: return -g / Sqrt((1 - x) * (1 + x));
    case kTanh: return g * (1 - y * y);
    case kErf: return g * kErfSlope * Exp(-(x * x));
    case kErfc: return g * -kErfSlope * Exp(-(x * x));
    default: return {};
  }  // clang-format on
}

Value BinaryRule(Value y, int i, Value g) {
  const Value a = y.input(0);
  const Value b = y.input(1);
  const auto either = [&](Value takes_a) { return Select(i == 0 ? takes_a : ~takes_a, g, 0); };
  switch (y.node().prim) {  // clang-format off
    case kAdd: return g;
    case kSub: return i == 0 ? g : -g;
    case kMul: return g * y.input(1 - i);
    case kDiv: return i == 0 ? g / b : -g * (y / b);
    case kRem: return i == 0 ? g : -g * Round((a - y) / b);
    case kPow: return i == 0 ? g * Select(Eq(b, 0), 0, b * Binary(kPow, a, b - 1))
                             : g * Select(a > 0, y * Log(a), 0);
    case kAtan2: return g * (i == 0 ? b : -a) / (a * a + b * b);
    case kLogAddExp: return g * Exp(y.input(i) - y);
    case kMax: return either(a >= b);
    case kMin: return either(a <= b);
    case kSecond: return i == 0 ? Zeros(g) : g;
    default: return {};
  }  // clang-format on
}

// Views and data movement.

Value BroadcastRule(Value y, Value g) {
  const Value x = y.input(0);
  Dims kept;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.dim(axis) != 1) kept.push_back(y.node().attrs.axes[axis]);
  }
  Dims summed = OtherAxes(y.rank(), kept);
  summed.erase(std::ranges::remove(summed, 1, [&](int64_t axis) { return y.dim(axis); }).begin(),
               summed.end());
  return Reshape(ReduceSum(g, summed), x.dims());
}

Value TransposeRule(Value y, Value g) {
  Dims inverse(y.rank());
  for (int axis = 0; axis < y.rank(); ++axis) inverse[y.node().attrs.axes[axis]] = axis;
  return Transpose(g, inverse);
}

Value SliceRule(Value y, Value g) {
  const Attrs& attrs = y.node().attrs;
  Dims low;
  Dims high;
  Dims steps;
  for (int axis = 0; axis < y.rank(); ++axis) {
    const int64_t first = attrs.start[axis];
    const int64_t last = first + (y.dim(axis) - 1) * attrs.stride[axis];
    if (last < first) g = Reverse(g, {axis});
    low.push_back(std::min(first, last));
    high.push_back(y.input(0).dim(axis) - 1 - std::max(first, last));
    steps.push_back(std::abs(attrs.stride[axis]));
  }
  return Pad(g, 0, low, high, steps);
}

Value WindowRule(Value y, Value g) {
  const Attrs& attrs = y.node().attrs;
  for (size_t i = attrs.axes.size(); i-- > 0;) {
    const int64_t axis = attrs.axes[i];
    g = OverlapAdd(MoveAxis(g, -1, axis + 1), axis, attrs.stride[i], attrs.dilation[i],
                   y.input(0).dim(axis));
  }
  return g;
}

Value ConcatRule(Value y, int i, Value g) {
  const int64_t axis = y.node().attrs.axes[0];
  int64_t start = 0;
  for (int part = 0; part < i; ++part) start += y.input(part).dim(axis);
  return SliceAxis(g, axis, start, y.input(i).dim(axis));
}

Value PadRule(Value y, int i, Value g) {
  const Attrs& attrs = y.node().attrs;
  if (i == 0) return Slice(g, attrs.start, y.input(0).dims(), attrs.stride);
  Builder& builder = y.builder();
  const Value inside = builder.Full({DType::kBool, y.input(0).dims()}, 0);
  const Value filled = builder.Emit(kPad, {inside, builder.Scalar(DType::kBool, 1)}, attrs,
                                    {DType::kBool, y.dims()});
  return ReduceAll(kAdd, Select(filled, g, 0));
}

std::vector<Value> OperandsFrom(Value y, int first) {
  std::vector<Value> operands;
  for (int i = first; i < y.node().inputs.size(); ++i) operands.push_back(y.input(i));
  return operands;
}

// Combinations of many elements.

Value Count(Value condition) { return Convert(condition, DType::kI64); }
Value Nonzero(Value x) { return Select(Eq(x, 0), 1, x); }

// The product of a group without `x`, given that of its nonzero members and the count of the rest.
Value OtherFactors(Value x, Value product, Value zeros) {
  return Select(Eq(zeros, Count(Eq(x, 0))), product / Nonzero(x), 0);
}

Value ScatterRule(Value y, int i, Value g) {
  const Value x = y.input(0);
  const Value updates = y.input(1);
  const std::vector<Value> indices = OperandsFrom(y, 2);
  const auto back = [&](Value like_y) { return i == 0 ? like_y : Gather(like_y, indices); };
  const auto count = [&](Value in_x, Value in_updates) {
    return Scatter(Count(in_x), Count(in_updates), indices, kAdd);
  };
  switch (y.node().attrs.combiner) {
    case kAdd:
      return back(g);
    case kSub:
      return i == 0 ? g : -back(g);
    case kMul: {
      const Value product = Scatter(Nonzero(x), Nonzero(updates), indices, kMul);
      return back(g) *
             OtherFactors(y.input(i), back(product), back(count(Eq(x, 0), Eq(updates, 0))));
    }
    case kMax:
    case kMin: {
      const Value ties = count(Eq(x, y), Eq(updates, Gather(y, indices)));
      return Select(Eq(y.input(i), back(y)), back(g / Convert(ties, g.dtype())), 0);
    }
    case kSecond: {  // Only the last update of an element survives.
      if (i == 0) return Scatter(g, Zeros(updates), indices, kSecond);
      Builder& builder = y.builder();
      const Value turn =
          Reshape(builder.Iota({DType::kI64, {indices[0].size()}}, 0), indices[0].dims());
      const Value slots =
          builder.Full({DType::kI64, Pick(x.dims(), AxisRange(0, std::ssize(indices)))}, 0);
      const Value is_last = Eq(back(Scatter(slots, turn, indices, kSecond)), turn);
      return Select(BroadcastAlong(is_last, updates.dims(), AxisRange(0, turn.rank())), back(g), 0);
    }
    default:
      return {};
  }
}

Value ReduceRule(Value y, Value g) {
  const Value x = y.input(0);
  const Dims& axes = y.node().attrs.axes;
  const auto back = [&](Value like_y) {
    return BroadcastAlong(like_y, x.dims(), OtherAxes(x.rank(), axes));
  };
  switch (y.node().attrs.combiner) {
    case kAdd:
      return back(g);
    case kMul:
      return back(g) * OtherFactors(x, back(Reduce(kMul, Nonzero(x), axes)),
                                    back(ReduceSum(Count(Eq(x, 0)), axes)));
    case kMax:
    case kMin: {
      const Value is_best = Convert(Eq(x, back(y)), x.dtype());
      return is_best * back(g / ReduceSum(is_best, axes));
    }
    case kLogAddExp:
      return back(g) * Exp(x - back(y));
    default:
      return {};
  }
}

// Sends each running extreme's cotangent to the latest element that equals it.
Value RunningExtremeRule(Value y, Value g, int64_t axis) {
  std::vector<Value> indices;
  for (int i = 0; i < y.rank(); ++i)
    indices.push_back(y.builder().Iota({DType::kI64, y.dims()}, i));
  indices[axis] = Scan(kMax, Select(Eq(y.input(0), y), indices[axis], 0), axis);
  return Scatter(Zeros(g), g, indices, kAdd);
}

Value ScanRule(Value y, Value g) {
  const Value x = y.input(0);
  const int64_t axis = y.node().attrs.axes[0];
  const auto onward = [&](Prim combiner, Value terms) {
    return Reverse(Scan(combiner, Reverse(terms, {axis}), axis), {axis});
  };
  switch (y.node().attrs.combiner) {
    case kAdd:
      return onward(kAdd, g);
    case kMul: {  // Nothing after the first zero matters, and that one cannot be divided out.
      const Value is_first_zero = Eq(x, 0) & Eq(Scan(kAdd, Count(Eq(x, 0)), axis), 1);
      const Value without_it = Scan(kMul, Select(is_first_zero, 1, x), axis);
      return Select(is_first_zero, onward(kAdd, g * without_it), onward(kAdd, g * y) / Nonzero(x));
    }
    case kMax:
    case kMin:
      return RunningExtremeRule(y, g, axis);
    case kLogAddExp: {  // Stays in logarithms, so each sign of the cotangent goes by itself.
      const auto part = [&](Value weight) {
        const Value logs = Select((weight > 0) & (y > -HUGE_VAL), Log(weight) - y, -HUGE_VAL);
        return Exp(x + onward(kLogAddExp, logs));
      };
      return part(g) - part(-g);
    }
    default:
      return {};
  }
}

Value ConvRule(Value y, int i, Value g) {
  const Attrs& attrs = y.node().attrs;
  const ConvSteps steps{attrs.stride, attrs.dilation, Dims(attrs.stride.size(), 0)};
  return i == 0 ? TransposedConv(g, y.input(1), steps, y.input(0).dims())
                : ConvFilterGradient(g, y.input(0), steps, y.input(1).dims());
}

Value Rule(Value y, int i, Value g) {
  const PrimClass kind = InfoOf(y.node().prim).kind;
  if (kind == PrimClass::kUnary) return UnaryRule(y, g);
  if (kind == PrimClass::kBinary) return BinaryRule(y, i, g);
  switch (y.node().prim) {  // clang-format off
    case kSelect: return g;  // The walk applies the condition.
    case kConvert: return Convert(g, y.input(0).dtype());
    case kBroadcast: return BroadcastRule(y, g);
    case kReshape: return Reshape(g, y.input(0).dims());
    case kTranspose: return TransposeRule(y, g);
    case kSlice: return SliceRule(y, g);
    case kWindow: return WindowRule(y, g);
    case kConcat: return ConcatRule(y, i, g);
    case kPad: return PadRule(y, i, g);
    case kGather: return Scatter(Zeros(y.input(0)), g, OperandsFrom(y, 1), kAdd);
    case kScatter: return ScatterRule(y, i, g);
    case kReduce: return ReduceRule(y, g);
    case kScan: return ScanRule(y, g);
    case kDot: return i == 0 ? Dot(g, SwapLastAxes(y.input(1))) : Dot(SwapLastAxes(y.input(0)), g);
    case kConv: return ConvRule(y, i, g);
    default: return {};
  }  // clang-format on
}

// Whether a small enough change of operand `i` can change the node.
bool Responds(const Node& node, int i) {
  switch (node.prim) {  // clang-format off
    case kFloor: case kCeil: case kRound: case kCheck: return false;
    case kConvert: return IsFloat(node.type.dtype);
    case kSelect: return i > 0;
    case kGather: return i == 0;
    case kScatter: return i < 2;
    default: return InfoOf(node.prim).kind != PrimClass::kCompare;
  }  // clang-format on
}

class BackwardWalk {
 public:
  BackwardWalk(Builder& builder, absl::Span<const Value> inputs)
      : builder_(builder), nodes_(builder.graph().size()) {
    for (Value input : inputs) nodes_[input.id()] = {.is_input = true, .varies = true};
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      const Node& node = builder.graph()[id];
      for (int i = 0; i < node.inputs.size(); ++i) nodes_[id].varies |= Follows(node, i);
    }
  }

  void Add(Value x, Value share, Value selected = {}) {
    State& state = nodes_[x.id()];
    if (selected.is_set()) share = Select(selected, share, 0);
    if (state.sum.is_set()) {
      share = state.sum + share;
      selected = selected.is_set() && state.selected.is_set() ? selected | state.selected : Value();
    }
    state.sum = share;
    state.selected = selected;
  }

  void Run() {
    for (auto id = static_cast<NodeId>(nodes_.size()); id-- > 0;) {
      if (!nodes_[id].sum.is_set() || nodes_[id].is_input) continue;
      const Value y(&builder_, id);
      for (int i = 0; builder_.ok() && i < y.node().inputs.size(); ++i) {
        if (Follows(y.node(), i)) Propagate(y, i);
      }
    }
  }

  Value CotangentOf(Value x) const {
    return nodes_[x.id()].sum.is_set() ? nodes_[x.id()].sum : Zeros(x);
  }

 private:
  struct State {
    bool is_input = false;
    bool varies = false;  // With the inputs.
    Value sum;
    Value selected;  // If set, selects have rejected the elements where it is false.
  };

  bool Follows(const Node& node, int i) const {
    return nodes_[node.inputs[i]].varies && Responds(node, i) && node.type.size() > 0 &&
           builder_.graph()[node.inputs[i]].type.size() > 0;
  }

  void Propagate(Value y, int i) {
    const Prim prim = y.node().prim;
    const Value share = Rule(y, i, nodes_[y.id()].sum);
    if (!share.is_set()) {
      builder_.Fail(absl::UnimplementedError(
          absl::StrCat("it has no gradient, as it is computed with ", InfoOf(prim).name)));
      return;
    }
    Value selected = IsElementwise(prim) ? nodes_[y.id()].selected : Value();
    if (prim == kSelect) {
      const Value here = i == 1 ? y.input(0) : ~y.input(0);
      selected = selected.is_set() ? selected & here : here;
    }
    Add(y.input(i), share, selected);
  }

  Builder& builder_;
  std::vector<State> nodes_;  // Those that were there at first.
};

}  // namespace

std::vector<Value> Pullback(absl::Span<const Value> outputs, absl::Span<const Value> cotangents,
                            absl::Span<const Value> inputs) {
  std::vector<Value> gradients(inputs.begin(), inputs.end());
  if (inputs.empty() || !inputs[0].builder().ok()) return gradients;
  BackwardWalk walk(inputs[0].builder(), inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (cotangents[i].is_set()) walk.Add(outputs[i], cotangents[i]);
  }
  walk.Run();
  for (Value& gradient : gradients) gradient = walk.CotangentOf(gradient);
  return gradients;
}

}  // namespace kiln
