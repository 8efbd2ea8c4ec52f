#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace kiln {

// Working memory, kept from run to run and shared by all plans, so that a warm run neither
// allocates nor faults. Thread-safe.
class ArenaPool {
 public:
  struct Arena {
    std::shared_ptr<std::byte> data;
    int64_t bytes = 0;
  };

  explicit ArenaPool(size_t most_idle) : most_idle_(most_idle) {}

  // An arena of at least `bytes`.
  absl::StatusOr<Arena> Take(int64_t bytes) ABSL_LOCKS_EXCLUDED(mu_);
  void Give(Arena arena) ABSL_LOCKS_EXCLUDED(mu_);

 private:
  const size_t most_idle_;
  absl::Mutex mu_;
  std::vector<Arena> idle_ ABSL_GUARDED_BY(mu_);  // The most recently used last.
};

}  // namespace kiln
