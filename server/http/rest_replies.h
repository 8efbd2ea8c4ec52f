// The bodies of TensorFlow Serving's REST replies.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "base/memory.h"
#include "proto/serving.pb.h"
#include "server/http/rest_requests.h"

namespace kiln {

// Charges `memory` for the result.
absl::StatusOr<std::string> PredictJson(const NamedTensors& outputs, JsonLayout layout,
                                        MemoryCharge& memory);
std::string ResultsJson(const serving::ClassificationResult& result);
std::string ResultsJson(const serving::RegressionResult& result);

absl::StatusOr<std::string> StatusJson(const serving::GetModelStatusResponse& response);
absl::StatusOr<std::string> MetadataJson(const Servable& servable);
std::string ErrorJson(const absl::Status& status);

}  // namespace kiln
