// TensorFlow Serving's configuration: reading it, and checking it.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "google/protobuf/message.h"
#include "proto/serving_config.pb.h"
#include "server/serving/options.h"

namespace kiln {

// Errors start with the path.
absl::Status ReadConfigFile(const std::string& path, google::protobuf::Message& config);

// What --model_name and --model_base_path stand for.
serving::ModelServerConfig OneModel(const std::string& name, const std::string& base_path);

// Checks all that can be told without looking at a disk or at the models now served.
absl::Status Validate(const serving::ModelServerConfig& config);

absl::Status Apply(const serving::BatchingParameters& parameters, BatchOptions& options);

}  // namespace kiln
