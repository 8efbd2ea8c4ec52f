#include "compiler/import/tflite/lite_call.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace kiln {
namespace {

AttrMap AttrsOf(const LiteQuantization& quantization) {
  return {
      {"scales", quantization.scales}, {"zeros", quantization.zeros}, {"axis", quantization.axis}};
}

}  // namespace

bool IsQuantized(const LiteTensor& tensor) {
  const std::vector<float>& scales = tensor.quantization.scales;
  return !scales.empty() && SizeOf(tensor.dtype) <= 2 && (scales.size() > 1 || scales[0] != 0);
}

const LiteTensor& LiteCall::TensorAt(const std::vector<int>& tensors, int index, const char* kind) {
  static const auto* const kMissing = new LiteTensor{.dtype = DType::kF32};
  if (index < tensors.size() && tensors[index] != kNoTensor)
    return context_.subgraph.tensors[tensors[index]];
  Fail(Invalid("it lacks %s %d", kind, index));
  return *kMissing;
}

const LiteTensor& LiteCall::InputTensor(int index) { return TensorAt(op_.inputs, index, "input"); }
const LiteTensor& LiteCall::OutputTensor(int index) {
  return TensorAt(op_.outputs, index, "output");
}
const LiteTensor& LiteCall::Intermediate(int index) {
  return TensorAt(op_.intermediates, index, "intermediate");
}

std::vector<DType> LiteCall::OutputDTypes() const {
  std::vector<DType> dtypes;
  for (const int tensor : op_.outputs) dtypes.push_back(context_.subgraph.tensors[tensor].dtype);
  return dtypes;
}

Wire LiteCall::Raw(int input) {
  InputTensor(input);
  const absl::StatusOr<Wire> wire = status_.ok() ? context_.read(op_.inputs[input]) : status_;
  Fail(wire.status());
  return wire.ok() ? *wire : graph().Scalar(DType::kF32, 0);
}

Wires LiteCall::RawInputs(int first) {
  Wires inputs;
  for (int i = first; i < num_inputs() && status_.ok(); ++i) inputs.push_back(Raw(i));
  return inputs;
}

void LiteCall::OutputRaw(const Wires& values) { outputs_ = values; }

Wire LiteCall::Bias(int input) {
  const LiteQuantization& quantization = InputTensor(input).quantization;
  if (quantization.scales.empty()) return Raw(input);
  return graph().Add("_LiteDequantize", {Raw(input)}, AttrsOf(quantization), DType::kF32);
}

Wire LiteCall::Dequantize(Wire value, const LiteTensor& tensor) {
  if (!IsQuantized(tensor)) return value;
  return graph().Add("_LiteDequantize", {value}, AttrsOf(tensor.quantization), DType::kF32);
}

Wire LiteCall::Quantize(Wire value, const LiteTensor& tensor) {
  if (!IsQuantized(tensor)) return value;
  return graph().Add("_LiteQuantize", {value}, AttrsOf(tensor.quantization), tensor.dtype);
}

std::string LiteCall::Activation(int field) const {
  constexpr const char* kNames[] = {"NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT"};
  return kNames[std::min<size_t>(options().Get<uint8_t>(field), std::size(kNames) - 1)];
}

Wire LiteCall::Activate(Wire value, int field) {
  const std::string activation = Activation(field);
  if (activation == "NONE") return value;
  if (activation == "RELU") return graph().Add("Relu", {value});
  if (activation == "RELU6") return graph().Add("Relu6", {value});
  if (activation != "RELU_N1_TO_1") return graph().Add("TFLite fused " + activation, {value});
  const Wire above = graph().Add("Maximum", {value, graph().Scalar(value.dtype, -1)});
  return graph().Add("Minimum", {above, graph().Scalar(value.dtype, 1)});
}

FunctionRef LiteCall::Subgraph(int index, SubgraphUse use) {
  const absl::StatusOr<FunctionRef> function = context_.function(index, use);
  Fail(function.status());
  if (function.ok() && use != SubgraphUse::kOnce && !function->made->targets.empty())
    graph().OrderNext();
  return function.value_or(FunctionRef());
}

void LiteCall::Unsupported(absl::string_view variant) {
  Wires inputs;
  for (int i = 0; i < num_inputs(); ++i) {
    if (Has(i) && !InputTensor(i).is_variable) inputs.push_back(Raw(i));
  }
  if (op_.outputs.empty()) graph().OrderNext();  // It is there for its effect.
  const std::string name =
      absl::StrCat("TFLite ", op_.name, variant.empty() ? "" : " with ", variant);
  OutputRaw(graph().AddMany(name, inputs, {}, OutputDTypes()));
}

absl::StatusOr<Wires> LiteCall::Finish() && {
  KILN_RETURN_IF_ERROR(status_);
  const std::vector<DType> dtypes = OutputDTypes();
  if (outputs_.size() != dtypes.size())
    return Invalid("expected %d outputs, got %d", outputs_.size(), dtypes.size());
  for (size_t i = 0; i < dtypes.size(); ++i) {
    KILN_CHECK(outputs_[i].is_set());
    outputs_[i].dtype = dtypes[i];  // The node that reads it checks that.
  }
  return std::move(outputs_);
}

}  // namespace kiln
