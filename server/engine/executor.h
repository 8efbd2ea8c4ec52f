#pragma once

#include <memory>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "base/tensor.h"
#include "server/engine/run_observer.h"
#include "server/engine/schedule.h"

namespace kiln {

// Runs each step once its inputs are ready. After the first error no step starts, and those under
// way are interrupted. Returns when all have ended.
absl::Status Execute(const Schedule& schedule, absl::Span<const Tensor> feeds,
                     const RunObserver& observer);

class Execution;

// The same, for feeds that arrive a few at a time. Not thread-safe.
class ResumableExecution {
 public:
  explicit ResumableExecution(const Schedule& schedule);

  // Sends those of `feeds` that have a value, and returns when no step can run. An error is final.
  absl::Status Resume(absl::Span<const Tensor> feeds, const RunObserver& observer);

 private:
  std::shared_ptr<Execution> execution_;
};

}  // namespace kiln
