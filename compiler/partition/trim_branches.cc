#include <utility>
#include <vector>

#include "base/status.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/expand.h"
#include "compiler/partition/instantiate.h"

namespace kiln {

absl::Status TrimBranches(GraphEditor& graph) {
  for (OpId id = 0; id < graph.size(); ++id) {
    OpNode& node = graph[id];
    if (!IsPrunedByOutput(node) || !node.attrs.contains("Tout")) continue;
    KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(node));
    const std::vector<bool> read = graph.ReadOutputs(id, op.outputs.size());
    std::vector<DType> kept;
    for (int port = 0; port < read.size(); ++port) {
      if (!read[port]) continue;
      graph.Redirect({id, port}, {id, static_cast<int>(kept.size())});
      kept.push_back(op.outputs[port].dtype);
    }
    node.attrs["Tout"] = std::move(kept);
    for (auto& [name, attr] : node.attrs) {
      if (auto* branch = std::get_if<FunctionRef>(&attr)) *branch = WithResults(*branch, read);
      if (auto* branches = std::get_if<std::vector<FunctionRef>>(&attr)) {
        for (FunctionRef& branch : *branches) branch = WithResults(branch, read);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln
