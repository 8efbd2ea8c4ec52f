#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/lru_cache.h"
#include "compiler/ops/host_runtime.h"
#include "compiler/partition/pure_turn.h"
#include "server/engine/plan_cache.h"
#include "server/engine/routine.h"

namespace kiln {

// Runs the turns of a _Loop as compiled code, with no executor between them. Thread-safe.
class WholeLoop {
 public:
  // Null if the turn must be run step by step. It must have settled, and outlive the result.
  static std::unique_ptr<WholeLoop> Create(Engine& engine, const Routine& turn);
  ~WholeLoop();

  // Runs as many turns as it can, and leaves the state after them in `args`. Returns whether the
  // loop has ended. If not, the next turn is one for the executor: it fails, or a shape changes.
  absl::StatusOr<bool> Run(absl::Span<Tensor> args, HostRuntime& runtime, RunHooks hooks,
                           const OnActivity& on_activity);

 private:
  struct Plan;
  class Runner;

  WholeLoop(Engine& engine, const Routine& routine, PureTurn turn, int device);

  absl::StatusOr<std::shared_ptr<Plan>> PlanFor(absl::Span<const Tensor> args);
  absl::StatusOr<std::shared_ptr<Plan>> Compile(const PlanKey& key) const;

  Engine& engine_;
  const OpGraph& graph_;
  const std::string& scope_;
  const PureTurn turn_;
  const int device_;
  const Cluster cluster_{.device = device_, .subgraph = turn_.subgraph};  // As traces show it.
  LruCache<PlanKey, absl::StatusOr<std::shared_ptr<Plan>>> plans_;        // Refusals are kept too.
};

}  // namespace kiln
