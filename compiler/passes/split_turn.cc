// A *counter* is a state that each turn adds a constant to. Its value in any turn is known at once,
// and so are the indices and the test that follow from it. For a recurrent cell:
//
//     counted     t = t0 + iota,  go = t + 1 < n         [turns]
//     mapped      p = x[t] · W                           [turns, batch, width], in one product
//     recurrent   h = tanh(p + h · U)                    [batch, width]
//
// Every primitive is total, so computing a value early can neither fail nor change it.
#include "compiler/passes/split_turn.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/status.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

using enum Pace;

constexpr int64_t kMaxCountedElements = 8;
// A product with this many rows makes good use of its weights already.
constexpr int64_t kEnoughRows = 128;

NodeId WithoutChecks(const Graph& graph, NodeId id) {
  return graph[id].prim == Prim::kAfter ? graph[id].inputs[0] : id;
}

// What each turn adds to `state`, if it is a counter.
std::optional<int64_t> StepOf(const Graph& graph, int state) {
  const NodeId param = graph.params()[state];
  const TensorType& type = graph[param].type;
  const Node& next = graph[WithoutChecks(graph, graph.results()[1 + state])];
  if (type != TensorType{DType::kI32} && type != TensorType{DType::kI64}) return std::nullopt;
  const int sides = next.prim == Prim::kAdd ? 2 : next.prim == Prim::kSub ? 1 : 0;
  for (int side = 0; side < sides; ++side) {
    const Tensor* step = SplatValue(graph, next.inputs[1 - side]);
    if (next.inputs[side] != param || step == nullptr) continue;
    const auto bits = static_cast<uint64_t>(step->IntAt(0));
    return static_cast<int64_t>(next.prim == Prim::kAdd ? bits : -bits);
  }
  return std::nullopt;
}

// Whether ForAllTurns has a rule for `node`.
bool CanMap(const Graph& graph, const Node& node, const std::vector<Pace>& paces) {
  if (IsBoxed(node.type.dtype) || node.type.rank() >= kMaxRank || node.type.size() == 0) {
    return false;
  }
  switch (node.prim) {
    case Prim::kDot:
      return paces[node.inputs[1]] <= kInvariant && node.type.rank() == 2 &&
             graph[node.inputs[0]].type.dims[0] < kEnoughRows;
    case Prim::kGather:
      return paces[node.inputs[0]] <= kInvariant;
    case Prim::kBroadcast:
    case Prim::kReshape:
    case Prim::kTranspose:
    case Prim::kSlice:
    case Prim::kConcat:
    case Prim::kReduce:
      return true;
    default:
      return IsElementwise(node.prim);
  }
}

// `x` with a leading axis of turns, unless it has one.
Value InEachTurn(Value x, const Node& node, int64_t turns) {
  return BroadcastTo(x, Join({turns}, node.type.dims));
}

// Those of `inputs` that differ from turn to turn have a leading axis of turns, as the result has.
Value ForAllTurns(const Graph& graph, const Node& node, std::vector<Value> inputs, int64_t turns) {
  const TensorType type{node.type.dtype, Join({turns}, node.type.dims)};
  if (node.prim == Prim::kDot) return Dot(inputs[0], inputs[1]);
  for (size_t i = node.prim == Prim::kGather ? 1 : 0; i < inputs.size(); ++i) {
    inputs[i] = InEachTurn(inputs[i], graph[node.inputs[i]], turns);
  }
  Attrs attrs = node.attrs;
  for (int64_t& axis : attrs.axes) ++axis;
  if (node.prim == Prim::kBroadcast || node.prim == Prim::kTranspose) {
    attrs.axes = Join({0}, attrs.axes);
  } else if (node.prim == Prim::kSlice) {
    attrs.start = Join({0}, attrs.start);
    attrs.stride = Join({1}, attrs.stride);
  }
  return inputs[0].builder().Emit(node.prim, inputs, std::move(attrs), type);
}

Pace PaceOfParam(const Graph& graph, int index, TurnLayout layout) {
  if (index < layout.states) return StepOf(graph, index) ? kCounted : kRecurrent;
  return index < layout.states + layout.invariants ? kInvariant : kMapped;
}

std::vector<Pace> EarliestPaces(const Graph& graph, TurnLayout layout) {
  std::vector<Pace> paces(graph.size(), kConstant);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    Pace& pace = paces[id];
    for (NodeId input : node.inputs) pace = std::max(pace, paces[input]);
    if (node.prim == Prim::kParam) {
      pace = PaceOfParam(graph, node.attrs.index, layout);
    } else if (node.prim == Prim::kToken || (pace >= kCounted && !CanMap(graph, node, paces))) {
      pace = kRecurrent;
    } else if (pace == kCounted &&
               (node.type.size() > kMaxCountedElements || node.prim == Prim::kDot)) {
      pace = kMapped;
    }
  }
  return paces;
}

// Only products gain from being mapped. Other work is best left in the turn, where it fuses.
std::vector<Pace> ChoosePaces(const Graph& graph, TurnLayout layout) {
  std::vector<Pace> paces = EarliestPaces(graph, layout);
  const std::vector<bool> live = graph.Live();
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (live[id] && paces[id] == kMapped && graph[id].prim == Prim::kDot) return paces;
  }
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (paces[id] == kMapped && graph[id].prim != Prim::kParam) paces[id] = kRecurrent;
  }
  return paces;
}

// Turns [x, h] · W into x · W[:k] + h · W[k:], where x is known ahead and h is not.
absl::StatusOr<Graph> SeparateProducts(const Graph& graph, TurnLayout layout) {
  const std::vector<Pace> paces = EarliestPaces(graph, layout);
  return Rewrite(graph, [&](Value dot, NodeId original) {
    const Node& node = graph[original];
    const bool rounds_once = dot.dtype() == DType::kF32 || dot.dtype() == DType::kF64;
    if (node.prim != Prim::kDot || !rounds_once || !CanMap(graph, node, paces)) return dot;
    const Node& joined = graph[node.inputs[0]];
    const auto is_item = [&](NodeId id) { return paces[id] == kMapped; };
    const auto is_recurrent = [&](NodeId id) { return paces[id] == kRecurrent; };
    if (joined.prim != Prim::kConcat || joined.attrs.axes[0] != 1 ||
        dot.input(0).node().prim != Prim::kConcat || std::ranges::none_of(joined.inputs, is_item) ||
        std::ranges::none_of(joined.inputs, is_recurrent)) {
      return dot;
    }
    Value sum;
    int64_t first = 0;
    for (const Value part : InputsOf(dot.input(0))) {
      const Value term = Dot(part, SliceAxis(dot.input(1), 0, first, part.dim(1)));
      sum = sum.is_set() ? sum + term : term;
      first += part.dim(1);
    }
    return sum;
  });
}

// The terms of the conjunction `go` that are known ahead.
std::vector<NodeId> FindLimits(const Graph& graph, NodeId go, const std::vector<Pace>& paces) {
  std::vector<bool> is_term(graph.size());
  is_term[go] = true;
  std::vector<NodeId> limits;
  for (NodeId id = go; id >= 0; --id) {
    if (!is_term[id]) continue;
    if (paces[id] <= kCounted) {
      limits.push_back(id);
    } else if (graph[id].prim == Prim::kAnd) {
      for (NodeId input : graph[id].inputs) is_term[input] = true;
    }
  }
  return limits;
}

}  // namespace

absl::StatusOr<SplitTurn> SplitTurn::Of(const Graph& turn, TurnLayout layout) {
  const auto type_of_result = [&](int index) { return turn[turn.results()[index]].type; };
  if (type_of_result(0) != TensorType{DType::kBool}) return Invalid("the test is no scalar bool");
  for (int i = 0; i < layout.states; ++i) {
    if (type_of_result(1 + i) != turn[turn.params()[i]].type)
      return Invalid("a state changes type");
  }
  KILN_ASSIGN_OR_RETURN(Graph graph, SeparateProducts(turn, layout));
  SplitTurn split(std::move(graph), layout);
  for (NodeId id : split.OwnResults(kCounted)) {
    if (split.paces_[id] > kCounted || split.graph_[id].type.rank() > 0) {
      return Invalid("an index is not counted");
    }
  }
  for (const Pace pace : {kRecurrent, kMapped, kCounted, kInvariant}) {
    const std::vector<bool> needed = split.Needed(pace);
    for (NodeId id = 0; id < split.graph_.size(); ++id) {
      if (!needed[id] || !split.IsInput(id, pace)) continue;
      split.parts_[static_cast<int>(pace)].inputs.push_back(id);
      const bool is_given = split.graph_[id].prim == Prim::kParam && split.paces_[id] != kCounted;
      std::vector<NodeId>& outputs = split.parts_[static_cast<int>(split.paces_[id])].outputs;
      if (!is_given && std::ranges::count(outputs, id) == 0) outputs.push_back(id);
    }
  }
  return split;
}

SplitTurn::SplitTurn(Graph graph, TurnLayout layout)
    : graph_(std::move(graph)),
      layout_(layout),
      paces_(ChoosePaces(graph_, layout)),
      limits_(FindLimits(graph_, WithoutChecks(graph_, graph_.results()[0]), paces_)) {
  for (size_t i = 1 + layout.states + layout.items; i + 1 < graph_.results().size(); ++i) {
    steady_records_.push_back(paces_[WithoutChecks(graph_, graph_.results()[i])] <= kInvariant);
  }
}

bool SplitTurn::is_counted() const {
  return paces_[WithoutChecks(graph_, graph_.results()[0])] <= kCounted;
}

int64_t SplitTurn::BytesPerTurn() const {
  double bytes = 0;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const bool is_ahead = paces_[id] == kCounted || paces_[id] == kMapped;
    if (is_ahead && !IsView(graph_[id].prim)) bytes += static_cast<double>(graph_[id].type.bytes());
  }
  const std::vector<NodeId> results = OwnResults(kRecurrent);
  for (const NodeId id : absl::MakeSpan(results).subspan(1 + layout_.states)) {
    bytes += static_cast<double>(graph_[id].type.bytes());
  }
  return static_cast<int64_t>(std::min(bytes, 1e18));
}

// Whether the graph of `pace` is given the value, and does not compute it.
bool SplitTurn::IsInput(NodeId id, Pace pace) const {
  const Node& node = graph_[id];
  if (node.prim == Prim::kParam) return node.attrs.index >= layout_.states || paces_[id] != pace;
  const bool is_free = IsView(node.prim) && node.prim != Prim::kTranspose;
  return paces_[id] != kConstant && paces_[id] < pace && !is_free;
}

std::vector<NodeId> SplitTurn::OwnResults(Pace pace) const {
  const auto indices = graph_.results().begin() + 1 + layout_.states;
  const auto records = indices + layout_.items;
  std::vector<NodeId> own;
  if (pace == kRecurrent) own.assign(graph_.results().begin(), indices);
  if (pace == kCounted) {
    own = limits_;
    for (int i = 0; i < layout_.items; ++i) own.push_back(WithoutChecks(graph_, indices[i]));
  }
  for (int i = 0; i < steady_records_.size(); ++i) {
    if (pace == (steady_records_[i] ? kInvariant : kRecurrent)) {
      own.push_back(WithoutChecks(graph_, records[i]));
    }
  }
  if (pace == kRecurrent) own.push_back(graph_.results().back());
  return own;
}

std::vector<bool> SplitTurn::Needed(Pace pace) const {
  std::vector<bool> needed(graph_.size());
  for (NodeId id : OwnResults(pace)) needed[id] = true;
  for (NodeId id : part(pace).outputs) needed[id] = true;
  for (NodeId id = graph_.size() - 1; id >= 0; --id) {
    if (!needed[id] || IsInput(id, pace)) continue;
    for (NodeId input : graph_[id].inputs) needed[input] = true;
  }
  return needed;
}

absl::StatusOr<Graph> SplitTurn::Build(Pace pace, int64_t turns) const {
  const bool has_turns = pace == kCounted || pace == kMapped;
  const auto varies = [&](NodeId id) { return has_turns && paces_[id] >= kCounted; };
  Builder builder;
  std::vector<Value> values(graph_.size());
  for (int state = 0; state < layout_.states; ++state) {
    const NodeId id = graph_.params()[state];
    const TensorType& type = graph_[id].type;
    values[id] = builder.Param(type);
    if (pace != kCounted || paces_[id] != kCounted) continue;
    values[id] = values[id] + builder.Iota({type.dtype, {turns}}, 0) * *StepOf(graph_, state);
  }
  for (NodeId id : part(pace).inputs) {
    const auto& [dtype, dims] = graph_[id].type;
    values[id] = builder.Param({dtype, varies(id) ? Join({turns}, dims) : dims});
  }

  const std::vector<bool> needed = Needed(pace);
  for (NodeId id = 0; id < graph_.size(); ++id) {
    if (!needed[id] || values[id].is_set()) continue;
    const Node& node = graph_[id];
    std::vector<Value> inputs;
    for (NodeId input : node.inputs) inputs.push_back(values[input]);
    builder.set_origin(node.origin);
    values[id] = varies(id) ? ForAllTurns(graph_, node, std::move(inputs), turns)
                            : builder.Emit(node.prim, inputs, node.attrs, node.type);
  }

  std::vector<Value> results;
  for (NodeId id : OwnResults(pace)) {
    results.push_back(has_turns ? InEachTurn(values[id], graph_[id], turns) : values[id]);
  }
  if (pace == kCounted) {
    Value go = limits_.empty() ? builder.Full({DType::kBool, {turns}}, 1) : results[0];
    for (size_t i = 1; i < limits_.size(); ++i) go = go & results[i];
    results.erase(results.begin(), results.begin() + std::ssize(limits_));
    results.insert(results.begin(), go);
  }
  for (NodeId id : part(pace).outputs) results.push_back(values[id]);
  return std::move(builder).Finish(results);
}

}  // namespace kiln
