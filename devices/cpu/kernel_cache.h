// Compiled kernels, one per family.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/lru_cache.h"
#include "base/worker_pool.h"
#include "devices/device.h"
#include "devices/llvm/jit.h"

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
  KernelCache(const Target& target, std::unique_ptr<Jit> jit)
      : target_(target), jit_(std::move(jit)) {}

  const Target& target() const { return target_; }

  // Fills every request's destination, compiling the missing families side by side on `pool`.
  absl::StatusOr<KernelCacheStats> Resolve(const std::vector<CodeRequest>& requests,
                                           WorkerPool& pool);

 private:
  static constexpr size_t kCapacity = 4096;

  const Target target_;
  const std::unique_ptr<Jit> jit_;
  LruCache<std::string, const MachineCode> families_{kCapacity};
};

}  // namespace kiln
