#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/engine_options.h"
#include "server/rpc/daemon.h"

namespace kiln {

// The names under which the program stands in for TensorFlow Serving, and for its image's script.
inline constexpr char kServingName[] = "tensorflow_model_server";
inline constexpr char kEntryPointName[] = "tf_serving_entrypoint.sh";

struct DaemonFlags {
  EngineOptions engine;
  DaemonOptions daemon;
  std::vector<std::string> secret_files;  // Which no submitted graph may reach.
  absl::Duration grace;                   // For the work in progress at a signal.
  bool is_private = false;
  std::optional<int> exit_status;  // Set if all that was asked for has been printed.
};

// Also sets the process's limits and the format of its log.
absl::StatusOr<DaemonFlags> ParseDaemonFlags(const std::string& name,
                                             std::vector<std::string> arguments);

}  // namespace kiln
