#include "server/rpc/describe.h"

#include "base/status.h"
#include "proto/tensor_codec.h"
#include "server/models/graph_ends.h"

namespace kiln {
namespace {

v1::TensorSpec Encode(const OpGraph& graph, const SignatureTensor& tensor) {
  v1::TensorSpec spec;
  spec.set_name(tensor.name);
  spec.set_dtype(EncodeDType(tensor.dtype));
  EncodeShape(tensor.shape.dims, *spec.mutable_shape());
  const absl::StatusOr<Endpoint> source = graph.FindEndpoint(tensor.name);
  spec.set_has_default(tensor.default_value.has_value() ||
                       (source.ok() && IsOptionalInput(graph.node(source->node))));
  if (tensor.default_value.has_value()) {
    EncodeTensor(tensor.default_value, *spec.mutable_default_value());
  }
  return spec;
}

absl::StatusOr<v1::ModelInfo::Signature> ImpliedSignature(
    const ModelFile& model, const std::function<absl::Status()>& interrupted) {
  const OpGraph& graph = *model.graph;
  v1::ModelInfo::Signature signature;
  for (OpId id = 0; id < graph.size(); ++id) {
    const OpNode& node = graph.node(id);
    if (IsRequiredInput(node) || IsOptionalInput(node)) {
      (*signature.mutable_inputs())[node.name] = DescribeTensor(graph, node.name);
    }
  }
  // The loose ends of any other graph are its optimisers and savers.
  if (!model.is_graph_def()) return signature;
  KILN_ASSIGN_OR_RETURN(const std::vector<Endpoint> outputs, FindOutputs(graph));
  for (Endpoint output : outputs) {
    KILN_RETURN_IF_ERROR(interrupted());
    const std::string name = output.port == 0 ? graph.node(output.node).name : graph.NameOf(output);
    (*signature.mutable_outputs())[name] = DescribeTensor(graph, name);
  }
  return signature;
}

}  // namespace

v1::TensorSpec DescribeTensor(const OpGraph& graph, const std::string& name) {
  const absl::StatusOr<Endpoint> tensor = graph.FindEndpoint(name);
  if (!tensor.ok()) return Encode(graph, {name});
  return Encode(graph, {name, DTypeOf(graph, *tensor), DeclaredShape(graph.node(tensor->node))});
}

absl::Status DescribeSignatures(const ModelFile& model,
                                const std::function<absl::Status()>& interrupted,
                                v1::ModelInfo& info) {
  auto& signatures = *info.mutable_signatures();
  if (model.signatures.empty()) {
    KILN_ASSIGN_OR_RETURN(signatures[""], ImpliedSignature(model, interrupted));
  }
  for (const auto& [name, signature] : model.signatures) {
    v1::ModelInfo::Signature& encoded = signatures[name];
    for (const auto& [key, input] : signature.inputs) {
      (*encoded.mutable_inputs())[key] = Encode(*model.graph, input);
    }
    for (const auto& [key, output] : signature.outputs) {
      (*encoded.mutable_outputs())[key] = Encode(*model.graph, output);
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln
