#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/ops/registry.h"
#include "compiler/partition/instantiate.h"
#include "compiler/partition/shard.h"

namespace kiln {
namespace {

// A constant, or the name of a variable or a table.
bool IsShared(const OpNode& node) {
  const OpInfo* op = FindOp(node.op);
  const bool is_source =
      node.op == "Const" || (op != nullptr && (op->def->traits & kStateful) != 0);
  return is_source && node.inputs.empty() && node.control_inputs.empty();
}

}  // namespace

absl::StatusOr<CutGraph> Replicate(const CutGraph& graph, int replicas) {
  if (!graph.cut.targets.empty()) return Invalid("a run with replicas cannot have targets");
  GraphEditor editor(graph);
  const int size = editor.size();
  Cut& cut = editor.cut();
  std::vector<std::vector<Endpoint>> parts(cut.fetches.size());
  for (int64_t replica = 0; replica < replicas; ++replica) {
    std::vector<OpId> copies(size);
    for (OpId id = 0; id < size; ++id) {
      OpNode node = editor[id];
      copies[id] = id;
      if (IsShared(node)) continue;
      for (Endpoint& input : node.inputs) input.node = copies[input.node];
      for (OpId& input : node.control_inputs) input = copies[input];
      if (id < cut.feeds.size()) {
        node = {.name = node.name,
                .op = "_Rows",
                .inputs = {{id}},
                .attrs = {
                    {"T", cut.feed_dtypes[id]}, {"index", replica}, {"count", int64_t{replicas}}}};
      }
      node.name = absl::StrCat("replica", replica, "/", node.name);
      node.attrs[kShardDeviceAttr] = replica;
      node.attrs.erase("_cluster");
      copies[id] = editor.Add(std::move(node), id);
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i].push_back({copies[cut.fetches[i].node], cut.fetches[i].port});
    }
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto [fetched, port] = cut.fetches[i];
    KILN_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(editor[fetched], port));
    cut.fetches[i] = {editor.Add({.name = editor[fetched].name + "/_rows",
                                  .op = "_JoinRows",
                                  .inputs = parts[i],
                                  .attrs = {{"T", dtype}, {"N", int64_t{replicas}}}},
                                 fetched)};
  }
  return std::move(editor).Finish();
}

}  // namespace kiln
