// In a TF1 graph a loop is a frame of ordinary nodes:
//
//     Enter ─▶ Merge ─▶ head ─▶ LoopCond
//                ▲  └───────────▶ Switch ─▶ Exit
//                │                  │ true
//          NextIteration ◀─ body ◀──┘
//
// The body is whatever lies behind the loop's Switches, and the head is the rest. With its Enters
// and Merges made Identities, the head is the first test, right where it is. The turn gets the body
// and a second copy of the head. The loop's state is every value that passes from head to body, so
// nothing in the head ever runs twice for one test.
//
// Frames inside the body go with it, and are closed when the turn is expanded.
#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "compiler/graph/assemble.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/expand.h"
#include "compiler/partition/instantiate.h"
#include "compiler/partition/loop_builder.h"

namespace kiln {
namespace {

bool Is(const OpNode& node, absl::string_view op) {
  return absl::StripPrefix(node.op, "Ref") == op;
}

std::vector<OpId> SourcesOf(const OpNode& node) {
  std::vector<OpId> sources = node.control_inputs;
  for (Endpoint input : node.inputs) sources.push_back(input.node);
  return sources;
}

// Where a node's outputs are.
struct Whereabouts {
  std::string frame;  // The outermost one.
  std::string inner;  // The one just inside that, from depth 2 on.
  int depth = 0;
};

enum class Part : uint8_t { kEnter, kMerge, kHead, kSwitch, kBody, kNext, kExit };

class FrameCloser {
 public:
  FrameCloser(GraphEditor& graph, const std::vector<Whereabouts>& where, std::vector<OpId> members)
      : graph_(graph), where_(where), members_(std::move(members)), loop_(graph) {}

  absl::Status Run(const std::string& name) && {
    const bool repeats =
        std::ranges::any_of(members_, [&](OpId id) { return IsOwn(id, "NextIteration"); });
    for (OpId id : members_) {
      if (repeats && IsOwn(id, "LoopCond")) cond_ = id;
    }
    for (size_t known = -1; std::exchange(known, inner_in_body_.size()) != inner_in_body_.size();) {
      for (OpId id : members_) {
        parts_[id] = Classify(id);
        if (parts_[id] == Part::kBody && where_[id].depth > 1)
          inner_in_body_.insert(where_[id].inner);
      }
    }
    if (repeats && cond_ < 0) return Unsupported(members_[0], "a loop without a LoopCond");
    for (OpId id : members_) {
      if (parts_[id] == Part::kEnter)
        KILN_RETURN_IF_ERROR(MakeIdentity(graph_[id], graph_[id].inputs[0]));
    }
    if (repeats) return Rotate(name);
    for (OpId id : members_) {
      if (parts_[id] == Part::kExit)
        KILN_RETURN_IF_ERROR(MakeIdentity(graph_[id], graph_[id].inputs[0]));
    }
    return absl::OkStatus();
  }

 private:
  // Whether the node is an `op` of this frame, and not of one inside it.
  bool IsOwn(OpId id, absl::string_view op) const {
    return Is(graph_[id], op) && where_[id].depth == (op == "Exit" ? 0 : 1);
  }

  absl::Status Unsupported(OpId id, absl::string_view what) const {
    return Blame(graph_[id],
                 absl::UnimplementedError(absl::StrFormat("%s is not supported", what)));
  }

  Part Classify(OpId id) const {
    const OpNode& node = graph_[id];
    if (IsOwn(id, "Enter")) return Part::kEnter;
    if (IsOwn(id, "Exit")) return Part::kExit;
    if (IsOwn(id, "NextIteration")) return Part::kNext;
    const auto closes = [&](Endpoint input) { return ClosesLoop(graph_[input.node]); };
    if (IsOwn(id, "Merge") && node.inputs.size() == 2 &&
        std::ranges::count_if(node.inputs, closes) == 1) {
      return Part::kMerge;
    }
    if (IsOwn(id, "Switch") && node.inputs[1].node == cond_) return Part::kSwitch;
    if (where_[id].depth > 1 && inner_in_body_.contains(where_[id].inner)) return Part::kBody;
    const auto in_body = [&](OpId source) {
      return IsIn(source, Part::kSwitch) || IsIn(source, Part::kBody);
    };
    return std::ranges::any_of(SourcesOf(node), in_body) ? Part::kBody : Part::kHead;
  }

  bool IsIn(OpId id, Part part) const {
    const auto it = parts_.find(id);
    return it != parts_.end() && it->second == part;
  }
  bool IsTested(OpId id) const { return IsIn(id, Part::kHead) || IsIn(id, Part::kMerge); }

  // The input of a Merge that comes from, or not from, its NextIteration.
  Endpoint MergeInput(const OpNode& merge, bool later) const {
    return merge.inputs[IsIn(merge.inputs[0].node, Part::kNext) == later ? 0 : 1];
  }

  static absl::Status MakeIdentity(OpNode& node, Endpoint input) {
    KILN_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(node, 0));
    node.op = "Identity";
    node.inputs = {input};
    node.attrs = {{"T", dtype}};
    return absl::OkStatus();
  }

  // The number of the state that carries `value` out of the head.
  absl::StatusOr<int> StateFor(Endpoint value) {
    const auto [it, is_new] = state_numbers_.try_emplace(value, carried_.size());
    if (is_new) {
      KILN_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(graph_[value.node], value.port));
      carried_.push_back(value);
      states_.push_back(loop_.AddState(value, dtype));
    }
    return it->second;
  }

  // What the turn's copy of the head, or else of the body, reads for `value`.
  absl::StatusOr<Endpoint> InTurn(Endpoint value, bool in_head) {
    if (IsIn(value.node, Part::kSwitch)) {
      if (value.port > 1) return NoSuchOutput(graph_[value.node], value.port, 2);
      if (value.port == 0)
        return Unsupported(value.node, "anything but an Exit after a loop's end");
      value = graph_[value.node].inputs[0];
    }
    if (IsTested(value.node) && !in_head) {
      KILN_ASSIGN_OR_RETURN(const int state, StateFor(value));
      return states_[state];
    }
    if (const auto copy = copies_.find(value.node); copy != copies_.end()) {
      return Endpoint{copy->second, value.port};
    }
    KILN_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(graph_[value.node], value.port));
    return loop_.Invariant(value, dtype);
  }

  absl::Status Copy(OpId id) {
    OpNode node = graph_[id];
    const bool in_head = IsTested(id);
    if (IsIn(id, Part::kMerge))
      KILN_RETURN_IF_ERROR(MakeIdentity(node, MergeInput(node, /*later=*/true)));
    if (IsIn(id, Part::kNext) || id == cond_)
      KILN_RETURN_IF_ERROR(MakeIdentity(node, node.inputs[0]));
    for (Endpoint& input : node.inputs) {
      KILN_ASSIGN_OR_RETURN(input, InTurn(input, in_head));
    }
    for (OpId source : std::exchange(node.control_inputs, {})) {
      // A constant hangs on a pivot only to be in the frame.
      const OpNode& pivot = graph_[source];
      const bool is_pivot =
          IsIn(source, Part::kMerge) || (pivot.op == "Identity" && pivot.control_inputs.empty() &&
                                         IsIn(pivot.inputs[0].node, Part::kSwitch));
      if (node.op == "Const" && is_pivot) continue;
      if (IsTested(source) && !in_head) waits_.insert(source);
      if (!copies_.contains(source) && !parts_.contains(source)) waits_.insert(source);
      if (copies_.contains(source) && IsTested(source) == in_head)
        node.control_inputs.push_back(copies_[source]);
    }
    loop_[copies_[id]] = std::move(node);
    return absl::OkStatus();
  }

  absl::Status Rotate(const std::string& name) {
    std::vector<OpId> targets;
    for (OpId id : members_) {
      const Part part = parts_[id];
      if (part == Part::kEnter) waits_.insert(id);
      if (part == Part::kSwitch)
        waits_.insert(graph_[id].control_inputs.begin(), graph_[id].control_inputs.end());
      if (part != Part::kEnter && part != Part::kSwitch && part != Part::kExit)
        copies_[id] = loop_.Add({});
      if (part == Part::kNext) targets.push_back(copies_[id]);
    }
    std::vector<std::pair<OpId, int>> exits;  // With their states.
    for (OpId id : members_) {
      if (copies_.contains(id)) KILN_RETURN_IF_ERROR(Copy(id));
      if (parts_[id] != Part::kExit) continue;
      const Endpoint last = graph_[id].inputs[0];
      if (!IsIn(last.node, Part::kSwitch) || last.port != 0) {
        return Unsupported(id, "an Exit that does not follow its loop's Switch");
      }
      KILN_ASSIGN_OR_RETURN(const int state, StateFor(graph_[last.node].inputs[0]));
      exits.emplace_back(id, state);
    }
    std::vector<Endpoint> next;
    for (Endpoint value : carried_) {
      KILN_ASSIGN_OR_RETURN(next.emplace_back(), InTurn(value, /*in_head=*/true));
    }
    for (OpId id : waits_) {
      if (IsTested(id)) targets.push_back(copies_[id]);
    }

    KILN_ASSIGN_OR_RETURN(OpNode loop,
                          std::move(loop_).Finish(name, {cond_}, {copies_[cond_]}, next, targets));
    loop.control_inputs.assign(waits_.begin(), waits_.end());
    const OpId loop_id = graph_.Add(std::move(loop), cond_);
    for (const auto& [id, state] : exits) {
      KILN_RETURN_IF_ERROR(MakeIdentity(graph_[id], {loop_id, state}));
      graph_[id].control_inputs.clear();
    }
    for (OpId id : members_) {
      OpNode& node = graph_[id];
      if (IsIn(id, Part::kMerge))
        KILN_RETURN_IF_ERROR(MakeIdentity(node, MergeInput(node, /*later=*/false)));
    }
    return MakeIdentity(graph_[cond_], graph_[cond_].inputs[0]);
  }

  GraphEditor& graph_;
  const std::vector<Whereabouts>& where_;
  const std::vector<OpId> members_;
  OpId cond_ = -1;
  absl::flat_hash_map<OpId, Part> parts_;
  std::set<std::string> inner_in_body_;  // An inner frame is all in the body if any of it is.

  LoopBuilder loop_;
  absl::flat_hash_map<OpId, OpId> copies_;
  std::set<OpId> waits_;  // What must have run before the first turn.
  absl::flat_hash_map<Endpoint, int> state_numbers_;
  std::vector<Endpoint> carried_;
  std::vector<Endpoint> states_;
};

}  // namespace

absl::Status CloseFrames(GraphEditor& graph) {
  std::vector<Whereabouts> where(graph.size());
  std::map<std::string, std::vector<OpId>> frames;
  for (auto id = static_cast<OpId>(graph.cut().feeds.size()); id < where.size(); ++id) {
    const OpNode& node = graph[id];
    KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(node));
    Whereabouts& here = where[id];
    for (OpId source : SourcesOf(node)) {
      const Whereabouts& there = where[source];
      if (here.depth > 0 && there.depth > 0 && here.frame != there.frame) {
        return Blame(node, Invalid("its inputs come from different loops"));
      }
      if (there.depth > here.depth) here = there;
    }
    if (Is(node, "Enter") && ++here.depth <= 2) {
      (here.depth == 1 ? here.frame : here.inner) =
          std::get<std::string>(op.attrs.at("frame_name"));
    }
    if (here.depth > 0) frames[here.frame].push_back(id);
    if (here.depth > 0 && Is(node, "Exit")) --here.depth;
  }

  const OpNode demands{.inputs = graph.cut().fetches, .control_inputs = graph.cut().targets};
  for (OpId id : SourcesOf(demands)) {
    if (where[id].depth > 0)
      return Blame(graph[id], Invalid("it is inside a loop, so it cannot be fetched or run"));
  }
  for (auto& [name, members] : frames) {
    KILN_RETURN_IF_ERROR(FrameCloser(graph, where, std::move(members)).Run(name));
  }
  return absl::OkStatus();
}

}  // namespace kiln
