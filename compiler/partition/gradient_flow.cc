#include "compiler/partition/gradient_flow.h"

#include <algorithm>
#include <iterator>
#include <ranges>

#include "base/status.h"

namespace kiln {
namespace {

// Complex numbers and variants have no gradients here, but a path through one must be noticed.
bool CanVary(DType dtype) { return IsFloat(dtype) || IsComplex(dtype) || IsHandle(dtype); }

}  // namespace

bool IsSwitch(const OpNode& node) {
  return (node.op == "Switch" || node.op == "RefSwitch" || node.op == "_SwitchN") &&
         node.inputs.size() == 2;
}

bool IsMerge(const OpNode& node) { return node.op == "Merge" || node.op == "RefMerge"; }

void GradientFlow::AddSource(Endpoint x, DType gradient_dtype) {
  if (!CanVary(gradient_dtype)) return;
  dtypes_.try_emplace(x, gradient_dtype);
  begin_ = std::min(begin_, x.node);
}

bool GradientFlow::Links(OpId id, const BoundOp& op, int i, int port) const {
  const OpNode& node = graph_[id];
  const ArgSpec& arg = *op.inputs[i].arg;
  if (!Varies(node.inputs[i]) || !CanVary(op.outputs[port].dtype)) return false;
  if (node.op == "_CustomGradient") return arg.name == "args";
  if (node.op == "IdentityN") return i == port;
  return node.op != "StopGradient" && arg.use != InputUse::kShape;
}

absl::Status GradientFlow::Spread() {
  nodes_.clear();
  for (OpId id = begin_; id < end_; ++id) {
    const OpNode& node = graph_[id];
    if (std::ranges::none_of(node.inputs, [&](Endpoint input) { return Varies(input); })) continue;
    KILN_ASSIGN_OR_RETURN(BoundOp op, Bind(node));
    for (int port = 0; port < op.outputs.size(); ++port) {
      for (int i = 0; i < op.inputs.size(); ++i) {
        if (!Links(id, op, i, port)) continue;
        const DType dtype = op.outputs[port].dtype;
        dtypes_.try_emplace(
            {id, port}, dtype == DType::kResource ? DType{GradientDType(node.inputs[i])} : dtype);
        break;
      }
    }
    nodes_.emplace_back(id, std::move(op));
  }
  return absl::OkStatus();
}

void GradientFlow::Trace(absl::flat_hash_set<Endpoint>& values) const {
  for (const auto& [id, op] : std::views::reverse(nodes_)) {
    for (int port = 0; port < op.outputs.size(); ++port) {
      if (!values.contains({id, port})) continue;
      for (int i = 0; i < op.inputs.size(); ++i) {
        if (Links(id, op, i, port)) values.insert(graph_[id].inputs[i]);
      }
    }
  }
}

Branches::Branches(GraphEditor& graph) : graph_(graph) {
  for (OpId id = 0; id < graph.size(); ++id) {
    const OpNode& node = graph[id];
    Choices all;
    const auto combine = [&](const Choices& more, auto algorithm) {
      Choices both;
      algorithm(all, more, std::back_inserter(both));
      all = std::move(both);
    };
    if (IsMerge(node) && !node.inputs.empty()) {
      all = Of(node.inputs[0]);
      for (Endpoint input : node.inputs) combine(Of(input), std::ranges::set_intersection);
    } else if (node.op != "ControlTrigger") {
      for (Endpoint input : node.inputs) combine(Of(input), std::ranges::set_union);
      for (OpId input : node.control_inputs) combine(Of(input), std::ranges::set_union);
    }
    nodes_.push_back(std::move(all));
  }
}

Branches::Choices Branches::Of(Endpoint value) const {
  Choices choices = Of(value.node);
  if (!IsSwitch(graph_[value.node])) return choices;
  const std::pair choice(graph_[value.node].inputs[1], value.port);
  const auto place = std::ranges::lower_bound(choices, choice);
  if (place == choices.end() || *place != choice) choices.insert(place, choice);
  return choices;
}

}  // namespace kiln
