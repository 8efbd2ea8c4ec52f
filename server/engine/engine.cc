#include "server/engine/engine.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "base/status.h"

namespace kiln {

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(const EngineOptions& options) {
  // Debian's Abseil checks every lock for deadlocks, at a cost to every run.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  KILN_ASSIGN_OR_RETURN(std::vector<Lane> lanes, NewLanes(options));
  FileAccess files;
  for (const std::string& folder : options.allow_files) {
    KILN_RETURN_IF_ERROR(Annotate(files.Grant(folder, FileAccess::kWrite), "--allow-files"));
  }
  return std::make_unique<Engine>(std::move(lanes), options.limits, std::move(files));
}

Engine::Engine(std::vector<Lane> lanes, CacheLimits limits, FileAccess files)
    : lanes_(std::move(lanes)), limits_(limits), files_(std::move(files)) {
  KILN_CHECK(!lanes_.empty() && lanes_.size() <= kMaxDevices);
  for (const Lane& lane : lanes_) {
    const std::string type = lane.device->type();
    names_.push_back({type, static_cast<int>(std::ranges::count(names_, type, &DeviceName::type))});
  }
}

std::shared_ptr<SessionState> Engine::NewSessionState(bool isolated) const {
  return std::make_shared<SessionState>(isolated ? std::make_shared<ResourceStore>() : resources_,
                                        files_);
}

EngineStats Engine::stats() const {
  EngineStats stats{
      .programs = {counters_.program_hits, counters_.program_misses},
      .plans = {counters_.plan_hits, counters_.plan_misses},
      .compile_time = absl::Nanoseconds(counters_.compile_nanos.load()),
  };
  for (size_t i = 0; i < lanes_.size(); ++i) {
    const KernelCacheStats kernels = lanes_[i].device->kernel_cache_stats();
    stats.kernels.hits += kernels.hits;
    stats.kernels.misses += kernels.misses;
    stats.busy_time.push_back(absl::Nanoseconds(counters_.busy_nanos[i].load()));
  }
  return stats;
}

}  // namespace kiln
