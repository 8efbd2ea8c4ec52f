#include "server/engine/program.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/cgroup.h"
#include "base/status.h"
#include "base/turnstile.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/instantiate.h"
#include "server/engine/background.h"
#include "server/engine/executor.h"
#include "server/engine/linker.h"
#include "server/engine/row_split.h"

namespace kiln {
namespace {

absl::Status RefuseHandles(const Routine& routine) {
  std::vector<Endpoint> fetches = routine.cut().fetches;
  std::ranges::sort(fetches, {}, &Endpoint::node);  // Binding takes as long as a node has outputs.
  BoundOp op{};
  for (OpId bound = -1; const Endpoint fetch : fetches) {
    const OpNode& node = routine.graph().node(fetch.node);
    if (std::exchange(bound, fetch.node) != fetch.node) {
      KILN_ASSIGN_OR_RETURN(op, BindOutputs(node));
    }
    if (fetch.port >= op.outputs.size()) return NoSuchOutput(node, fetch.port, op.outputs.size());
    const DType dtype = op.outputs[fetch.port].dtype;
    if (IsHandle(dtype)) {
      return Blame(node, absl::UnimplementedError(
                             absl::StrCat("fetching a ", Name(dtype), " is not supported")));
    }
  }
  return absl::OkStatus();
}

// More runs at once than cores would only evict each other's data. Engines share it, as they share
// the cores.
Turnstile& RunTurnstile() {
  static Turnstile* turnstile = [] {
    const int cores = static_cast<int>(AvailableCores().size());
    return new Turnstile(ThreadsWithin(CpuQuota(), cores, cores), absl::Milliseconds(10));
  }();
  return *turnstile;
}

absl::Status ExecuteTimed(absl::Time arrival, const Schedule& schedule,
                          absl::Span<const Tensor> feeds, const RunObserver& observer) {
  RunTimes* const times = observer.times;
  if (times == nullptr) return Execute(schedule, feeds, observer);
  const absl::Time start = absl::Now();
  const absl::Duration compiled = times->compile;
  absl::Status status = Execute(schedule, feeds, observer);
  times->queue += start - arrival;
  // Clusters may compile side by side, for longer in all than the run took.
  times->run += std::max(absl::Now() - start - (times->compile - compiled), absl::ZeroDuration());
  return status;
}

// Runs on background threads give way to the others.
absl::Status ExecuteInTurn(Engine& engine, const Schedule& schedule, absl::Span<const Tensor> feeds,
                           const RunObserver& observer) {
  if (BackgroundThread::Current() == nullptr) {
    ++engine.counters().interactive_runs;
    const absl::Cleanup leave = [&] { --engine.counters().interactive_runs; };
    const absl::Time arrival = absl::Now();
    const Turnstile::Turn turn(RunTurnstile());
    return ExecuteTimed(arrival, schedule, feeds, observer);
  }
  RunObserver polite = observer;
  polite.interrupted = [&] {
    if (BackgroundThread* thread = BackgroundThread::Current()) thread->GiveWay();
    return observer.interrupted ? observer.interrupted() : absl::OkStatus();
  };
  return Execute(schedule, feeds, polite);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Program>> Program::Create(
    Engine& engine, std::shared_ptr<const OpGraph> graph, const ProgramSpec& spec,
    std::shared_ptr<SessionState> session) {
  KILN_ASSIGN_OR_RETURN(Cut cut, FindCut(*graph, spec.feeds, spec.fetches, spec.targets));
  auto linker = std::make_unique<Linker>(
      engine, session ? std::move(session) : engine.NewSessionState(), graph->library());
  std::vector<PlacementRule> rules = spec.place;
  if (!engine.pinned_device().empty() && graph->size() > 0) {
    rules.insert(rules.begin(), {"*", engine.pinned_device()});
  }
  RoutineOptions options{
      .place = rules, .soft_placement = spec.soft_placement, .late_feeds = spec.late_feeds};
  std::unique_ptr<RowSplit> split;
  if (spec.replicas != 1) {
    if (spec.replicas < 1 || spec.replicas > engine.devices().size()) {
      return Invalid(
          "expected at most one replica for each of the %d devices, got %d: see --devices",
          engine.devices().size(), spec.replicas);
    }
    options.obeys_shardings = false;
    KILN_ASSIGN_OR_RETURN(auto whole, Routine::Create(*linker, graph, cut, options));
    split = std::make_unique<RowSplit>(std::move(whole), spec.replicas);
    options.replicas = spec.replicas;
  }
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Routine> routine,
                        Routine::Create(*linker, std::move(graph), std::move(cut), options));
  if (spec.late_feeds) KILN_RETURN_IF_ERROR(RefuseHandles(*routine));
  return std::shared_ptr<const Program>(
      new Program(std::move(linker), std::move(routine), std::move(split)));
}

Program::Program(std::unique_ptr<Linker> linker, std::unique_ptr<Routine> routine,
                 std::unique_ptr<RowSplit> split)
    : linker_(std::move(linker)),
      routine_(std::move(routine)),
      split_(std::move(split)),
      unfetchable_(RefuseHandles(*routine_)) {}
Program::~Program() = default;

absl::Status Program::Settle(absl::Span<const Tensor> feeds) const {
  return routine_->Settle(feeds).status();
}

absl::Status Program::Run(absl::Span<const Tensor> feeds, const RunObserver& observer) const {
  KILN_ASSIGN_OR_RETURN(const Schedule* schedule, routine_->Settle(feeds));
  if (split_ != nullptr) {
    KILN_ASSIGN_OR_RETURN(const bool splits, split_->Admits(feeds));
    if (!splits) {
      KILN_ASSIGN_OR_RETURN(schedule, split_->whole().Settle(feeds));
    }
  }
  if (unfetchable_.ok()) return ExecuteInTurn(linker_->engine(), *schedule, feeds, observer);
  KILN_RETURN_IF_ERROR(Execute(*schedule, feeds, {.interrupted = observer.interrupted}));
  return unfetchable_;
}

absl::StatusOr<std::vector<Tensor>> Program::Fetch(absl::Span<const Tensor> feeds,
                                                   RunObserver observer) const {
  std::vector<Tensor> values(routine_->cut().fetches.size());
  observer.on_fetch = [&](Fetched fetched) { values[fetched.index] = std::move(fetched.value); };
  KILN_RETURN_IF_ERROR(Run(feeds, observer));
  return values;
}

const OpGraph& Program::graph() const { return routine_->graph(); }
const Partition& Program::partition() const { return routine_->partition(); }

}  // namespace kiln
