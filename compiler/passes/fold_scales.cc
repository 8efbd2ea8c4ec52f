// A batch norm reaches the IR as arithmetic with one constant per channel, in whatever order its
// author wrote it. The pass follows such a chain from a dot or conv, keeping it in the form
//
//     product(x, weights * scale) + shift
//
// and emits that form after every step once a scale has been met. All but the last die unused.
#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/interpreter.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

// Of interpreting one scale. A batch norm's takes a few dozen for each channel.
constexpr double kMaxOperations = 1 << 20;

// A larger scale could overflow the weights, and turn terms that cancel into NaN.
constexpr double kMaxScale = 0x1p40;

bool Shifts(Prim prim) { return prim == Prim::kAdd || prim == Prim::kSub; }

struct Scaled {
  Value product;
  Value scale;  // One per channel; unset for 1.
  Value shift;  // One per channel; unset for 0.
  bool ends_in_shift = false;

  // Applies `prim` with `constant` on its right.
  void Append(Prim prim, Value constant) {
    ends_in_shift = Shifts(prim);
    if (ends_in_shift) {
      if (shift.is_set()) {
        shift = Binary(prim, shift, constant);
      } else {
        shift = prim == Prim::kAdd ? constant : -constant;
      }
      return;
    }
    scale = Binary(prim, scale.is_set() ? scale : constant.builder().Scalar(constant.dtype(), 1),
                   constant);
    if (shift.is_set()) shift = Binary(prim, shift, constant);
  }

  Value Emit(DimSpan dims) const {
    const Value scaled = WithInputs(product, {product.input(0), product.input(1) * scale});
    return shift.is_set() ? Reshape(scaled, dims) + shift : Reshape(scaled, dims);
  }
};

// If `x` is a broadcast that varies along its last axis alone, that vector.
std::optional<Value> PerChannel(Value x) {
  const int64_t channels = x.dim(-1);
  if (x.size() == channels) return Reshape(x, {channels});
  if (x.node().prim != Prim::kBroadcast) return std::nullopt;
  const Value source = x.input(0);
  if (source.size() == 1) return BroadcastTo(Reshape(source, {}), {channels});
  if (source.size() != source.dim(-1) || x.node().attrs.axes.back() != x.rank() - 1) {
    return std::nullopt;
  }
  return Reshape(source, {channels});
}

// The nodes that reach a rounding or a test for equality through arithmetic alone. There, as in
// floor(counts . weights / 7), an error in the last place becomes one of a whole unit.
std::vector<bool> FindRounded(const Graph& graph) {
  std::vector<bool> rounded(graph.size());
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    const Node& node = graph[id];
    const auto is = [&](auto... prims) { return ((node.prim == prims) || ...); };
    if (is(Prim::kFloor, Prim::kCeil, Prim::kRound, Prim::kRem, Prim::kEq, Prim::kNe) ||
        (is(Prim::kConvert) && !IsFloat(node.type.dtype)) ||
        (rounded[id] && is(Prim::kAdd, Prim::kSub, Prim::kMul, Prim::kDiv, Prim::kReshape))) {
      for (NodeId input : node.inputs) rounded[input] = true;
    }
  }
  return rounded;
}

class ScaleFolder {
 public:
  explicit ScaleFolder(const Graph& graph)
      : graph_(graph),
        constant_(FindConstants(graph)),
        rounded_(FindRounded(graph)),
        users_(graph.Users()) {
    for (NodeId id : graph.results()) users_[id].push_back(id);
  }

  Value operator()(Value x, NodeId id) {
    const std::optional<Scaled> chain =
        x.rank() > 0 && !rounded_[id] ? Extend(x, id) : std::nullopt;
    if (!chain) return x;
    // With a second reader, scaled weights would mean a second product.
    if (users_[id].size() == 1) chains_.emplace(id, *chain);
    return chain->scale.is_set() ? chain->Emit(x.dims()) : x;
  }

 private:
  std::optional<Scaled> Extend(Value x, NodeId id) {
    const Node& node = graph_[id];
    switch (node.prim) {
      case Prim::kDot:
      case Prim::kConv:
        // Halves have too few bits to round their weights again.
        if (!constant_[node.inputs[1]] || !IsFloat(x.dtype()) || IsHalf(x.dtype())) break;
        if (x.input(1).node().prim == Prim::kBroadcast) break;  // Scaling would spell it out.
        return Scaled{.product = x};
      case Prim::kReshape:
        if (!chains_.contains(node.inputs[0]) || x.dim(-1) != x.input(0).dim(-1)) break;
        return chains_.at(node.inputs[0]);
      case Prim::kAdd:
      case Prim::kMul:
        if (std::optional<Scaled> chain = Step(x, node, /*side=*/1)) return chain;
        [[fallthrough]];
      case Prim::kSub:
      case Prim::kDiv:
        return Step(x, node, /*side=*/0);
      default:
        break;
    }
    return std::nullopt;
  }

  // Continues the chain at operand `side`, if the other is a constant per channel.
  std::optional<Scaled> Step(Value x, const Node& node, int side) {
    const auto it = chains_.find(node.inputs[side]);
    if (it == chains_.end() || !constant_[node.inputs[1 - side]]) return std::nullopt;
    const std::optional<Value> constant = PerChannel(x.input(1 - side));
    if (!constant) return std::nullopt;
    Scaled chain = it->second;
    if (Shifts(node.prim) && chain.shift.is_set() && MayBeAGuard(*constant, chain)) {
      return std::nullopt;
    }
    chain.Append(node.prim, *constant);
    if (!Shifts(node.prim) && !IsKnownModerate(chain.scale)) return std::nullopt;
    return chain;
  }

  // Adding a guard such as 1e-9 to an earlier shift would round it away. A batch norm's shifts
  // differ between channels, and only one of them follows its scale.
  bool MayBeAGuard(Value shift, const Scaled& chain) {
    if (chain.ends_in_shift && chain.scale.is_set()) return true;
    const std::vector<double> values = ValuesOf(shift);
    return values.empty() ||
           (values[0] != 0 && std::ranges::count(values, values[0]) == std::ssize(values));
  }

  bool IsKnownModerate(Value scale) {
    const std::vector<double> values = ValuesOf(scale);
    return !values.empty() &&
           std::ranges::all_of(values, [](double x) { return std::abs(x) <= kMaxScale; });
  }

  // Empty if they take long to compute.
  std::vector<double> ValuesOf(Value constant) {
    if (!interpreter_) interpreter_.emplace(constant.builder().graph());
    if (interpreter_->OperationsFor(constant.id()) > kMaxOperations) return {};
    const absl::StatusOr<Tensor> values = interpreter_->ValueOf(constant.id());
    return values.ok() ? values->ToDoubles() : std::vector<double>();
  }

  const Graph& graph_;
  const std::vector<bool> constant_;
  const std::vector<bool> rounded_;
  std::vector<NodeIds> users_;
  absl::flat_hash_map<NodeId, Scaled> chains_;
  std::optional<Interpreter> interpreter_;  // Over the new graph.
};

}  // namespace

absl::StatusOr<Graph> FoldScales(const Graph& graph, const PassContext& /*context*/) {
  ScaleFolder folder(graph);
  return Rewrite(graph, std::ref(folder));
}

}  // namespace kiln
