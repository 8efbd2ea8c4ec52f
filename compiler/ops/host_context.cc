#include "compiler/ops/host_context.h"

#include <algorithm>

#include "base/float_mode.h"

namespace kiln {
namespace {

absl::Status CheckInputs(const BoundOp& op, absl::Span<const Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = op.inputs[i];
    if (!inputs[i].has_value()) continue;
    if (inputs[i].dtype() != port.dtype) {
      return Invalid("expected %s to be %s, got %s", port.arg->name, Name(port.dtype),
                     Name(inputs[i].dtype()));
    }
    KILN_RETURN_IF_ERROR(CheckRank(port.arg->name, port.arg->rank, inputs[i].type()));
  }
  return absl::OkStatus();
}

absl::Status Run(const OpNode& node, const BoundOp& op, absl::Span<const Tensor> inputs,
                 HostRuntime& runtime, HostOutputs& outputs) {
  KILN_RETURN_IF_ERROR(CheckInputs(op, inputs));
  const FlushDenormals flush;
  HostContext context(node, op, inputs, runtime, outputs);
  KILN_RETURN_IF_ERROR(op.info->def->body.host(context));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].has_value() && op.Has(kRoutesDeadness)) continue;
    // Functions, lists and variables can hold anything, so this is the graph's fault.
    if (outputs[i].dtype() != op.outputs[i].dtype) {
      return Invalid("expected output %d to be %s, got %s", i, Name(op.outputs[i].dtype),
                     outputs[i].has_value() ? Name(outputs[i].dtype()) : "nothing");
    }
    if (!op.Has(kPassesWeights)) outputs[i].set_is_weight(false);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Span<const Tensor> HostContext::Inputs(absl::string_view name) const {
  const std::vector<Port>& ports = bound().inputs;
  const auto named = [&](const Port& port) { return port.arg->name == name; };
  return inputs_.subspan(std::ranges::find_if(ports, named) - ports.begin(),
                         std::ranges::count_if(ports, named));
}

absl::Status HostContext::Output(int index, Tensor value) {
  outputs_.at(index) = std::move(value);
  return absl::OkStatus();
}

absl::Status HostContext::Outputs(absl::Span<const Tensor> values) {
  if (values.size() != outputs_.size()) {
    return Invalid("expected %d outputs, got %d", outputs_.size(), values.size());
  }
  outputs_.assign(values.begin(), values.end());
  return absl::OkStatus();
}

absl::Status HostContext::NotA(absl::string_view kind, int index) const {
  const Tensor& input = Input(index);
  return Invalid("expected %s to be a %s, got %s", bound().inputs[index].arg->name, kind,
                 input.size() == 1 ? PrintElement(input, 0) : Print(input.type()));
}

absl::StatusOr<HostOutputs> RunHostOp(const OpNode& node, const BoundOp& op,
                                      absl::Span<const Tensor> inputs, HostRuntime& runtime) {
  HostOutputs outputs(op.outputs.size());
  const absl::Status status = Run(node, op, inputs, runtime, outputs);
  if (status.ok()) return outputs;
  // A node inside a function has been named already, and says more than its caller would.
  return BlamedNode(status) ? status : Blame(node, status);
}

}  // namespace kiln
