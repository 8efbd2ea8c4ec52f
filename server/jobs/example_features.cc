#include "server/jobs/example_features.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/expand.h"
#include "compiler/partition/prune.h"

namespace kiln {
namespace {

template <typename T>
const T* FindAttr(const AttrMap& attrs, const std::string& name) {
  const auto attr = attrs.find(name);
  return attr == attrs.end() ? nullptr : std::get_if<T>(&attr->second);
}

// Looks through the ops that leave elements as they are.
Endpoint SourceOf(const OpGraph& graph, const Cut& cut, Endpoint tensor) {
  while (std::ranges::count(cut.feeds, tensor) == 0) {
    const OpNode& node = graph.node(tensor.node);
    const bool passes = node.op == "Identity" || node.op == "IdentityN" || node.op == "Reshape" ||
                        node.op == "ExpandDims" || node.op == "Squeeze" || node.op == "EnsureShape";
    if (!passes || tensor.port >= node.inputs.size()) break;
    tensor = node.inputs[tensor.port];
  }
  return tensor;
}

// One node that parses Examples.
struct Parser {
  // The values of an argument's tensors. One that is computed is null.
  std::vector<const Tensor*> Constants(const std::string& argument) const {
    std::vector<const Tensor*> values;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if (op.inputs[i].arg->name != argument) continue;
      const OpNode& source = graph.node(SourceOf(graph, cut, node.inputs[i]).node);
      values.push_back(source.op == "Const" ? FindAttr<Tensor>(source.attrs, "value") : nullptr);
    }
    return values;
  }

  std::vector<std::string> Keys(const std::string& argument) const {
    if (const auto* keys = FindAttr<std::vector<std::string>>(op.attrs, argument)) return *keys;
    std::vector<std::string> keys;
    for (const Tensor* value : Constants(argument)) {
      if (value == nullptr || value->dtype() != DType::kString) return {};
      for (int64_t i = 0; i < value->size(); ++i) keys.emplace_back(value->StringAt(i));
    }
    return keys;
  }

  // Of one layout: "sparse", "dense" or "ragged". None if their keys are computed.
  std::vector<Field> Features(const std::string& layout) const {
    std::vector<Field> features;
    for (const Port& port : op.outputs) {
      if (port.arg->name != layout + "_values") continue;
      features.push_back({.dtype = port.dtype, .shape = {Dims{-1}}, .optional = true});
    }
    const std::vector<std::string> keys = Keys(layout + "_keys");
    if (keys.size() != features.size()) return {};
    for (size_t i = 0; i < keys.size(); ++i) features[i].name = keys[i];

    const auto* shapes = FindAttr<std::vector<PartialShape>>(op.attrs, "dense_shapes");
    if (layout != "dense" || shapes == nullptr || shapes->size() != keys.size()) return features;
    const std::vector<const Tensor*> defaults = Constants("dense_defaults");
    for (size_t i = 0; i < keys.size(); ++i) {
      features[i].shape = {(*shapes)[i].dims};
      features[i].optional = defaults[i] == nullptr || defaults[i]->size() > 0;
    }
    return features;
  }

  void AddFeaturesTo(Field& field) const {
    for (const char* layout : {"dense", "sparse", "ragged"}) {
      for (Field& feature : Features(layout)) {
        if (std::ranges::count(field.features, feature.name, &Field::name) > 0) continue;
        field.features.push_back(std::move(feature));
      }
    }
  }

  const OpGraph& graph;
  const Cut& cut;
  const OpNode& node;
  const BoundOp& op;
};

}  // namespace

absl::Status FindExampleFeatures(std::shared_ptr<const OpGraph> graph, const ProgramSpec& spec,
                                 absl::Span<Field> fields) {
  if (std::ranges::count(fields, DType::kString, &Field::dtype) == 0) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(Cut outer, FindCut(*graph, spec.feeds, spec.fetches, spec.targets));
  KILN_ASSIGN_OR_RETURN(const CutGraph inlined, Expand(std::move(graph), std::move(outer)));
  const Cut& cut = inlined.cut;
  for (OpId id : NeededNodes(*inlined.graph, cut)) {
    const OpNode& node = inlined.graph->node(id);
    if (!node.op.starts_with("Parse") || node.op.find("Example") == std::string::npos) continue;
    KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(node));
    const auto feed = std::ranges::find(cut.feeds, SourceOf(*inlined.graph, cut, node.inputs[0]));
    if (feed == cut.feeds.end()) continue;
    Field& field = fields[feed - cut.feeds.begin()];
    field.is_example = true;
    Parser{*inlined.graph, cut, node, op}.AddFeaturesTo(field);
  }
  return absl::OkStatus();
}

}  // namespace kiln
