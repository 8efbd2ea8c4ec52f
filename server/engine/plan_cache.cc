#include "server/engine/plan_cache.h"

#include <algorithm>
#include <utility>

#include "base/compile_clock.h"
#include "base/status.h"
#include "compiler/ops/lower.h"
#include "server/engine/carrier_boundary.h"
#include "server/engine/scoped_timer.h"

namespace kiln {

PlanKey::PlanKey(absl::Span<const Tensor> tensors, const std::vector<bool>& needs_value) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    args.push_back({tensor.type(), needs_value[i] || tensor.is_weight() ? tensor : Tensor()});
  }
}

absl::Status PlanKey::CopySmallValues() {
  for (Argument& arg : args) {
    if (!arg.value.has_value() || IsBoxed(arg.type.dtype) || IsKnownByAddress(arg.value)) continue;
    KILN_ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(arg.type));
    std::copy_n(arg.value.data(), copy.bytes(), copy.mutable_data());
    arg.value = std::move(copy);
  }
  return absl::OkStatus();
}

bool PlanKey::operator==(const PlanKey& other) const {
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
  PlanKey key(args, cluster_.needs_value);
  if (std::shared_ptr<const Executable> plan = plans_.Find(key)) {
    ++engine_.counters().plan_hits;
    return plan;
  }
  KILN_RETURN_IF_ERROR(key.CopySmallValues());
  ++engine_.counters().plan_misses;
  const CompileClock clock;  // Waiting for another run's compilation counts too.
  return plans_.GetOrMake(key, [&] { return Compile(key); });
}

absl::StatusOr<std::shared_ptr<const Executable>> PlanCache::Compile(const PlanKey& key) const {
  const ScopedTimer timer(engine_.counters().compile_nanos);
  KILN_ASSIGN_OR_RETURN(Graph ir, Lower(graph_, cluster_.subgraph, key.args));
  auto plan = engine_.lanes()[cluster_.device].device->Compile(std::move(ir));
  if (!plan.ok()) return BlameOrigin(graph_, plan.status());
  return WithCarrierBoundary(*std::move(plan), graph_, cluster_.subgraph, key.args);
}

}  // namespace kiln
