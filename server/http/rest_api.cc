#include "server/http/rest_api.h"

#include <utility>

#include "absl/strings/match.h"
#include "base/status.h"
#include "server/gate/inflate.h"
#include "server/http/json_body.h"
#include "server/http/rest_replies.h"
#include "server/http/rest_requests.h"

namespace kiln {
namespace {

absl::StatusOr<nlohmann::json> ParseBody(const RestCall& call) {
  std::string text = std::move(call.http.body);
  if (absl::EqualsIgnoreCase(call.http.Header("content-encoding"), "gzip")) {
    KILN_ASSIGN_OR_RETURN(text, Inflate(text, call.request.memory));
  }
  return ParseJsonBody(text, call.request.memory);
}

template <typename Out>
absl::StatusOr<std::string> RunExamples(const RestCall& call,
                                        absl::Status (*method)(const Servable&,
                                                               serving::ExamplesRequest&&, Request&,
                                                               Out&)) {
  KILN_ASSIGN_OR_RETURN(const auto servable, call.models.Find(call.spec, call.request));
  KILN_ASSIGN_OR_RETURN(const nlohmann::json body, ParseBody(call));
  serving::ExamplesRequest in;
  KILN_ASSIGN_OR_RETURN(*in.mutable_model_spec()->mutable_signature_name(),
                        ReadSignatureName(body));
  KILN_RETURN_IF_ERROR(ReadExamples(body, *in.mutable_input()));
  Out out;
  KILN_RETURN_IF_ERROR(method(*servable, std::move(in), call.request, out));
  constexpr int64_t kLongestEscape = 6;  // No other byte of the message grows more.
  KILN_RETURN_IF_ERROR(
      call.http.memory.Add(kLongestEscape * static_cast<int64_t>(out.ByteSizeLong())));
  return ResultsJson(out.result());
}

}  // namespace

absl::StatusOr<std::string> RestStatus(const RestCall& call) {
  serving::GetModelStatusResponse response;
  KILN_RETURN_IF_ERROR(call.models.GetStatus(call.spec, call.request, response));
  return StatusJson(response);
}

absl::StatusOr<std::string> RestMetadata(const RestCall& call) {
  KILN_ASSIGN_OR_RETURN(const auto servable, call.models.Find(call.spec, call.request));
  return MetadataJson(*servable);
}

absl::StatusOr<std::string> RestPredict(const RestCall& call) {
  KILN_ASSIGN_OR_RETURN(const auto servable, call.models.Find(call.spec, call.request));
  KILN_ASSIGN_OR_RETURN(nlohmann::json body, ParseBody(call));
  KILN_ASSIGN_OR_RETURN(const std::string name, ReadSignatureName(body));
  KILN_ASSIGN_OR_RETURN(const Servable::Signature* signature, servable->Find(name));
  KILN_RETURN_IF_ERROR(CheckMethod(*servable, *signature, "predict"));
  KILN_ASSIGN_OR_RETURN(PredictBody read, ReadPredictBody(body, *signature));
  body = nullptr;  // It is several times the size of the tensors, and the queue may be long.
  KILN_ASSIGN_OR_RETURN(const NamedTensors outputs,
                        servable->Run(*signature, std::move(read.inputs), {}, call.request));
  return PredictJson(outputs, read.layout, call.http.memory);
}

absl::StatusOr<std::string> RestClassify(const RestCall& call) {
  return RunExamples(call, Classify);
}
absl::StatusOr<std::string> RestRegress(const RestCall& call) { return RunExamples(call, Regress); }

}  // namespace kiln
