// All that the executor knows of a program: steps, and where each value goes.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "base/tensor.h"
#include "base/worker_pool.h"
#include "devices/device.h"
#include "server/engine/run_observer.h"

namespace kiln {

// A unit of work that starts when its inputs are ready. Thread-safe: runs may overlap.
class Step {
 public:
  virtual ~Step() = default;
  // Gives every result to `hooks.on_result` on this thread, unless it fails. One without a
  // value is dead. `on_activity` may be empty.
  virtual absl::Status Run(absl::Span<const Tensor> args, RunHooks hooks,
                           const OnActivity& on_activity) = 0;
};

// The readers of one feed or result.
struct Route {
  struct Reader {
    int step;
    int slot;  // The arguments of all steps lie in one array, and this is a position in it.
  };

  absl::InlinedVector<Reader, 2> readers;
  absl::InlinedVector<int, 2> fetches;
};

struct ScheduledStep {
  std::unique_ptr<Step> step;
  int device;
  // See Lane::pool. Null for a step that stays on the thread that runs the schedule.
  WorkerPool* pool = nullptr;
  // Other steps are skipped if anything that they wait for is dead.
  bool survives_deadness = false;
  bool leaves_on_device = false;  // Other steps get their arguments on the host.
  int first_slot;
  int num_args;
  int num_waits;  // One for each argument, and for each step that it follows.
  std::vector<Route> results;
  std::vector<int> followers;  // Steps that wait for this one to end.
};

struct Schedule {
  std::vector<Route> feeds;
  std::vector<ScheduledStep> steps;  // They form no cycle.
  int num_slots = 0;
  std::function<absl::Status(int fetch)> dead_fetch;  // The error for one.
};

}  // namespace kiln
