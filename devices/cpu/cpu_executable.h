#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/worker_pool.h"
#include "compiler/passes/schedule.h"
#include "devices/cpu/arena_pool.h"
#include "devices/cpu/launch.h"
#include "devices/device.h"

namespace kiln {

// Plans the memory of `schedule`. `launches` has one for each of its kernels and chains, in order.
// The pools must outlive the result.
absl::StatusOr<std::unique_ptr<Executable>> NewCpuExecutable(
    KernelSchedule schedule, std::vector<std::unique_ptr<Launch>> launches, WorkerPool& workers,
    ArenaPool& arenas);

}  // namespace kiln
