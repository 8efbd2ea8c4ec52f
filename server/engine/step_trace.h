#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "compiler/partition/partition.h"
#include "devices/device.h"
#include "server/engine/run_observer.h"

namespace kiln {

// Reports the kernels that run with `hooks` while it lives, and then their step. It does nothing if
// `on_activity` is empty. It belongs to one thread.
class StepTrace {
 public:
  StepTrace(const OnActivity& on_activity, const OpGraph& graph, absl::string_view function,
            const Cluster& cluster, RunHooks& hooks)
      : on_activity_(on_activity), graph_(graph), function_(function), cluster_(cluster) {
    if (on_activity_) Begin(hooks);
  }
  StepTrace(const StepTrace&) = delete;
  StepTrace& operator=(const StepTrace&) = delete;
  ~StepTrace() {
    if (on_activity_) End();
  }

 private:
  void Begin(RunHooks& hooks);
  void End() const;
  void Report(Activity::Kind kind, const KernelEvent& event, absl::Duration own_time) const;

  const OnActivity& on_activity_;
  const OpGraph& graph_;
  const absl::string_view function_;
  const Cluster& cluster_;
  absl::Time start_;
  absl::Duration accounted_at_start_;
};

// "FUNCTION/NODE", or just the name of a node of the program's own graph.
std::string QualifiedName(absl::string_view function, const OpNode& node);

}  // namespace kiln
