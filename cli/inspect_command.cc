#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/model.h"
#include "compiler/import/graph_def.h"
#include "compiler/ops/bound_op.h"

namespace kiln {
namespace {

constexpr OpId kNone = -1;

struct Row {
  std::string name;
  std::string detail;
};

void PrintSection(absl::string_view title, const std::vector<Row>& rows) {
  absl::PrintF("\n%s:%s\n", title, rows.empty() ? " none" : "");
  int width = 0;
  for (const Row& row : rows) width = std::max(width, static_cast<int>(row.name.size()));
  for (const Row& row : rows) absl::PrintF("  %-*s  %s\n", width, row.name, row.detail);
}

std::string NameOrUnknown(DType dtype) { return dtype == DType::kInvalid ? "?" : Name(dtype); }

std::vector<Row> Inputs(const OpGraph& graph) {
  std::vector<Row> rows;
  for (OpId id = 0; id < graph.size(); ++id) {
    const OpNode& node = graph.node(id);
    if (!IsRequiredInput(node) && !IsOptionalInput(node)) continue;
    rows.push_back({graph.NameOf({id}),
                    absl::StrCat(NameOrUnknown(DTypeOf(graph, {id})), Print(DeclaredShape(node)),
                                 IsOptionalInput(node) ? ", optional" : "")});
  }
  return rows;
}

// For each node, one that cannot run among those it depends on and itself, or kNone.
std::vector<OpId> FindBlockers(const OpGraph& graph, const std::vector<absl::Status>& bindings) {
  std::vector<OpId> blockers(graph.size(), kNone);
  for (OpId id = 0; id < graph.size(); ++id) {
    OpId& blocker = blockers[id];
    for (Endpoint input : graph.node(id).inputs) blocker = std::max(blocker, blockers[input.node]);
    for (OpId input : graph.node(id).control_inputs) blocker = std::max(blocker, blockers[input]);
    if (!bindings[id].ok()) blocker = id;
  }
  return blockers;
}

std::vector<Row> Outputs(const OpGraph& graph, const std::vector<absl::Status>& bindings) {
  const std::vector<OpId> blockers = FindBlockers(graph, bindings);
  std::vector<Row> rows;
  for (Endpoint output : FindOutputs(graph)) {
    std::string detail = graph.node(output.node).op;
    if (bindings[output.node].ok()) detail = Name(DTypeOf(graph, output)) + " from " + detail;
    if (const OpId blocker = blockers[output.node]; blocker != kNone) {
      absl::StrAppend(&detail, ", cannot run: it needs ", graph.node(blocker).op);
    }
    rows.push_back({graph.NameOf(output), detail});
  }
  return rows;
}

// A row for each op that has nodes which are unsupported, or else invalid.
std::vector<Row> Refused(const OpGraph& graph, const std::vector<absl::Status>& bindings,
                         bool unsupported) {
  std::map<std::string, std::vector<OpId>> by_op;
  for (OpId id = 0; id < graph.size(); ++id) {
    if (!bindings[id].ok() && absl::IsUnimplemented(bindings[id]) == unsupported) {
      by_op[graph.node(id).op].push_back(id);
    }
  }
  std::vector<Row> rows;
  for (const auto& [op, nodes] : by_op) {
    const std::string others = absl::StrFormat(" (and %d more)", nodes.size() - 1);
    rows.push_back(
        {op, absl::StrCat(bindings[nodes[0]].message(), nodes.size() > 1 ? others : "")});
  }
  return rows;
}

}  // namespace

absl::Status InspectCommand(const std::string& model) {
  KILN_ASSIGN_OR_RETURN(const OpGraph graph, ImportGraphFile(model));
  std::vector<absl::Status> bindings;
  for (OpId id = 0; id < graph.size(); ++id) bindings.push_back(Bind(graph.node(id)).status());

  absl::PrintF("%s: %d nodes\n", model, graph.size());
  PrintSection("Inputs", Inputs(graph));
  PrintSection("Outputs", Outputs(graph, bindings));
  PrintSection("Unsupported ops", Refused(graph, bindings, /*unsupported=*/true));
  const std::vector<Row> invalid = Refused(graph, bindings, /*unsupported=*/false);
  if (!invalid.empty()) PrintSection("Invalid nodes", invalid);
  return absl::OkStatus();
}

}  // namespace kiln
