// TensorFlow Serving's REST methods. Each returns the JSON of its reply.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "proto/serving.pb.h"
#include "server/gate/request.h"
#include "server/http/http_port.h"
#include "server/serving/model_server.h"

namespace kiln {

struct RestCall {
  const ModelServer& models;
  const serving::ModelSpec& spec;  // From the path.
  HttpRequest& http;
  Request& request;
};

absl::StatusOr<std::string> RestStatus(const RestCall& call);
absl::StatusOr<std::string> RestMetadata(const RestCall& call);
absl::StatusOr<std::string> RestPredict(const RestCall& call);
absl::StatusOr<std::string> RestClassify(const RestCall& call);
absl::StatusOr<std::string> RestRegress(const RestCall& call);

}  // namespace kiln
