#pragma once

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "base/worker_pool.h"
#include "compiler/passes/schedule.h"
#include "devices/cpu/arena_pool.h"
#include "devices/cpu/kernel_cache.h"
#include "devices/device.h"

namespace kiln {

// Plans the memory of `schedule` and binds its kernels. It may run once `requests`, to which this
// adds, have been resolved. The pools must outlive it.
absl::StatusOr<std::unique_ptr<Executable>> NewCpuExecutable(KernelSchedule schedule,
                                                             const Target& target,
                                                             WorkerPool& workers, ArenaPool& arenas,
                                                             std::vector<CodeRequest>& requests);

}  // namespace kiln
