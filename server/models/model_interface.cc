#include "server/models/model_interface.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "compiler/partition/expand.h"
#include "compiler/partition/prune.h"
#include "server/models/graph_ends.h"

namespace kiln {
namespace {

constexpr char kDefaultSignature[] = "serving_default";

template <typename Map>
std::string ListKeys(const Map& map) {
  return absl::StrJoin(map, ", ", [](std::string* out, const auto& entry) { *out += entry.first; });
}

ModelTensor GraphTensor(const OpGraph& graph, const std::string& name, Endpoint tensor) {
  return {name, tensor, {name, DTypeOf(graph, tensor), DeclaredShape(graph.node(tensor.node))}};
}

}  // namespace

absl::StatusOr<ModelInterface> ModelInterface::Choose(const ModelFile& file,
                                                      const std::string& path,
                                                      const std::string& signature) {
  const auto& all = file.signatures;
  if (!signature.empty() && !all.contains(signature)) {
    if (all.empty()) return Invalid("%s has no signatures", path);
    return absl::NotFoundError(
        absl::StrFormat("%s has no signature \"%s\", only %s", path, signature, ListKeys(all)));
  }
  ModelInterface model;
  model.path_ = path;
  model.graph_ = file.graph;
  model.is_graph_def_ = file.is_graph_def();
  model.offered_ = ListKeys(all);
  const auto chosen =
      all.size() == 1 ? all.begin() : all.find(signature.empty() ? kDefaultSignature : signature);
  if (chosen != all.end()) model.signature_ = chosen->second;
  return model;
}

absl::StatusOr<ModelTensor> ModelInterface::Find(const std::string& name, const Keys& keys) const {
  if (const auto key = keys.find(name); key != keys.end()) {
    KILN_ASSIGN_OR_RETURN(const Endpoint tensor, graph_->FindEndpoint(key->second.name));
    return ModelTensor{name, tensor, key->second};
  }
  const absl::StatusOr<Endpoint> tensor = graph_->FindEndpoint(name);
  if (tensor.ok()) return GraphTensor(*graph_, name, *tensor);
  if (keys.empty()) return tensor.status();
  return absl::NotFoundError(
      absl::StrCat(tensor.status().message(), ", and the signature has only ", ListKeys(keys)));
}

absl::StatusOr<ModelTensor> ModelInterface::Input(const std::string& name) const {
  return Find(name, signature_.inputs);
}

absl::StatusOr<ModelTensor> ModelInterface::Output(const std::string& name) const {
  return Find(name, signature_.outputs);
}

absl::StatusOr<std::vector<std::string>> ModelInterface::DefaultOutputs(
    absl::Span<const std::string> feeds) const {
  std::vector<std::string> names;
  for (const auto& [key, output] : signature_.outputs) names.push_back(key);
  if (!names.empty()) return names;
  // The loose ends of any other graph are its optimisers and savers.
  if (!is_graph_def_) {
    return Invalid("%s: name a tensor with --fetch%s", path_,
                   offered_.empty() ? "" : ", or a --signature among " + offered_);
  }
  KILN_ASSIGN_OR_RETURN(std::vector<Endpoint> outputs, FindOutputs(*graph_));
  for (const std::string& feed : feeds) {
    KILN_ASSIGN_OR_RETURN(const Endpoint fed, graph_->FindEndpoint(feed));
    std::erase(outputs, fed);
  }
  if (outputs.empty()) return Invalid("%s has no outputs: name a tensor with --fetch", path_);
  for (Endpoint output : outputs) names.push_back(graph_->NameOf(output));
  return names;
}

absl::StatusOr<std::vector<ModelTensor>> ModelInterface::MissingInputs(
    const ProgramSpec& spec) const {
  const OpGraph& graph = *graph_;
  KILN_ASSIGN_OR_RETURN(Cut cut, FindCut(graph, spec.feeds, spec.fetches, spec.targets));
  std::vector<ModelTensor> missing;
  for (const auto& [key, declared] : signature_.inputs) {
    KILN_ASSIGN_OR_RETURN(ModelTensor input, Input(key));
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
  KILN_ASSIGN_OR_RETURN(const CutGraph expanded, Expand(graph_, cut));
  KILN_RETURN_IF_ERROR(Prune(*expanded.graph, expanded.cut).status());

  std::set<Endpoint> read;
  std::set<OpId> awaited;
  for (OpId id : NeededNodes(graph, cut)) {
    const OpNode& node = graph.node(id);
    read.insert(node.inputs.begin(), node.inputs.end());
    awaited.insert(node.control_inputs.begin(), node.control_inputs.end());
    if (!IsRequiredInput(node)) continue;
    missing.push_back(GraphTensor(graph, node.name, {id}));
    read.insert({id});
  }
  std::erase_if(missing, [&](const ModelTensor& input) {
    return !read.contains(input.tensor) && !awaited.contains(input.tensor.node);
  });
  return missing;
}

absl::StatusOr<std::vector<ModelTensor>> ModelInterface::OptionalInputs(
    const ProgramSpec& spec) const {
  KILN_ASSIGN_OR_RETURN(const Cut cut, FindCut(*graph_, spec.feeds, spec.fetches, spec.targets));
  std::vector<ModelTensor> optional;
  for (OpId id : NeededNodes(*graph_, cut)) {
    const OpNode& node = graph_->node(id);
    if (!IsOptionalInput(node) || std::ranges::count(cut.fetches, Endpoint{id}) > 0) continue;
    if (signature_.inputs.empty()) optional.push_back(GraphTensor(*graph_, node.name, {id}));
    for (const auto& [key, declared] : signature_.inputs) {
      if (SplitPort(declared.name).first == node.name) optional.push_back({key, {id}, declared});
    }
  }
  return optional;
}

}  // namespace kiln
