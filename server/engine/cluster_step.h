#pragma once

#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/partition/partition.h"
#include "server/engine/engine.h"
#include "server/engine/plan_cache.h"
#include "server/engine/schedule.h"

namespace kiln {

// The step that runs a cluster on its device. Everything given to the constructor must outlive it.
class ClusterStep final : public Step {
 public:
  ClusterStep(Engine& engine, const OpGraph& graph, const Cluster& cluster, int number);

  absl::Status Run(absl::Span<const Tensor> args, RunHooks hooks,
                   std::vector<NodeTiming>* trace) override;

  // See Executable::Repeat.
  std::optional<absl::Status> Repeat(absl::Span<const Tensor> args, const Feedback& feedback,
                                     const RunHooks& hooks);

 private:
  absl::Status RunTraced(const Executable& plan, absl::Span<const Tensor> args, RunHooks hooks,
                         std::vector<NodeTiming>& trace) const;

  Engine& engine_;
  const OpGraph& graph_;
  const Cluster& cluster_;
  const int number_;
  PlanCache plans_;
};

}  // namespace kiln
