// The commands of `kiln job`. They print results on stdout, and progress on stderr. One that waits
// for a job is OK only if the job has succeeded.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "cli/job/spec.h"
#include "client/client.h"
#include "server/engine/engine_options.h"

namespace kiln::job_cli {

// Each command reads those that it has.
struct Flags {
  SpecFlags spec;
  std::string server;
  client::ClientOptions client;
  std::string state_dir;
  EngineOptions engine;
  std::string id;
  bool json = false;
  int64_t offset = 0;
  bool csv = false;
};

absl::Status Run(const Flags& flags);
absl::Status Submit(const Flags& flags);
absl::Status List(const Flags& flags);
absl::Status ShowStatus(const Flags& flags);
absl::Status Watch(const Flags& flags);
absl::Status Cancel(const Flags& flags);
absl::Status Resume(const Flags& flags);
absl::Status Results(const Flags& flags);

}  // namespace kiln::job_cli
