#include "server/engine/routine.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "compiler/partition/cluster.h"
#include "compiler/partition/expand.h"
#include "compiler/partition/force_clusters.h"
#include "compiler/partition/shard.h"
#include "server/engine/cluster_step.h"
#include "server/engine/cost_model.h"
#include "server/engine/host_step.h"
#include "server/engine/linker.h"

namespace kiln {
namespace {

Partition PartitionFor(const Engine& engine, const PrunedGraph& pruned, Placement placement,
                       bool late_feeds) {
  std::vector<OpId> displaced;
  if (engine.own_memory() != 0) {
    displaced = DisplaceBoxedOps(pruned, engine.own_memory(), engine.host_device(), placement);
  }
  Partition partition = FormClusters(pruned, placement, late_feeds);
  partition.displaced = std::move(displaced);
  return partition;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Routine>> Routine::Create(Linker& linker,
                                                         std::shared_ptr<const OpGraph> graph,
                                                         Cut cut, const RoutineOptions& options) {
  Engine& engine = linker.engine();
  KILN_ASSIGN_OR_RETURN(
      Pins pins, ResolvePins(*graph, engine.devices(), options.place, options.soft_placement));
  for (DeviceSet& allowed : pins.allowed) {
    if ((allowed & options.preferred) != 0) allowed &= options.preferred;
  }
  KILN_ASSIGN_OR_RETURN(CutGraph expanded, Expand(std::move(graph), std::move(cut)));
  if (options.replicas > 1) {
    KILN_ASSIGN_OR_RETURN(expanded, Replicate(expanded, options.replicas));
  } else if (options.obeys_shardings) {
    KILN_ASSIGN_OR_RETURN(
        expanded, ShardAnnotated(std::move(expanded), static_cast<int>(engine.devices().size())));
  }
  std::vector<int> groups;
  for (OpId source : expanded.sources) groups.push_back(pins.group[source]);
  pins.group = std::move(groups);
  PinShards(*expanded.graph, pins);

  KILN_ASSIGN_OR_RETURN(PrunedGraph pruned, Prune(*expanded.graph, expanded.cut));
  if (!options.late_feeds) KILN_RETURN_IF_ERROR(ForceClusters(*expanded.graph, pruned, pins));
  Placement placement = PlaceBesideNeighbours(pruned, pins, options.home);
  const bool may_move =
      HasSeparateCores(engine.lanes()) && std::ranges::any_of(pruned.ops, [&](const NeededOp& op) {
        return !std::has_single_bit(pins.allowed[pins.group[op.id]]);
      });
  std::unique_ptr<Routine> routine(
      new Routine(linker, std::move(expanded), std::move(pins), options.scope,
                  PartitionFor(engine, pruned, placement, options.late_feeds)));
  if (may_move) routine->draft_ = {std::move(pruned), std::move(placement)};
  return routine;
}

Routine::Routine(Linker& linker, CutGraph expanded, Pins pins, std::string scope,
                 Partition partition)
    : linker_(linker),
      expanded_(std::move(expanded)),
      pins_(std::move(pins)),
      scope_(std::move(scope)),
      initial_(std::move(partition)) {}

absl::Status Routine::CheckFeed(size_t index, const Tensor& feed) const {
  const DType expected = cut().feed_dtypes[index];
  if (feed.has_value() && (feed.dtype() == expected || expected == DType::kInvalid))
    return absl::OkStatus();
  return Blame(graph().node(cut().feeds[index].node),
               Invalid("expected a feed of %s, got %s", Name(expected),
                       feed.has_value() ? Name(feed.dtype()) : "none"));
}

absl::StatusOr<const Schedule*> Routine::Settle(absl::Span<const Tensor> feeds) {
  if (feeds.size() != cut().feeds.size()) {
    return Invalid("expected %d feeds, got %d", cut().feeds.size(), feeds.size());
  }
  for (size_t i = 0; i < feeds.size(); ++i) KILN_RETURN_IF_ERROR(CheckFeed(i, feeds[i]));
  absl::call_once(settled_, [&] {
    if (draft_) {
      const Costs costs = EstimateCosts(linker_.engine().lanes(), graph(), initial_, cut(), feeds);
      const auto& [pruned, placement] = *draft_;
      by_cost_ = PartitionFor(linker_.engine(), pruned, Spread(pruned, pins_, placement, costs),
                              /*late_feeds=*/false);
      partition_ = &by_cost_;
    }
    MakeSchedule();
  });
  return &schedule_;
}

const Schedule& Routine::SettleWithoutFeeds() {
  absl::call_once(settled_, [&] { MakeSchedule(); });
  return schedule_;
}

void Routine::MakeSchedule() {
  draft_.reset();
  Engine& engine = linker_.engine();
  schedule_.feeds.resize(cut().feeds.size());
  schedule_.steps.reserve(partition().clusters.size());
  absl::flat_hash_map<Endpoint, Route*> routes;
  for (size_t i = 0; i < cut().feeds.size(); ++i) routes[cut().feeds[i]] = &schedule_.feeds[i];

  for (const Cluster& cluster : partition().clusters) {
    const int number = static_cast<int>(schedule_.steps.size());
    const auto& [nodes, args, results] = cluster.subgraph;
    ScheduledStep& step = schedule_.steps.emplace_back(ScheduledStep{
        .device = cluster.device,
        .first_slot = schedule_.num_slots,
        .num_args = static_cast<int>(args.size()),
        .num_waits = static_cast<int>(args.size() + cluster.after.size()),
        .results = std::vector<Route>(results.size()),
    });
    if (cluster.is_host) {
      auto host = std::make_unique<HostStep>(linker_, graph(), cluster, scope_,
                                             pins_.allowed[pins_.group[nodes[0]]]);
      step.leaves_on_device = host->op().Has(kLeavesOnDevice);
      step.survives_deadness = host->op().Has(kSurvivesDeadness);
      step.step = std::move(host);
    } else {
      step.step = std::make_unique<ClusterStep>(engine, graph(), cluster, scope_);
      step.leaves_on_device = engine.lanes()[cluster.device].device->has_own_memory();
      step.pool = engine.lanes()[cluster.device].pool.get();
    }
    for (Endpoint arg : args) routes.at(arg)->readers.push_back({number, schedule_.num_slots++});
    for (int earlier : cluster.after) schedule_.steps[earlier].followers.push_back(number);
    for (size_t i = 0; i < results.size(); ++i) routes.try_emplace(results[i], &step.results[i]);
  }
  for (int i = 0; i < cut().fetches.size(); ++i) routes.at(cut().fetches[i])->fetches.push_back(i);
  schedule_.dead_fetch = [this](int fetch) {
    return Blame(graph().node(cut().fetches[fetch].node),
                 Invalid("it has no value, as it lies in a branch that was not taken"));
  };
}

}  // namespace kiln
