// Devices, with the threads and cores that run them.
#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/worker_pool.h"
#include "devices/device.h"
#include "server/engine/engine_options.h"

namespace kiln {

struct Lane {
  std::unique_ptr<Device> device;
  // Is offered this device's clusters when the thread that called Run is busy with another. Lanes
  // with the same pool compete for the same cores, so moving work between them gains nothing.
  std::shared_ptr<WorkerPool> pool;
  // A thread moves to these while it runs one of the device's clusters. Empty: it stays.
  std::vector<int> cores;
  // Shares out the work of its kernels. Null if the device has none.
  std::shared_ptr<WorkerPool> kernel_pool;
};

// One lane for each entry of `options.devices`.
absl::StatusOr<std::vector<Lane>> NewLanes(const EngineOptions& options);

}  // namespace kiln
