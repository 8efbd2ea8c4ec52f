#include "server/engine/program.h"

#include <atomic>
#include <optional>

#include "absl/base/call_once.h"
#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "compiler/partition/cluster.h"
#include "compiler/partition/pins.h"
#include "compiler/partition/place.h"
#include "compiler/partition/prune.h"
#include "server/engine/cluster_step.h"
#include "server/engine/cost_model.h"
#include "server/engine/executor.h"

namespace kiln {
namespace {

// The result refers to `graph` and `partition`.
Schedule MakeSchedule(Engine& engine, const OpGraph& graph, const Cut& cut,
                      const Partition& partition) {
  Schedule schedule{.feeds = std::vector<Route>(cut.feeds.size())};
  schedule.steps.reserve(partition.clusters.size());
  absl::flat_hash_map<Endpoint, Route*> routes;
  for (size_t i = 0; i < cut.feeds.size(); ++i) routes[cut.feeds[i]] = &schedule.feeds[i];

  for (const Cluster& cluster : partition.clusters) {
    const int number = static_cast<int>(schedule.steps.size());
    const auto& [nodes, args, results] = cluster.subgraph;
    ScheduledStep& step = schedule.steps.emplace_back(ScheduledStep{
        .step = std::make_unique<ClusterStep>(engine, graph, cluster, number),
        .device = cluster.device,
        .pool = engine.lanes()[cluster.device].pool.get(),
        .first_slot = schedule.num_slots,
        .num_args = static_cast<int>(args.size()),
        .num_waits = static_cast<int>(args.size() + cluster.after.size()),
        .results = std::vector<Route>(results.size()),
    });
    for (Endpoint arg : args) routes.at(arg)->readers.push_back({number, schedule.num_slots++});
    for (int earlier : cluster.after) schedule.steps[earlier].followers.push_back(number);
    for (size_t i = 0; i < results.size(); ++i) routes[results[i]] = &step.results[i];
  }
  for (int i = 0; i < cut.fetches.size(); ++i) routes.at(cut.fetches[i])->fetches.push_back(i);
  return schedule;
}

}  // namespace

struct Program::State {
  // What is needed to place the program again, once shapes are known.
  struct Draft {
    PrunedGraph pruned;
    Pins pins;
    Placement placement;
  };

  absl::Status CheckFeeds(absl::Span<const Tensor> feeds) const {
    if (feeds.size() != cut.feeds.size()) {
      return Invalid("expected %d feeds, got %d", cut.feeds.size(), feeds.size());
    }
    for (size_t i = 0; i < feeds.size(); ++i) {
      const DType expected = cut.feed_dtypes[i];
      if (feeds[i].has_value() && (feeds[i].dtype() == expected || expected == DType::kInvalid)) {
        continue;
      }
      return Blame(graph->node(cut.feeds[i].node),
                   Invalid("expected a feed of %s, got %s", Name(expected),
                           feeds[i].has_value() ? Name(feeds[i].dtype()) : "none"));
    }
    return absl::OkStatus();
  }

  void Finish(absl::Span<const Tensor> feeds) {
    if (draft) {
      const Costs costs = EstimateCosts(engine.lanes(), *graph, initial, cut.feeds, feeds);
      const auto& [pruned, pins, placement] = *draft;
      by_cost = FormClusters(pruned, Spread(pruned, pins, placement, costs));
      partition = &by_cost;
      draft.reset();
    }
    schedule = MakeSchedule(engine, *graph, cut, *partition);
  }

  Engine& engine;
  const std::shared_ptr<const OpGraph> graph;
  const Cut cut;
  const Partition initial;
  std::atomic<const Partition*> partition = &initial;

  absl::once_flag finished;  // Guards the rest.
  std::optional<Draft> draft;
  Partition by_cost;
  Schedule schedule;
};

absl::StatusOr<std::shared_ptr<const Program>> Program::Create(Engine& engine,
                                                               std::shared_ptr<const OpGraph> graph,
                                                               const ProgramSpec& spec) {
  KILN_ASSIGN_OR_RETURN(Cut cut, FindCut(*graph, spec.feeds, spec.fetches, spec.targets));
  KILN_ASSIGN_OR_RETURN(Pins pins,
                        ResolvePins(*graph, engine.devices(), spec.place, spec.soft_placement));
  KILN_ASSIGN_OR_RETURN(PrunedGraph pruned, Prune(*graph, cut));
  Placement placement = PlaceBesideNeighbours(pruned, pins);

  std::unique_ptr<State> state(
      new State{engine, std::move(graph), std::move(cut), FormClusters(pruned, placement)});
  if (HasSeparateCores(engine.lanes())) {
    state->draft = {std::move(pruned), std::move(pins), std::move(placement)};
  }
  return std::shared_ptr<const Program>(new Program(std::move(state)));
}

Program::Program(std::unique_ptr<State> state) : state_(std::move(state)) {}

Program::~Program() = default;

absl::Status Program::Settle(absl::Span<const Tensor> feeds) const {
  KILN_RETURN_IF_ERROR(state_->CheckFeeds(feeds));
  absl::call_once(state_->finished, [&] { state_->Finish(feeds); });
  return absl::OkStatus();
}

absl::Status Program::Run(absl::Span<const Tensor> feeds, const RunObserver& observer) const {
  KILN_RETURN_IF_ERROR(Settle(feeds));
  return Execute(state_->schedule, feeds, observer);
}

absl::StatusOr<std::vector<Tensor>> Program::Fetch(absl::Span<const Tensor> feeds,
                                                   RunObserver observer) const {
  std::vector<Tensor> values(state_->cut.fetches.size());
  observer.on_fetch = [&](Fetched fetched) { values[fetched.index] = std::move(fetched.value); };
  KILN_RETURN_IF_ERROR(Run(feeds, observer));
  return values;
}

const OpGraph& Program::graph() const { return *state_->graph; }

const Partition& Program::partition() const { return *state_->partition; }

}  // namespace kiln
