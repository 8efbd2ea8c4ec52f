// TensorFlow Serving's methods, on the version that a request has been found to mean.
#pragma once

#include "absl/status/status.h"
#include "proto/serving.pb.h"
#include "server/gate/request.h"
#include "server/serving/servable.h"

namespace kiln {

absl::Status Predict(const Servable& servable, serving::PredictRequest&& in, Request& request,
                     serving::PredictResponse& out);
absl::Status Classify(const Servable& servable, serving::ExamplesRequest&& in, Request& request,
                      serving::ClassificationResponse& out);
absl::Status Regress(const Servable& servable, serving::ExamplesRequest&& in, Request& request,
                     serving::RegressionResponse& out);
absl::Status MultiInference(const Servable& servable, serving::MultiInferenceRequest&& in,
                            Request& request, serving::MultiInferenceResponse& out);
absl::Status GetModelMetadata(const Servable& servable, serving::GetModelMetadataRequest&& in,
                              Request& request, serving::GetModelMetadataResponse& out);

// The model that a request is for.
template <typename In>
const serving::ModelSpec& ModelSpecOf(const In& in) {
  return in.model_spec();
}
const serving::ModelSpec& ModelSpecOf(const serving::MultiInferenceRequest& in);

// Fails only if method names are checked. `method` is "predict", "classify" or "regress".
absl::Status CheckMethod(const Servable& servable, const Servable::Signature& signature,
                         absl::string_view method);

}  // namespace kiln
