#include "compiler/partition/loop_builder.h"

#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/graph/assemble.h"
#include "compiler/partition/instantiate.h"

namespace kiln {
namespace {

template <typename T>
void Append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

}  // namespace

OpId LoopBuilder::Add(OpNode node) {
  nodes_.push_back(std::move(node));
  return static_cast<OpId>(nodes_.size()) - 1;
}

Endpoint LoopBuilder::AddInput(Inputs& inputs, Endpoint outer, DType dtype) {
  inputs.outer.push_back(outer);
  inputs.dtypes.push_back(dtype);
  return inputs.inner.emplace_back(
      Add(PlaceholderNode(absl::StrCat("turn:in", nodes_.size()), dtype)));
}

Endpoint LoopBuilder::AddState(Endpoint outer_initial, DType dtype) {
  return AddInput(state_, outer_initial, dtype);
}

Endpoint LoopBuilder::Invariant(Endpoint outer, DType dtype) {
  const auto [it, is_new] = captured_.try_emplace(outer);
  if (!is_new) return it->second;
  // The loop takes even a constant as an input, which may be dead or have to wait.
  it->second = AddInput(invariants_, outer, dtype);
  const OpNode* source = &outer_[outer_.Resolve(outer).node];
  for (int hops = 0; hops < 16 && source->op == "Identity" && source->inputs.size() == 1; ++hops) {
    source = &outer_[outer_.Resolve(source->inputs[0]).node];
  }
  if (source->op != "Const") return it->second;
  const std::string name = absl::StrCat(source->name, ":in", nodes_.size());
  return it->second = {Add({.name = name, .op = source->op, .attrs = source->attrs})};
}

absl::StatusOr<OpNode> LoopBuilder::Finish(std::string name, Endpoint outer_go, Endpoint go,
                                           const std::vector<Endpoint>& next,
                                           std::vector<OpId> targets) && {
  Function turn{.args = state_.inner, .results = {go}, .targets = std::move(targets)};
  Append(turn.args, invariants_.inner);
  for (size_t i = 0; i < next.size(); ++i) {
    // Each result is then an output of its own, and no reference.
    turn.results.push_back(
        {Add(IdentityNode(absl::StrCat(name, ":out", i), state_.dtypes[i], next[i]))});
  }

  OpGraph graph;
  graph.set_library(outer_.library());
  KILN_ASSIGN_OR_RETURN(const std::vector<OpId> ids, Assemble(std::move(nodes_), graph));
  for (Endpoint& arg : turn.args) arg.node = ids[arg.node];
  for (Endpoint& result : turn.results) result.node = ids[result.node];
  for (OpId& target : turn.targets) target = ids[target];
  turn.graph = std::make_shared<const OpGraph>(std::move(graph));

  const FunctionRef ref{.name = name, .made = std::make_shared<const Function>(std::move(turn))};
  OpNode loop{.name = std::move(name),
              .op = "_Loop",
              .inputs = {outer_go},
              .attrs = {{"T", state_.dtypes}, {"Tinvariants", invariants_.dtypes}, {"turn", ref}}};
  Append(loop.inputs, state_.outer);
  Append(loop.inputs, invariants_.outer);
  return loop;
}

}  // namespace kiln
