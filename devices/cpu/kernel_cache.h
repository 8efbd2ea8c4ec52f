// Compiled kernels, one per family.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/lru_cache.h"
#include "base/worker_pool.h"
#include "devices/cpu/disk_cache.h"
#include "devices/device.h"
#include "devices/llvm/code.h"
#include "devices/llvm/machine_code.h"

namespace kiln {

// A plan's need for the code of one family.
struct CodeRequest {
  std::string key;
  std::function<void(Code&)> emit;
  std::shared_ptr<const MachineCode>* destination;
};

// Thread-safe. Code outlives its eviction for as long as a plan holds it.
class KernelCache {
 public:
  // `disk` may be null. With `dump_dir`, each family is compiled anew and dumped there.
  explicit KernelCache(const Target& target, std::unique_ptr<DiskCache> disk = nullptr,
                       std::string dump_dir = "")
      : target_(target), disk_(std::move(disk)), dump_dir_(std::move(dump_dir)) {}

  const Target& target() const { return target_; }

  // Fills every request's destination, reading or compiling the missing families side by side on
  // `pool`. Only one that is compiled counts as a miss.
  absl::StatusOr<KernelCacheStats> Resolve(const std::vector<CodeRequest>& requests,
                                           WorkerPool& pool);

 private:
  static constexpr size_t kCapacity = 4096;

  absl::StatusOr<std::string> ObjectFor(const CodeRequest& request, std::atomic<int64_t>& compiled);

  const Target target_;
  const std::unique_ptr<DiskCache> disk_;
  const std::string dump_dir_;
  LruCache<std::string, const MachineCode> families_{kCapacity};
};

}  // namespace kiln
