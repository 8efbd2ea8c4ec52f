// What a profile needs to know of a step: its work, and when each of its tasks ran.
#pragma once

#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "devices/cpu/launch.h"
#include "devices/device.h"

namespace kiln {

struct StepSummary {
  std::string description;
  std::vector<Origin> origins;  // Ascending.
  std::vector<KernelWork> stages;
};

// Of a kernel or a chain. It counts the operations of the schedule, whatever the launch makes of
// them, and leaves out the bytes that pass between a chain's stages.
StepSummary Summarize(const Graph& graph, const Action& step, const Launch& launch);

// Stands in for `launch` during one traced run of it, so that other runs pay nothing.
class TimedLaunch final : public Launch {
 public:
  TimedLaunch(const Launch& launch, const StepSummary& summary);

  int64_t tasks() const override { return launch_.tasks(); }
  double cycles() const override { return launch_.cycles(); }
  bool is_ordered() const override { return launch_.is_ordered(); }
  void Run(int64_t task, Buffers buffers) const override;

  // Call it once, when every task has run. The event refers to this object.
  KernelEvent Finish();

 private:
  const Launch& launch_;
  const StepSummary& summary_;
  // Each task writes only its own elements of these.
  mutable std::vector<TaskEvent> tasks_;
  mutable std::vector<absl::Duration> stage_times_;  // [tasks, stages].
  const absl::Time start_ = absl::Now();
};

}  // namespace kiln
