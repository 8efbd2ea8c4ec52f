#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/worker_pool.h"
#include "compiler/passes/pass_options.h"
#include "devices/device.h"
#include "devices/disk_cache.h"

namespace kiln {

struct CpuOptions {
  std::string isa;  // "avx2" or the like caps the instruction set. Empty: all that the host has.
  PassOptions passes;
  DiskCacheOptions cache;
  std::string spill_dir;  // Where weights go once they are packed. Empty: they stay in memory.
  bool perf_map = false;
};

// One JIT-compiling device per entry of `pools`; lanes over one pool repeat it. The devices share
// their compiled kernels and folded constants. Fails on an unknown ISA or pass name.
//
// `memory_nodes`, if given, has each device's NUMA node. Where they differ, each node gets weights
// of its own, first written by the threads that compile and run there.
absl::StatusOr<std::vector<std::unique_ptr<Device>>> NewCpuDevices(
    const CpuOptions& options, absl::Span<const std::shared_ptr<WorkerPool>> pools,
    absl::Span<const int> memory_nodes = {});

}  // namespace kiln
