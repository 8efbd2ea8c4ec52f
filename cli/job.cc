#include "cli/job.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cli/feeds.h"
#include "cli/model.h"
#include "cli/notice.h"
#include "compiler/import/graph_def.h"
#include "compiler/partition/expand.h"
#include "compiler/partition/prune.h"

namespace kiln {
namespace {

// One NAME=VALUE flag.
struct Assignment {
  std::string name;
  std::string value;
  Endpoint tensor;
};

absl::StatusOr<Assignment> ParseAssignment(const OpGraph& graph, absl::string_view flag,
                                           const std::string& text) {
  const std::pair<std::string, std::string> sides = absl::StrSplit(text, absl::MaxSplits('=', 1));
  if (text.find('=') == std::string::npos) {
    return Invalid("%s: expected NAME=VALUE, got \"%s\"", flag, text);
  }
  const absl::StatusOr<Endpoint> tensor = graph.FindEndpoint(sides.first);
  if (!tensor.ok()) return Annotate(tensor.status(), flag);
  return Assignment{sides.first, sides.second, *tensor};
}

absl::Status AddFeed(Job& job, const Assignment& feed, absl::StatusOr<Tensor> value) {
  if (!value.ok()) return Annotate(value.status(), absl::StrCat("the feed of ", feed.name));
  const PartialShape declared = DeclaredShape(job.graph->node(feed.tensor.node));
  if (!declared.Admits(value->dims())) {
    Notice("%s is declared as %s, and is fed %s", feed.name, Print(declared), Print(value->dims()));
  }
  job.spec.feeds.push_back(feed.name);
  job.feeds.push_back(*std::move(value));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> MakeUpShaped(DType dtype, absl::string_view extents) {
  Dims dims;
  for (absl::string_view extent : absl::StrSplit(extents, ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(extent, &dims.emplace_back())) {
      return Invalid("expected a shape such as 1,224,224,3, got \"%s\"", extents);
    }
  }
  return MakeUpFeed({dtype, dims});
}

absl::Status AddGivenFeeds(Job& job, const JobFlags& flags) {
  const OpGraph& graph = *job.graph;
  for (const std::string& text : flags.feeds) {
    KILN_ASSIGN_OR_RETURN(const Assignment feed, ParseAssignment(graph, "--feed", text));
    KILN_RETURN_IF_ERROR(
        AddFeed(job, feed, ReadFeed(feed.name, feed.value, DTypeOf(graph, feed.tensor))));
  }
  for (const std::string& text : flags.shapes) {
    KILN_ASSIGN_OR_RETURN(const Assignment feed, ParseAssignment(graph, "--shape", text));
    KILN_RETURN_IF_ERROR(AddFeed(job, feed, MakeUpShaped(DTypeOf(graph, feed.tensor), feed.value)));
  }
  return absl::OkStatus();
}

absl::Status FetchOutputs(Job& job) {
  std::vector<Endpoint> outputs = FindOutputs(*job.graph);
  for (const std::string& feed : job.spec.feeds)
    std::erase(outputs, *job.graph->FindEndpoint(feed));
  if (outputs.empty()) return Invalid("%s has no outputs: name a tensor with --fetch", job.model);
  for (Endpoint output : outputs) job.spec.fetches.push_back(job.graph->NameOf(output));
  return absl::OkStatus();
}

absl::Status MissingFeedsError(const OpGraph& graph, absl::Span<const OpId> inputs) {
  const auto describe = [&](std::string* out, OpId id) {
    const OpNode& node = graph.node(id);
    absl::StrAppend(out, node.name, " (", Name(DTypeOf(graph, {id})), Print(DeclaredShape(node)),
                    ")");
  };
  return Invalid("expected a --feed for %s", absl::StrJoin(inputs, ", ", describe));
}

absl::Status MakeUpInput(Job& job, OpId input, MissingFeeds missing) {
  const OpNode& node = job.graph->node(input);
  const PartialShape declared = DeclaredShape(node);
  if (!declared.dims && missing == MissingFeeds::kMakeUp) {
    return Invalid("the rank of %s is unknown: give it a --feed or a --shape", node.name);
  }
  TensorType type{DTypeOf(*job.graph, {input}), declared.dims.value_or(Dims())};
  std::ranges::replace(type.dims, -1, 1);
  if (missing == MissingFeeds::kMakeUp) {
    Notice("made up a feed of %s%s for %s", Name(type.dtype), Print(type.dims), node.name);
  }
  return AddFeed(job, {.name = node.name, .tensor = {input}}, MakeUpFeed(type));
}

absl::Status SupplyMissingFeeds(Job& job, MissingFeeds missing) {
  const OpGraph& graph = *job.graph;
  KILN_ASSIGN_OR_RETURN(const Cut cut,
                        FindCut(graph, job.spec.feeds, job.spec.fetches, job.spec.targets));
  // No feed would make up for an unsupported op, so that is the error to give first.
  KILN_ASSIGN_OR_RETURN(const CutGraph expanded, Expand(job.graph, cut));
  KILN_RETURN_IF_ERROR(Prune(*expanded.graph, expanded.cut).status());
  std::vector<OpId> inputs = NeededNodes(graph, cut);
  std::erase_if(inputs, [&](OpId id) { return !IsRequiredInput(graph.node(id)); });
  if (!inputs.empty() && missing == MissingFeeds::kRefuse) return MissingFeedsError(graph, inputs);
  for (OpId input : inputs) KILN_RETURN_IF_ERROR(MakeUpInput(job, input, missing));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Job> LoadJob(const JobFlags& flags, MissingFeeds missing) {
  KILN_ASSIGN_OR_RETURN(OpGraph graph, ImportGraphFile(flags.model));
  if (!flags.signature.empty()) {
    return Invalid("%s is a GraphDef, which has no signatures", flags.model);
  }
  Job job{flags.model,
          std::make_shared<const OpGraph>(std::move(graph)),
          {.fetches = flags.fetches, .targets = flags.targets, .soft_placement = true}};
  for (const std::string& rule : flags.place) {
    KILN_ASSIGN_OR_RETURN(job.spec.place.emplace_back(), ParsePlacementRule(rule));
  }
  KILN_RETURN_IF_ERROR(AddGivenFeeds(job, flags));
  if (flags.fetches.empty() && flags.targets.empty()) KILN_RETURN_IF_ERROR(FetchOutputs(job));
  KILN_RETURN_IF_ERROR(SupplyMissingFeeds(job, missing));
  return job;
}

}  // namespace kiln
