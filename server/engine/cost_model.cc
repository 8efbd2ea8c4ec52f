#include "server/engine/cost_model.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/cost.h"
#include "compiler/ops/lower.h"

namespace kiln {
namespace {

// A value that changes device wakes a thread, and goes through memory instead of registers.
constexpr double kHandOverMicroseconds = 50;
constexpr double kBytesPerMicrosecond = 4000;

using KnownValues = absl::flat_hash_map<Endpoint, Argument>;

struct Estimates {
  std::vector<std::vector<double>> microseconds;  // By device and OpId.
  std::vector<int64_t> result_bytes;              // By OpId.
};

std::optional<Graph> TryLower(const OpGraph& graph, const Cluster& cluster,
                              const KnownValues& known) {
  if (cluster.is_host) return {};
  std::vector<Argument> args;
  for (size_t i = 0; i < cluster.subgraph.args.size(); ++i) {
    const auto it = known.find(cluster.subgraph.args[i]);
    if (it == known.end() || (cluster.needs_value[i] && !it->second.value.has_value())) return {};
    args.push_back({it->second.type, cluster.needs_value[i] ? it->second.value : Tensor()});
  }
  absl::StatusOr<Graph> ir = Lower(graph, cluster.subgraph, args);
  return ir.ok() ? std::optional(*std::move(ir)) : std::nullopt;
}

// Shares each device's estimate for a whole cluster among its ops, by their operation counts.
void Apportion(const Graph& ir, absl::Span<const Lane> lanes, Estimates& estimates) {
  const double total = std::max(CountOperations(ir), 1.0);
  const std::vector<bool> live = ir.Live();
  for (size_t device = 0; device < lanes.size(); ++device) {
    const double each = lanes[device].device->Estimate(ir) / total;
    for (NodeId id = 0; id < ir.size(); ++id) {
      const Node& node = ir[id];
      if (!live[id] || node.origin == kNoOrigin || node.prim == Prim::kAfter) continue;
      estimates.microseconds[device][node.origin] += each * CountOperations(ir, node);
      estimates.result_bytes[node.origin] = node.type.bytes();  // An op's last node is its result.
    }
  }
}

int FirstLaneSharingCores(absl::Span<const Lane> lanes, const Lane& lane) {
  return static_cast<int>(std::ranges::find(lanes, lane.pool, &Lane::pool) - lanes.begin());
}

}  // namespace

bool HasSeparateCores(absl::Span<const Lane> lanes) {
  return std::ranges::any_of(lanes, [&](const Lane& lane) { return lane.pool != lanes[0].pool; });
}

Costs EstimateCosts(absl::Span<const Lane> lanes, const OpGraph& graph, const Partition& partition,
                    absl::Span<const Endpoint> fed, absl::Span<const Tensor> feeds) {
  const auto estimates = std::make_shared<Estimates>();
  estimates->microseconds.assign(lanes.size(), std::vector<double>(graph.size()));
  estimates->result_bytes.resize(graph.size());

  KnownValues known;
  for (size_t i = 0; i < fed.size(); ++i) known[fed[i]] = {feeds[i].type(), feeds[i]};
  for (const Cluster& cluster : partition.clusters) {
    const std::optional<Graph> ir = TryLower(graph, cluster, known);
    if (!ir) continue;
    Apportion(*ir, lanes, *estimates);
    for (size_t i = 0; i < cluster.subgraph.results.size(); ++i) {
      known[cluster.subgraph.results[i]] = {(*ir)[ir->results()[i]].type};
    }
  }

  Costs costs{.overhead = kHandOverMicroseconds};
  costs.compute = [estimates](OpId op, int device) { return estimates->microseconds[device][op]; };
  costs.transfer = [estimates](OpId op) {
    return kHandOverMicroseconds +
           static_cast<double>(estimates->result_bytes[op]) / kBytesPerMicrosecond;
  };
  for (const Lane& lane : lanes) costs.cores_of.push_back(FirstLaneSharingCores(lanes, lane));
  return costs;
}

}  // namespace kiln
