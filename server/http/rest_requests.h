// The bodies of TensorFlow Serving's REST requests.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "absl/status/statusor.h"
#include "proto/serving.pb.h"
#include "server/serving/servable.h"

namespace kiln {

// How tensors are laid out in a request, and so in its reply.
enum class JsonLayout : uint8_t {
  kRows,     // "instances" and "predictions": an item for each row.
  kColumns,  // "inputs" and "outputs": whole tensors.
};

struct PredictBody {
  JsonLayout layout;
  NamedTensors inputs;
};

// Empty if it names none. Fails unless `body` is an object, which the others require.
absl::StatusOr<std::string> ReadSignatureName(const nlohmann::json& body);

// Dtypes come from the signature, and shapes from the nesting.
absl::StatusOr<PredictBody> ReadPredictBody(const nlohmann::json& body,
                                            const ModelSignature& signature);

// For classify and regress. Here each literal picks its own type.
absl::Status ReadExamples(const nlohmann::json& body, serving::Input& input);

}  // namespace kiln
