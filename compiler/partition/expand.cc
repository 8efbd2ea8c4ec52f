#include "compiler/partition/expand.h"

#include <algorithm>
#include <numeric>
#include <string>
#include <utility>

#include "base/status.h"
#include "compiler/ops/registry.h"
#include "compiler/partition/differentiate.h"
#include "compiler/partition/instantiate.h"
#include "compiler/partition/prune.h"

namespace kiln {
namespace {

constexpr int kMaxFrameNesting = 64;
constexpr int kMaxDerivativeOrder = 16;

bool Calls(const OpGraph& graph, const OpNode& node) {
  return node.op == "While" || node.op == "StatelessWhile" || CalleeOf(graph.library().get(), node);
}

bool Branches(const OpGraph& /*graph*/, const OpNode& node) {
  return node.attrs.contains("then_branch") || node.attrs.contains("branches");
}

bool YieldsReference(const OpGraph& /*graph*/, const OpNode& node) {
  const OpInfo* op = FindOp(node.op);
  return op != nullptr && std::ranges::any_of(op->signature.outputs, &ArgSpec::is_ref);
}

bool EntersFrame(const OpGraph& /*graph*/, const OpNode& node) {
  return node.op == "Enter" || node.op == "RefEnter";
}

bool AsksForGradients(const OpGraph& /*graph*/, const OpNode& node) {
  return node.op == "Gradients";
}

bool MayMove(const OpGraph& graph, const OpNode& node) {
  if (node.inputs.size() < 2) return false;
  const std::string& begin = graph.node(node.inputs[1].node).op;
  return (node.op == "Slice" && begin != "Const") || (node.op == "StridedSlice" && begin == "Pack");
}

struct GraphRewrite {
  bool (*wanted)(const OpGraph&, const OpNode&);
  absl::Status (*apply)(GraphEditor&);
  int most_rounds = 1;
};

constexpr GraphRewrite kRewrites[] = {
    {Calls, InlineCalls},
    {Branches, TrimBranches},
    {YieldsReference, ReadReferences},
    {EntersFrame, CloseFrames, kMaxFrameNesting},  // A loop's test may hold loops too.
    {AsksForGradients, Differentiate, kMaxDerivativeOrder},
    {MayMove, MoveSlices},
};

}  // namespace

absl::StatusOr<CutGraph> Expand(std::shared_ptr<const OpGraph> graph, Cut cut) {
  CutGraph current{std::move(graph), std::move(cut)};
  current.sources.resize(current.graph->size());
  std::iota(current.sources.begin(), current.sources.end(), 0);
  std::vector<OpId> needed = NeededNodes(*current.graph, current.cut);
  for (const GraphRewrite& rewrite : kRewrites) {
    const auto wants = [&](OpId id) {
      return rewrite.wanted(*current.graph, current.graph->node(id));
    };
    for (int round = 0; round < rewrite.most_rounds && std::ranges::any_of(needed, wants);
         ++round) {
      GraphEditor editor(current);
      KILN_RETURN_IF_ERROR(rewrite.apply(editor));
      KILN_ASSIGN_OR_RETURN(current, std::move(editor).Finish());
      needed = NeededNodes(*current.graph, current.cut);
    }
  }
  return current;
}

}  // namespace kiln
