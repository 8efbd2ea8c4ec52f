#include "server/serving/inference.h"

#include <limits>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "proto/tensor_codec.h"

namespace kiln {
namespace {

using Signature = Servable::Signature;

constexpr char kMethodPrefix[] = "tensorflow/serving/";
constexpr char kExamplesKey[] = "inputs";
constexpr char kMetadataKey[] = "signature_def";

void Describe(const Servable& servable, const std::string& signature, serving::ModelSpec& spec) {
  spec.set_name(servable.model());
  spec.mutable_version()->set_value(servable.version());
  spec.set_signature_name(signature);
}

// A message that follows another is merged into it, so the context goes in front of each example.
absl::StatusOr<Tensor> ExamplesOf(const serving::Input& input, Request& request) {
  const serving::Input::Examples& list =
      input.has_example_list() ? input.example_list() : input.example_list_with_context();
  if (list.examples().empty()) return Invalid("Input is empty: expected one or more examples");
  KILN_RETURN_IF_ERROR(request.memory.Add(std::ssize(list.context()) * list.examples_size()));
  std::vector<std::string> examples;
  for (const std::string& example : list.examples()) examples.push_back(list.context() + example);
  return Tensor::FromStrings({list.examples_size()}, std::move(examples));
}

// Feeds the examples, and computes those of `wanted` that the signature has.
absl::StatusOr<NamedTensors> RunExamples(const Servable& servable, const Signature& signature,
                                         const char* method, const Tensor& examples,
                                         std::vector<std::string> wanted, Request& request) {
  KILN_RETURN_IF_ERROR(CheckMethod(servable, signature, method));
  if (signature.inputs.size() != 1 || !signature.inputs.contains(kExamplesKey)) {
    return Invalid("to %s, signature \"%s\" must have one input, named \"%s\"", method,
                   signature.name, kExamplesKey);
  }
  const std::string first = wanted[0];
  std::erase_if(wanted, [&](const std::string& key) { return !signature.outputs.contains(key); });
  if (wanted.empty()) {
    return Invalid("to %s, signature \"%s\" must have an output named \"%s\"", method,
                   signature.name, first);
  }
  return servable.Run(signature, {{kExamplesKey, examples}}, std::move(wanted), request);
}

absl::Status ClassifyExamples(const Servable& servable, const Signature& signature,
                              const Tensor& examples, Request& request,
                              serving::ClassificationResult& result) {
  KILN_ASSIGN_OR_RETURN(NamedTensors outputs, RunExamples(servable, signature, "classify", examples,
                                                          {"scores", "classes"}, request));
  const Dims dims = outputs.begin()->second.dims();
  for (const auto& [key, output] : outputs) {
    const DType dtype = key == "scores" ? DType::kF32 : DType::kString;
    if (output.dtype() != dtype || output.rank() != 2 || output.dims()[0] != examples.size()) {
      return Invalid("expected %s to be %s[%d,N], got %s", key, ShortName(dtype), examples.size(),
                     Print(output.type()));
    }
    if (output.dims() != dims) {
      return Invalid("expected classes and scores of one shape, got %s and %s", Print(dims),
                     Print(output.dims()));
    }
  }
  KILN_RETURN_IF_ERROR(request.memory.Add(NumElements(dims) *
                                          int64_t{sizeof(serving::ClassificationResult::Class)}));
  const Tensor& labels = outputs["classes"];
  const Tensor& scores = outputs["scores"];
  if (labels.has_value()) KILN_RETURN_IF_ERROR(request.memory.Add(TensorContentBytes(labels)));
  for (int64_t row = 0; row < dims[0]; ++row) {
    auto& classes = *result.add_classifications();
    for (int64_t i = row * dims[1]; i < (row + 1) * dims[1]; ++i) {
      auto& each = *classes.add_classes();
      if (labels.has_value()) each.set_label(std::string(labels.StringAt(i)));
      if (scores.has_value()) each.set_score(static_cast<float>(scores.DoubleAt(i)));
    }
  }
  return absl::OkStatus();
}

absl::Status RegressExamples(const Servable& servable, const Signature& signature,
                             const Tensor& examples, Request& request,
                             serving::RegressionResult& result) {
  KILN_ASSIGN_OR_RETURN(const NamedTensors outputs, RunExamples(servable, signature, "regress",
                                                                examples, {"outputs"}, request));
  const Tensor& values = outputs.begin()->second;
  const int64_t count = examples.size();
  if (values.dtype() != DType::kF32 ||
      (values.dims() != Dims{count} && values.dims() != Dims{count, 1})) {
    return Invalid("expected outputs to be f32[%d] or f32[%d,1], got %s", count, count,
                   Print(values.type()));
  }
  for (double value : values.ToDoubles()) {
    result.add_regressions()->set_value(static_cast<float>(value));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckMethod(const Servable& servable, const Signature& signature,
                         absl::string_view method) {
  const auto is = [&](absl::string_view name) {
    return signature.method_name == absl::StrCat(kMethodPrefix, name);
  };
  if (!servable.options().check_method_names || is(method) ||
      (method == "predict" && (is("classify") || is("regress")))) {
    return absl::OkStatus();
  }
  return Invalid("expected signature \"%s\" to have the method %s%s, got \"%s\"", signature.name,
                 kMethodPrefix, method, signature.method_name);
}

absl::Status Predict(const Servable& servable, serving::PredictRequest&& in, Request& request,
                     serving::PredictResponse& out) {
  KILN_ASSIGN_OR_RETURN(
      const Signature* signature,
      servable.Find(in.model_spec().signature_name(), absl::StatusCode::kFailedPrecondition));
  KILN_RETURN_IF_ERROR(CheckMethod(servable, *signature, "predict"));
  TensorDecoder decoder;
  NamedTensors inputs;
  for (auto& [key, message] : *in.mutable_inputs()) {
    absl::StatusOr<Tensor> input = decoder.Decode(std::move(message));
    if (!input.ok()) return Annotate(input.status(), "input " + key);
    inputs[key] = *std::move(input);
  }
  KILN_ASSIGN_OR_RETURN(
      const NamedTensors outputs,
      servable.Run(*signature, std::move(inputs),
                   {in.output_filter().begin(), in.output_filter().end()}, request));
  const auto encode = servable.options().tensor_content ? EncodeTensor : EncodeTensorAsList;
  for (const auto& [key, output] : outputs) {
    const int64_t bytes = std::max(TensorContentBytes(output), output.size() * 4);
    if (bytes > std::numeric_limits<int32_t>::max()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("output ", key, ", ", Print(output.type()), ", does not fit in a message"));
    }
    KILN_RETURN_IF_ERROR(request.memory.Add(bytes));
    encode(output, (*out.mutable_outputs())[key]);
  }
  Describe(servable, signature->name, *out.mutable_model_spec());
  return absl::OkStatus();
}

absl::Status Classify(const Servable& servable, serving::ExamplesRequest&& in, Request& request,
                      serving::ClassificationResponse& out) {
  KILN_ASSIGN_OR_RETURN(const Signature* signature,
                        servable.Find(in.model_spec().signature_name()));
  KILN_ASSIGN_OR_RETURN(const Tensor examples, ExamplesOf(in.input(), request));
  Describe(servable, signature->name, *out.mutable_model_spec());
  return ClassifyExamples(servable, *signature, examples, request, *out.mutable_result());
}

absl::Status Regress(const Servable& servable, serving::ExamplesRequest&& in, Request& request,
                     serving::RegressionResponse& out) {
  KILN_ASSIGN_OR_RETURN(const Signature* signature,
                        servable.Find(in.model_spec().signature_name()));
  KILN_ASSIGN_OR_RETURN(const Tensor examples, ExamplesOf(in.input(), request));
  Describe(servable, signature->name, *out.mutable_model_spec());
  return RegressExamples(servable, *signature, examples, request, *out.mutable_result());
}

const serving::ModelSpec& ModelSpecOf(const serving::MultiInferenceRequest& in) {
  return in.tasks().empty() ? serving::ModelSpec::default_instance() : in.tasks(0).model_spec();
}

absl::Status MultiInference(const Servable& servable, serving::MultiInferenceRequest&& in,
                            Request& request, serving::MultiInferenceResponse& out) {
  KILN_ASSIGN_OR_RETURN(const Tensor examples, ExamplesOf(in.input(), request));
  std::set<const Signature*> seen;
  for (const auto& task : in.tasks()) {
    if (task.model_spec().name() != ModelSpecOf(in).name()) {
      return Invalid("All ModelSpecs in a MultiInferenceRequest must access the same model name");
    }
    KILN_ASSIGN_OR_RETURN(const Signature* signature,
                          servable.Find(task.model_spec().signature_name()));
    if (!seen.insert(signature).second) {
      return Invalid("Duplicate evaluation of signature: %s", signature->name);
    }
    auto& result = *out.add_results();
    Describe(servable, signature->name, *result.mutable_model_spec());
    if (task.method_name() == absl::StrCat(kMethodPrefix, "classify")) {
      KILN_RETURN_IF_ERROR(ClassifyExamples(servable, *signature, examples, request,
                                            *result.mutable_classification_result()));
    } else if (task.method_name() == absl::StrCat(kMethodPrefix, "regress")) {
      KILN_RETURN_IF_ERROR(RegressExamples(servable, *signature, examples, request,
                                           *result.mutable_regression_result()));
    } else {
      return absl::UnimplementedError("Unsupported signature method_name: " + task.method_name());
    }
  }
  return absl::OkStatus();
}

absl::Status GetModelMetadata(const Servable& servable, serving::GetModelMetadataRequest&& in,
                              Request& /*request*/, serving::GetModelMetadataResponse& out) {
  if (in.metadata_field().empty()) return Invalid("expected the metadata_field %s", kMetadataKey);
  for (const std::string& field : in.metadata_field()) {
    if (field != kMetadataKey) return Invalid("Metadata field %s is not supported", field);
  }
  Describe(servable, "", *out.mutable_model_spec());
  google::protobuf::Any& packed = (*out.mutable_metadata())[kMetadataKey];
  packed.set_type_url("type.googleapis.com/tensorflow.serving.SignatureDefMap");
  packed.set_value(servable.signature_defs().SerializeAsString());
  return absl::OkStatus();
}

}  // namespace kiln
