#pragma once

#include "absl/status/statusor.h"
#include "base/worker_pool.h"
#include "devices/cpu/kernel_cache.h"
#include "devices/device.h"

namespace kiln {

// Times a loop of nothing but multiply-adds, and one of nothing but loads, on all of `workers`.
absl::StatusOr<PeakRates> MeasurePeakRates(KernelCache& kernels, WorkerPool& workers);

}  // namespace kiln
