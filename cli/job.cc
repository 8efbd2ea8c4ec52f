#include "cli/job.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cli/feeds.h"
#include "cli/model.h"
#include "cli/notice.h"
#include "compiler/partition/expand.h"
#include "compiler/partition/prune.h"

namespace kiln {
namespace {

constexpr char kDefaultSignature[] = "serving_default";

// A tensor that can be fed.
struct Input {
  std::string name;  // As the user knows it.
  Endpoint tensor;
  SignatureTensor declared;
};

// One NAME=VALUE flag.
struct Assignment : Input {
  std::string value;
};

template <typename Map>
std::string ListKeys(const Map& map) {
  return absl::StrJoin(map, ", ", [](std::string* out, const auto& entry) { *out += entry.first; });
}

absl::StatusOr<Endpoint> FindTensor(const OpGraph& graph, const std::string& name,
                                    const std::map<std::string, SignatureTensor>& keys) {
  if (const auto key = keys.find(name); key != keys.end()) {
    return graph.FindEndpoint(key->second.name);
  }
  absl::StatusOr<Endpoint> tensor = graph.FindEndpoint(name);
  if (tensor.ok() || keys.empty()) return tensor;
  return absl::NotFoundError(
      absl::StrCat(tensor.status().message(), ", and the signature has only ", ListKeys(keys)));
}

absl::StatusOr<Input> FindInput(const Job& job, const std::string& name) {
  const OpGraph& graph = *job.graph;
  const auto& keys = job.signature.inputs;
  KILN_ASSIGN_OR_RETURN(const Endpoint tensor, FindTensor(graph, name, keys));
  if (keys.contains(name)) return Input{name, tensor, keys.at(name)};
  return Input{
      name, tensor, {name, DTypeOf(graph, tensor), DeclaredShape(graph.node(tensor.node))}};
}

absl::StatusOr<Assignment> ParseAssignment(const Job& job, absl::string_view flag,
                                           const std::string& text) {
  const std::pair<std::string, std::string> sides = absl::StrSplit(text, absl::MaxSplits('=', 1));
  if (text.find('=') == std::string::npos) {
    return Invalid("%s: expected NAME=VALUE, got \"%s\"", flag, text);
  }
  const absl::StatusOr<Input> input = FindInput(job, sides.first);
  if (!input.ok()) return Annotate(input.status(), flag);
  return Assignment{*input, sides.second};
}

absl::Status AddFeed(Job& job, const Input& feed, absl::StatusOr<Tensor> value) {
  if (!value.ok()) return Annotate(value.status(), absl::StrCat("the feed of ", feed.name));
  const PartialShape& declared = feed.declared.shape;
  if (!declared.Admits(value->dims())) {
    Notice("%s is declared as %s, and is fed %s", feed.name, Print(declared), Print(value->dims()));
  }
  job.spec.feeds.push_back(feed.declared.name);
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
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> feeds, ExpandFeedFlags(flags.feeds));
  for (const std::string& text : feeds) {
    KILN_ASSIGN_OR_RETURN(const Assignment feed, ParseAssignment(job, "--feed", text));
    KILN_RETURN_IF_ERROR(AddFeed(
        job, feed, ReadFeed(feed.name, feed.value, feed.declared.dtype, feed.declared.shape)));
  }
  for (const std::string& text : flags.shapes) {
    KILN_ASSIGN_OR_RETURN(const Assignment feed, ParseAssignment(job, "--shape", text));
    KILN_RETURN_IF_ERROR(AddFeed(job, feed, MakeUpShaped(feed.declared.dtype, feed.value)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> DefaultFetches(const Job& job) {
  std::vector<std::string> names;
  for (const auto& [key, output] : job.signature.outputs) names.push_back(key);
  if (!names.empty()) return names;
  // The loose ends of any other graph are its optimisers and savers.
  if (!job.file.is_graph_def()) {
    const auto& signatures = job.file.signatures;
    return Invalid("%s: name a tensor with --fetch%s", job.model,
                   signatures.empty() ? "" : ", or a --signature among " + ListKeys(signatures));
  }
  std::vector<Endpoint> outputs = FindOutputs(*job.graph);
  for (const std::string& feed : job.spec.feeds) {
    std::erase(outputs, *job.graph->FindEndpoint(feed));
  }
  if (outputs.empty()) return Invalid("%s has no outputs: name a tensor with --fetch", job.model);
  for (Endpoint output : outputs) names.push_back(job.graph->NameOf(output));
  return names;
}

absl::Status AddFetches(Job& job, const JobFlags& flags) {
  const bool named = !flags.fetches.empty() || !flags.targets.empty();
  KILN_ASSIGN_OR_RETURN(job.fetch_names, named ? flags.fetches : DefaultFetches(job));
  const auto& keys = job.signature.outputs;
  for (const std::string& name : job.fetch_names) {
    KILN_RETURN_IF_ERROR(FindTensor(*job.graph, name, keys).status());
    job.spec.fetches.push_back(keys.contains(name) ? keys.at(name).name : name);
  }
  return absl::OkStatus();
}

// The signature's inputs and the placeholders that the job needs and has no feed for. The former
// may be any tensor, such as an input pipeline's, and what computes them is then not needed.
absl::StatusOr<std::vector<Input>> FindMissingInputs(const Job& job) {
  const OpGraph& graph = *job.graph;
  KILN_ASSIGN_OR_RETURN(Cut cut,
                        FindCut(graph, job.spec.feeds, job.spec.fetches, job.spec.targets));
  std::vector<Input> missing;
  for (const auto& [key, declared] : job.signature.inputs) {
    KILN_ASSIGN_OR_RETURN(Input input, FindInput(job, key));
    const Endpoint tensor = input.tensor;
    if (std::ranges::count(cut.feeds, tensor) + std::ranges::count(cut.fetches, tensor) > 0 ||
        (IsOptionalInput(graph.node(tensor.node)) && !declared.default_value.has_value())) {
      continue;
    }
    cut.feeds.push_back(tensor);
    cut.feed_dtypes.push_back(declared.dtype);
    missing.push_back(std::move(input));
  }
  // No feed would make up for an unsupported op, so that is the error to give first.
  KILN_ASSIGN_OR_RETURN(const CutGraph expanded, Expand(job.graph, cut));
  KILN_RETURN_IF_ERROR(Prune(*expanded.graph, expanded.cut).status());

  std::set<Endpoint> read;
  std::set<OpId> awaited;
  for (OpId id : NeededNodes(graph, cut)) {
    const OpNode& node = graph.node(id);
    read.insert(node.inputs.begin(), node.inputs.end());
    awaited.insert(node.control_inputs.begin(), node.control_inputs.end());
    if (!IsRequiredInput(node)) continue;
    missing.push_back({node.name, {id}, {node.name, DTypeOf(graph, {id}), DeclaredShape(node)}});
    read.insert({id});
  }
  std::erase_if(missing, [&](const Input& input) {
    return !read.contains(input.tensor) && !awaited.contains(input.tensor.node);
  });
  return missing;
}

absl::Status MakeUpInput(Job& job, const Input& input, MissingFeeds missing) {
  const std::optional<Dims>& dims = input.declared.shape.dims;
  if (!dims && missing == MissingFeeds::kMakeUp) {
    return Invalid("the rank of %s is unknown: give it a --feed or a --shape", input.name);
  }
  TensorType type{input.declared.dtype, dims.value_or(Dims())};
  std::ranges::replace(type.dims, -1, 1);
  if (missing == MissingFeeds::kMakeUp) {
    Notice("made up a feed of %s%s for %s", Name(type.dtype), Print(type.dims), input.name);
  }
  return AddFeed(job, input, MakeUpFeed(type));
}

absl::Status SupplyMissingFeeds(Job& job, MissingFeeds missing) {
  KILN_ASSIGN_OR_RETURN(const std::vector<Input> inputs, FindMissingInputs(job));
  std::vector<std::string> refused;
  for (const Input& input : inputs) {
    const SignatureTensor& declared = input.declared;
    if (declared.default_value.has_value()) {
      KILN_RETURN_IF_ERROR(AddFeed(job, input, declared.default_value));
    } else if (missing != MissingFeeds::kRefuse) {
      KILN_RETURN_IF_ERROR(MakeUpInput(job, input, missing));
    } else {
      refused.push_back(
          absl::StrCat(input.name, " (", Name(declared.dtype), Print(declared.shape), ")"));
    }
  }
  if (refused.empty()) return absl::OkStatus();
  return Invalid("expected a --feed for %s", absl::StrJoin(refused, ", "));
}

ModelSignature ChooseSignature(const ModelFile& file, const std::string& name) {
  if (file.signatures.size() == 1) return file.signatures.begin()->second;
  const auto chosen = file.signatures.find(name.empty() ? kDefaultSignature : name);
  return chosen != file.signatures.end() ? chosen->second : ModelSignature();
}

}  // namespace

absl::StatusOr<ModelFile> OpenModel(const ModelFlags& flags) {
  KILN_ASSIGN_OR_RETURN(ModelFile file,
                        ImportModel(flags.model, {flags.tags.begin(), flags.tags.end()}));
  if (flags.signature.empty() || file.signatures.contains(flags.signature)) return file;
  if (file.signatures.empty()) return Invalid("%s has no signatures", flags.model);
  return absl::NotFoundError(absl::StrFormat("%s has no signature \"%s\", only %s", flags.model,
                                             flags.signature, ListKeys(file.signatures)));
}

absl::StatusOr<Job> LoadJob(const JobFlags& flags, MissingFeeds missing) {
  Job job{.model = flags.model, .spec = {.targets = flags.targets, .soft_placement = true}};
  KILN_ASSIGN_OR_RETURN(job.file, OpenModel(flags));
  job.graph = job.file.graph;
  job.signature = ChooseSignature(job.file, flags.signature);
  for (const std::string& rule : flags.place) {
    KILN_ASSIGN_OR_RETURN(job.spec.place.emplace_back(), ParsePlacementRule(rule));
  }
  KILN_RETURN_IF_ERROR(AddGivenFeeds(job, flags));
  KILN_RETURN_IF_ERROR(AddFetches(job, flags));
  KILN_RETURN_IF_ERROR(SupplyMissingFeeds(job, missing));
  return job;
}

}  // namespace kiln
