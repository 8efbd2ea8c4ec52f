#pragma once

#include <optional>
#include <string>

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
  ClusterStep(Engine& engine, const OpGraph& graph, const Cluster& cluster,
              const std::string& scope);

  absl::Status Run(absl::Span<const Tensor> args, RunHooks hooks,
                   const OnActivity& on_activity) override;

 private:
  Engine& engine_;
  const OpGraph& graph_;
  const Cluster& cluster_;
  const std::string& scope_;
  PlanCache plans_;
};

}  // namespace kiln
