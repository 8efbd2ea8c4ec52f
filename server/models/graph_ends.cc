#include "server/models/graph_ends.h"

#include <algorithm>
#include <variant>

#include "compiler/ops/bound_op.h"

namespace kiln {

bool IsRequiredInput(const OpNode& node) {
  return node.op == "Placeholder" || node.op == "PlaceholderV2";
}

bool IsOptionalInput(const OpNode& node) { return node.op == "PlaceholderWithDefault"; }

absl::StatusOr<std::vector<Endpoint>> FindOutputs(const OpGraph& graph) {
  constexpr size_t kMaxBytes = 64 << 20;
  constexpr size_t kBytesPerOutput = 64;
  size_t bytes = 0;
  std::vector<bool> used(graph.size());
  for (OpId id = 0; id < graph.size(); ++id) {
    for (Endpoint input : graph.node(id).inputs) used[input.node] = true;
    for (OpId input : graph.node(id).control_inputs) used[input] = true;
  }
  std::vector<Endpoint> computed;
  std::vector<Endpoint> literal;  // Outputs only in a graph that computes nothing.
  for (OpId id = 0; id < graph.size(); ++id) {
    const OpNode& node = graph.node(id);
    if (used[id] || IsRequiredInput(node) || IsOptionalInput(node)) continue;
    const absl::StatusOr<BoundOp> op = Bind(node);
    const size_t count = op.ok() ? op->outputs.size() : 1;
    bytes += count * (kBytesPerOutput + node.name.size());
    if (bytes > kMaxBytes) {
      return absl::ResourceExhaustedError(
          "the names of the outputs that nothing reads are over the limit of 64 MiB");
    }
    for (int port = 0; port < count; ++port) {
      (node.inputs.empty() ? literal : computed).push_back({id, port});
    }
  }
  return computed.empty() ? literal : computed;
}

DType DTypeOf(const OpGraph& graph, Endpoint tensor) {
  if (const absl::StatusOr<BoundOp> op = Bind(graph.node(tensor.node)); op.ok()) {
    if (tensor.port >= op->outputs.size()) return DType::kInvalid;
    const Port& port = op->outputs[tensor.port];
    return port.arg->is_ref ? port.referent : port.dtype;
  }
  for (OpId id = tensor.node; id < graph.size(); ++id) {
    const std::vector<Endpoint>& inputs = graph.node(id).inputs;
    const auto input = std::ranges::find(inputs, tensor);
    if (input == inputs.end()) continue;
    const absl::StatusOr<BoundOp> reader = Bind(graph.node(id));
    if (reader.ok()) return reader->inputs[input - inputs.begin()].dtype;
  }
  return DType::kInvalid;
}

PartialShape DeclaredShape(const OpNode& node) {
  const auto attr = node.attrs.find("shape");
  if (attr == node.attrs.end() || !(IsRequiredInput(node) || IsOptionalInput(node))) return {};
  const auto* shape = std::get_if<PartialShape>(&attr->second);
  return shape != nullptr ? *shape : PartialShape();
}

}  // namespace kiln
