#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/rpc/daemon.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}

namespace kiln {

// The flags of tensorflow_model_server, with its spelling and its defaults.
class ServingFlags {
 public:
  // Both must outlive this.
  ServingFlags(CLI::App& app, DaemonOptions& options);

  // After the parse: reads the files that the flags name, and completes the options. Our own flags
  // for the same things win.
  absl::Status Apply();

 private:
  void ApplyPorts();
  absl::Status ApplyFiles();

  CLI::App& app_;
  DaemonOptions& options_;
  int port_ = 0;
  int rest_port_ = 0;
  std::string model_name_ = "default";
  std::string base_path_;
  std::string tags_ = "serve";
  std::string channel_arguments_;
  std::string batching_file_;
  std::string monitoring_file_;
  std::string ssl_file_;
  bool alts_ = false;
};

}  // namespace kiln
