#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "cli/commands.h"
#include "compiler/import/model_file.h"
#include "compiler/partition/prune.h"
#include "server/models/graph_ends.h"
#include "server/models/op_survey.h"

namespace kiln {
namespace {

struct Row {
  std::string name;
  std::string detail;
};

void PrintRows(const std::vector<Row>& rows) {
  int width = 0;
  for (const Row& row : rows) width = std::max(width, static_cast<int>(row.name.size()));
  for (const Row& row : rows) absl::PrintF("  %-*s  %s\n", width, row.name, row.detail);
}

void PrintSection(absl::string_view title, const std::vector<Row>& rows) {
  absl::PrintF("\n%s:%s\n", title, rows.empty() ? " none" : "");
  PrintRows(rows);
}

std::string Describe(DType dtype, const PartialShape& shape, bool optional) {
  return absl::StrCat(dtype == DType::kInvalid ? "?" : Name(dtype), Print(shape),
                      optional ? ", optional" : "");
}

// Empty if nothing is refused.
std::string Verdict(const Refusals& refusals) {
  std::set<std::string> ops;
  for (const auto& [kind, refusal] : refusals) ops.insert(kind.first);
  return ops.empty() ? "" : ", cannot run: it needs " + absl::StrJoin(ops, ", ");
}

void PrintRefusals(const OpGraph& graph, absl::Span<const OpId> nodes) {
  std::vector<Row> unsupported;
  std::vector<Row> invalid;
  for (const auto& [kind, refusal] : SurveyOps(graph, nodes).refusals) {
    const std::string others = absl::StrFormat(" (and %d more)", refusal.count - 1);
    (absl::IsUnimplemented(refusal.first) ? unsupported : invalid)
        .push_back(
            {kind.first, absl::StrCat(refusal.first.message(), refusal.count > 1 ? others : "")});
  }
  PrintSection("Unsupported ops", unsupported);
  if (!invalid.empty()) PrintSection("Invalid nodes", invalid);
}

std::vector<Row> Inputs(const OpGraph& graph) {
  std::vector<Row> rows;
  for (OpId id = 0; id < graph.size(); ++id) {
    const OpNode& node = graph.node(id);
    if (!IsRequiredInput(node) && !IsOptionalInput(node)) continue;
    rows.push_back({graph.NameOf({id}),
                    Describe(DTypeOf(graph, {id}), DeclaredShape(node), IsOptionalInput(node))});
  }
  return rows;
}

std::vector<Row> Outputs(const OpGraph& graph, const std::vector<OpId>& nodes) {
  std::vector<bool> refused;
  for (OpId id : nodes) refused.push_back(!SurveyOps(graph, {id}).refusals.empty());
  const absl::StatusOr<std::vector<Endpoint>> outputs = FindOutputs(graph);
  if (!outputs.ok()) return {{"not listed", std::string(outputs.status().message())}};
  std::vector<Row> rows;
  for (Endpoint output : *outputs) {
    std::string detail = graph.node(output.node).op;
    if (const DType dtype = DTypeOf(graph, output); dtype != DType::kInvalid) {
      detail = absl::StrCat(Name(dtype), " from ", detail);
    }
    std::vector<OpId> blockers = NeededNodes(graph, {.fetches = {output}});
    std::erase_if(blockers, [&](OpId id) { return !refused[id]; });
    rows.push_back({graph.NameOf(output), detail + Verdict(SurveyOps(graph, blockers).refusals)});
  }
  return rows;
}

// These three return the nodes that they have considered.
std::vector<OpId> PrintEnds(const OpGraph& graph) {
  std::vector<OpId> nodes(graph.size());
  std::iota(nodes.begin(), nodes.end(), 0);
  PrintSection("Inputs", Inputs(graph));
  PrintSection("Outputs", Outputs(graph, nodes));
  return nodes;
}

std::string Describe(const SignatureTensor& tensor, bool optional) {
  return Describe(tensor.dtype, tensor.shape, optional) +
         (tensor.meaning.empty() ? "" : ", for " + tensor.meaning);
}

absl::StatusOr<std::vector<OpId>> PrintSignature(const OpGraph& graph, const std::string& name,
                                                 const ModelSignature& signature) {
  Cut cut;
  std::vector<Row> rows;
  for (const auto& [key, input] : signature.inputs) {
    KILN_ASSIGN_OR_RETURN(const Endpoint feed, graph.FindEndpoint(input.name));
    const bool optional = input.default_value.has_value() || IsOptionalInput(graph.node(feed.node));
    cut.feeds.push_back(feed);
    rows.push_back({"input   " + key, Describe(input, optional)});
  }
  for (const auto& [key, output] : signature.outputs) {
    KILN_ASSIGN_OR_RETURN(cut.fetches.emplace_back(), graph.FindEndpoint(output.name));
    rows.push_back({"output  " + key, Describe(output, /*optional=*/false)});
  }
  std::vector<OpId> nodes = NeededNodes(graph, cut);
  absl::PrintF("\nSignature %s%s:\n", name, Verdict(SurveyOps(graph, nodes).refusals));
  PrintRows(rows);
  return nodes;
}

absl::StatusOr<std::vector<OpId>> PrintSetup(const OpGraph& graph, const SetupRun& run) {
  Cut cut;
  for (const auto& [tensor, path] : run.paths) {
    KILN_ASSIGN_OR_RETURN(cut.feeds.emplace_back(), graph.FindEndpoint(tensor));
  }
  KILN_ASSIGN_OR_RETURN(const Endpoint target, graph.FindEndpoint(run.target));
  cut.targets = {target.node};
  std::vector<OpId> nodes = NeededNodes(graph, cut);
  absl::PrintF("  %s: %s%s\n", run.purpose, run.target, Verdict(SurveyOps(graph, nodes).refusals));
  return nodes;
}

}  // namespace

absl::Status InspectCommand(const ModelFlags& flags) {
  KILN_ASSIGN_OR_RETURN(const ModelFile model, OpenModel(flags));
  const OpGraph& graph = *model.graph;
  absl::PrintF("%s: %d nodes\n", flags.model, graph.size());
  std::set<OpId> needed;
  const auto note = [&](const absl::StatusOr<std::vector<OpId>>& nodes) {
    if (nodes.ok()) needed.insert(nodes->begin(), nodes->end());
    return nodes.status();
  };
  if (model.signatures.empty()) KILN_RETURN_IF_ERROR(note(PrintEnds(graph)));
  for (const auto& [name, signature] : model.signatures) {
    if (!flags.signature.empty() && name != flags.signature) continue;
    KILN_RETURN_IF_ERROR(note(PrintSignature(graph, name, signature)));
  }
  if (!model.setup.empty()) absl::PrintF("\nOn loading:\n");
  for (const SetupRun& run : model.setup) KILN_RETURN_IF_ERROR(note(PrintSetup(graph, run)));
  PrintRefusals(graph, std::vector(needed.begin(), needed.end()));
  return absl::OkStatus();
}

}  // namespace kiln
