#include "server/engine/cluster_step.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "compiler/ops/lower.h"
#include "server/engine/scoped_timer.h"

namespace kiln {

ClusterStep::ClusterStep(Engine& engine, const OpGraph& graph, const Cluster& cluster, int number)
    : engine_(engine),
      graph_(graph),
      cluster_(cluster),
      number_(number),
      plans_(engine, graph, cluster) {}

absl::Status ClusterStep::Run(absl::Span<const Tensor> args, RunHooks hooks,
                              std::vector<NodeTiming>* trace) {
  const ScopedAffinity affinity(engine_.lanes()[cluster_.device].cores);

  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> plan, plans_.For(args));
  const ScopedTimer timer(engine_.counters().busy_nanos[cluster_.device]);
  const absl::Status status =
      trace == nullptr ? plan->Run(args, hooks) : RunTraced(*plan, args, std::move(hooks), *trace);
  return status.ok() ? status : BlameOrigin(graph_, status);
}

std::optional<absl::Status> ClusterStep::Repeat(absl::Span<const Tensor> args,
                                                const Feedback& feedback, const RunHooks& hooks) {
  const auto decides_shape = [&](Feedback::Carry carry) { return cluster_.needs_value[carry.arg]; };
  if (std::ranges::any_of(feedback.carries, decides_shape)) return std::nullopt;
  const ScopedAffinity affinity(engine_.lanes()[cluster_.device].cores);
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<const Executable> plan, plans_.For(args));
  const ScopedTimer timer(engine_.counters().busy_nanos[cluster_.device]);
  const std::optional<absl::Status> status = plan->Repeat(args, feedback, hooks);
  return status ? std::optional(BlameOrigin(graph_, *status)) : std::nullopt;
}

absl::Status ClusterStep::RunTraced(const Executable& plan, absl::Span<const Tensor> args,
                                    RunHooks hooks, std::vector<NodeTiming>& trace) const {
  const std::vector<OpId>& nodes = cluster_.subgraph.nodes;  // Ascending.
  const size_t first = trace.size();
  const absl::Time start = absl::Now();
  for (OpId node : nodes) trace.push_back({node, cluster_.device, number_, start, start});

  hooks.on_kernel = [&](const KernelEvent& kernel) {
    for (Origin origin : kernel.origins) {
      const auto node = std::ranges::lower_bound(nodes, origin);
      if (node == nodes.end() || *node != origin) continue;
      NodeTiming& timing = trace[first + (node - nodes.begin())];
      if (timing.kernel.empty()) timing.start = kernel.start;
      timing.end = kernel.end;
      timing.kernel = std::string(kernel.description);
    }
  };
  return plan.Run(args, hooks);
}

}  // namespace kiln
