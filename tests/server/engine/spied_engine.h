// An engine whose devices a test can hold up or break.
#pragma once

#include <functional>
#include <memory>

#include "server/engine/engine.h"

namespace kiln {

// Each is optional, is called with the device's number, and may block. An error is the device's.
struct Spies {
  std::function<absl::Status(int device)> before_compile;
  std::function<absl::Status(int device, const RunHooks& hooks)> before_run;
  std::function<absl::Status(int device)> after_run;
};

struct SpiedEngineOptions {
  int threads = 2;
  bool separate_pools = false;
  CacheLimits limits;
};

// Two interpreter devices. `spies` must outlive the engine, and may change between runs.
std::unique_ptr<Engine> NewSpiedEngine(const Spies& spies, SpiedEngineOptions options = {});

}  // namespace kiln
