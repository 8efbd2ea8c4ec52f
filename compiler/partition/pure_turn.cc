#include "compiler/partition/pure_turn.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ops/carrier.h"
#include "compiler/partition/instantiate.h"
#include "compiler/partition/prune.h"

namespace kiln {
namespace {

enum class Role : uint8_t {
  kForward,
  kVariable,
  kRead,
  kConsumingRead,  // It may clear the item, so it is an effect too.
  kListWrite,
  kResourceWrite,  // Its output is one of its inputs.
};

struct MovableOp {
  const char* name;
  Role role;
  int forwarded_input = 0;
};

constexpr MovableOp kMovableOps[] = {
    {"Identity", Role::kForward},
    {"ReadVariableOp", Role::kVariable},
    {"TensorListGetItem", Role::kRead},
    {"TensorListSetItem", Role::kListWrite},
    {"TensorListPushBack", Role::kListWrite},
    {"TensorArrayReadV3", Role::kConsumingRead},
    {"TensorArrayWriteV3", Role::kResourceWrite, 3},
    {"StackPushV2", Role::kResourceWrite, 1},
};

bool IsPlain(DType dtype) { return !IsBoxed(dtype) && !NeedsCarrier(dtype); }

class Purifier {
 public:
  Purifier(const OpGraph& graph, const Cut& cut)
      : graph_(graph), cut_(cut), num_states_(cut.fetches.size() - 1), writes_(cut.feeds.size()) {
    for (int arg = 0; arg < cut.feeds.size(); ++arg) {
      if (IsHandle(cut.feed_dtypes[arg])) handles_[cut.feeds[arg]] = {arg, 0};
    }
  }

  std::optional<PureTurn> Run() && {
    for (OpId id : NeededNodes(graph_, cut_)) {
      absl::StatusOr<BoundOp> op = Bind(graph_.node(id));
      if (!op.ok()) return std::nullopt;
      if (!op->is_host()) {
        turn_.subgraph.nodes.push_back(id);
      } else if (!Move(id, *std::move(op))) {
        return std::nullopt;
      }
    }
    for (OpId id = 0; id < graph_.size(); ++id) {
      const auto stand_in = stand_ins_.find(id);
      if (!turn_.graph.Add(stand_in != stand_ins_.end() ? stand_in->second : graph_.node(id)).ok())
        return std::nullopt;
    }
    if (!AddStates() || !AddOtherArgsAndResults() || !MarkNeededValues()) return std::nullopt;
    return std::move(turn_);
  }

 private:
  // An argument of the loop, after some writes.
  struct Version {
    int arg;
    int writes;
    bool operator==(const Version&) const = default;
  };

  bool Move(OpId id, BoundOp op) {
    const OpNode& node = graph_.node(id);
    const MovableOp* movable = std::ranges::find(kMovableOps, node.op, &MovableOp::name);
    if (movable == std::end(kMovableOps) || !handles_.contains(node.inputs[0])) return false;
    const Version version = handles_.at(node.inputs[0]);
    if (op.inputs[0].dtype != cut_.feed_dtypes[version.arg]) return false;
    const DType dtype = op.outputs[0].dtype;
    const PureTurn::Access access{id, std::move(op), version.arg};
    switch (movable->role) {
      case Role::kForward:
        handles_[{id}] = version;
        return true;
      case Role::kVariable:
        turn_.variables.push_back(access);
        return IsPlain(dtype);
      case Role::kConsumingRead:
        turn_.effects.push_back(access);
        [[fallthrough]];
      case Role::kRead:
        turn_.reads.push_back(access);
        return IsPlain(dtype);
      case Role::kListWrite:
        turn_.effects.push_back(access);
        handles_[{id}] = {version.arg, ++writes_[version.arg]};
        return version.arg < num_states_ && version.writes + 1 == writes_[version.arg];
      case Role::kResourceWrite:
        turn_.effects.push_back(access);
        stand_ins_[id] = IdentityNode(node.name, dtype, node.inputs[movable->forwarded_input]);
        turn_.subgraph.nodes.push_back(id);
        return true;
    }
    return false;
  }

  bool AddStates() {
    turn_.subgraph.results = {cut_.fetches[0]};
    for (int arg = 0; arg < num_states_; ++arg) {
      const Endpoint next = cut_.fetches[1 + arg];
      if (IsPlain(cut_.feed_dtypes[arg])) {
        turn_.states.push_back(arg);
        turn_.subgraph.args.push_back(cut_.feeds[arg]);
        turn_.subgraph.results.push_back(next);
      } else if (!handles_.contains(next) || handles_.at(next) != Version{arg, writes_[arg]}) {
        return false;
      }
    }
    return true;
  }

  bool AddOtherArgsAndResults() {
    auto& [nodes, args, results] = turn_.subgraph;
    for (const PureTurn::Access& read : turn_.reads) {
      if (writes_[read.handle] > 0) return false;
      results.push_back(graph_.node(read.node).inputs[1]);
    }
    for (const PureTurn::Access& effect : turn_.effects) {
      const std::vector<Endpoint>& inputs = graph_.node(effect.node).inputs;
      if (!std::ranges::all_of(effect.op.inputs | std::views::drop(1), IsPlain, &Port::dtype))
        return false;
      results.insert(results.end(), inputs.begin() + 1, inputs.end());
    }

    absl::flat_hash_set<Endpoint> used(results.begin(), results.end());
    for (OpId id : nodes) {
      used.insert(turn_.graph.node(id).inputs.begin(), turn_.graph.node(id).inputs.end());
    }
    for (int arg = static_cast<int>(num_states_); arg < cut_.feeds.size(); ++arg) {
      if (!used.contains(cut_.feeds[arg])) continue;
      if (IsHandle(cut_.feed_dtypes[arg]) || NeedsCarrier(cut_.feed_dtypes[arg])) return false;
      turn_.invariants.push_back(arg);
      args.push_back(cut_.feeds[arg]);
    }
    for (const PureTurn::Access& variable : turn_.variables) args.push_back({variable.node});
    for (const PureTurn::Access& read : turn_.reads) args.push_back({read.node});
    return true;
  }

  // Walks back from the inputs that decide shapes to the arguments that they are computed from.
  bool MarkNeededValues() {
    const auto& [nodes, args, results] = turn_.subgraph;
    std::vector<bool> decides_shape(graph_.size());
    for (OpId id : std::views::reverse(nodes)) {
      const OpNode& node = turn_.graph.node(id);
      const BoundOp op = Bind(node).value();
      if (op.is_host()) return false;
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const InputUse use = op.inputs[i].arg->use;
        if (use == InputUse::kConstant || (decides_shape[id] && use == InputUse::kData))
          decides_shape[node.inputs[i].node] = true;
      }
    }
    for (size_t i = 0; i < args.size(); ++i) {
      const bool changes = i < turn_.states.size() || i >= args.size() - turn_.reads.size();
      if (changes && decides_shape[args[i].node]) return false;
      turn_.needs_value.push_back(decides_shape[args[i].node]);
    }
    return true;
  }

  const OpGraph& graph_;
  const Cut& cut_;
  const size_t num_states_;
  std::vector<int> writes_;  // By argument.
  absl::flat_hash_map<Endpoint, Version> handles_;
  absl::flat_hash_map<OpId, OpNode> stand_ins_;
  PureTurn turn_;
};

}  // namespace

std::optional<PureTurn> Purify(const OpGraph& graph, const Cut& cut) {
  return Purifier(graph, cut).Run();
}

}  // namespace kiln
