#include "server/engine/plan_cache.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "compiler/ops/lower.h"
#include "server/engine/complex_boundary.h"
#include "server/engine/scoped_timer.h"

namespace kiln {

bool PlanCache::Key::operator==(const Key& other) const {
  return std::ranges::equal(args, other.args, [](const Argument& a, const Argument& b) {
    if (a.type != b.type || a.value.has_value() != b.value.has_value()) return false;
    if (IsKnownByAddress(a.value) || IsKnownByAddress(b.value)) {
      return a.value.data() == b.value.data() && a.value.is_weight() == b.value.is_weight();
    }
    return !a.value.has_value() || Identical(a.value, b.value);
  });
}

PlanCache::PlanCache(Engine& engine, const OpGraph& graph, const Cluster& cluster)
    : engine_(engine),
      graph_(graph),
      cluster_(cluster),
      plans_(engine.limits().plans_per_cluster) {}

absl::StatusOr<std::shared_ptr<const Executable>> PlanCache::For(absl::Span<const Tensor> args) {
  Key key;
  for (size_t i = 0; i < args.size(); ++i) {
    key.args.push_back(
        {args[i].type(), cluster_.needs_value[i] || args[i].is_weight() ? args[i] : Tensor()});
  }
  if (std::shared_ptr<const Executable> plan = plans_.Find(key)) {
    ++engine_.counters().plan_hits;
    return plan;
  }

  // A feed may be a view of a whole request, which a plan must not keep alive.
  for (Argument& arg : key.args) {
    if (!arg.value.has_value() || IsBoxed(arg.type.dtype) || IsKnownByAddress(arg.value)) continue;
    KILN_ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(arg.type));
    std::copy_n(arg.value.data(), copy.bytes(), copy.mutable_data());
    arg.value = std::move(copy);
  }
  ++engine_.counters().plan_misses;
  return plans_.GetOrMake(key, [&] { return Compile(key); });
}

absl::StatusOr<std::shared_ptr<const Executable>> PlanCache::Compile(const Key& key) const {
  const ScopedTimer timer(engine_.counters().compile_nanos);
  KILN_ASSIGN_OR_RETURN(Graph ir, Lower(graph_, cluster_.subgraph, key.args));
  auto plan = engine_.lanes()[cluster_.device].device->Compile(std::move(ir));
  if (!plan.ok()) return BlameOrigin(graph_, plan.status());
  return WithComplexBoundary(*std::move(plan), graph_, cluster_.subgraph, key.args);
}

}  // namespace kiln
