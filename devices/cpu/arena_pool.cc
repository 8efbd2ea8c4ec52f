#include "devices/cpu/arena_pool.h"

#include <utility>

#include "base/memory.h"
#include "base/status.h"

namespace kiln {
namespace {

// One outsized request should not hold its memory for ever.
constexpr int64_t kLargestKept = int64_t{1} << 30;

}  // namespace

absl::StatusOr<ArenaPool::Arena> ArenaPool::Take(int64_t bytes) {
  Arena arena;
  if (bytes == 0) return arena;
  if (absl::MutexLock lock(&mu_); !idle_.empty()) {
    arena = std::move(idle_.back());
    idle_.pop_back();
  }
  if (arena.bytes >= bytes) return arena;
  arena = {nullptr, bytes};
  KILN_ASSIGN_OR_RETURN(arena.data, AllocateBytes(bytes));
  return arena;
}

void ArenaPool::Give(Arena arena) {
  if (arena.bytes == 0 || arena.bytes > kLargestKept) return;
  absl::MutexLock lock(&mu_);
  if (idle_.size() < most_idle_) idle_.push_back(std::move(arena));
}

}  // namespace kiln
