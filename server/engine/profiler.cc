#include "server/engine/profiler.h"

#include <algorithm>
#include <utility>

#include "server/engine/step_trace.h"

namespace kiln {
namespace {

ProfileRow NewRow(const Activity& activity) {
  const KernelEvent& event = activity.event;
  ProfileRow row{std::string(event.description), NodeNames(activity, event.origins),
                 activity.device, activity.kind == Activity::Kind::kHostOp};
  for (const KernelWork& stage : event.stages) {
    row.stages.push_back({stage.description, NodeNames(activity, stage.origins), activity.device});
  }
  return row;
}

// Turns sums over `runs` into the figures of one run that took `seconds`.
ProfileRow ForOneRun(ProfileRow row, double runs, double seconds) {
  double busy = 0;
  for (const ProfileRow& stage : row.stages) busy += stage.seconds;
  row.calls /= runs;
  row.seconds = seconds;
  for (ProfileRow& stage : row.stages) {
    stage.calls = row.calls;
    stage.seconds *= busy > 0 ? seconds / busy : 0;
    row.flops += stage.flops /= runs;
    row.bytes += stage.bytes /= runs;
  }
  if (row.stages.size() == 1) row.stages.clear();
  return row;
}

}  // namespace

void Profiler::Add(const Activity& activity) {
  if (activity.kind == Activity::Kind::kCluster) return;
  const KernelEvent& event = activity.event;
  Key key(&activity.graph, std::string(event.description),
          std::vector(event.origins.begin(), event.origins.end()));
  absl::MutexLock lock(&mu_);
  const auto [position, is_new] = positions_.try_emplace(std::move(key), tallies_.size());
  if (is_new) tallies_.push_back({NewRow(activity)});

  Tally& tally = tallies_[position->second];
  if (std::exchange(tally.last_run, run_) != run_) tally.seconds_by_run.push_back(0);
  tally.seconds_by_run.back() += absl::ToDoubleSeconds(activity.own_time);
  ++tally.sums.calls;
  // Chains that read alike may differ in stages that their descriptions leave out.
  for (size_t i = 0; i < std::min(event.stages.size(), tally.sums.stages.size()); ++i) {
    ProfileRow& stage = tally.sums.stages[i];
    stage.seconds += absl::ToDoubleSeconds(event.stage_times[i]);
    stage.flops += event.stages[i].flops;
    stage.bytes += event.stages[i].bytes;
  }
}

void Profiler::EndRun() {
  absl::MutexLock lock(&mu_);
  ++run_;
}

std::vector<ProfileRow> Profiler::Rows() const {
  absl::MutexLock lock(&mu_);
  std::vector<ProfileRow> rows;
  rows.reserve(tallies_.size());
  for (const auto& [sums, seconds, last_run] : tallies_) {
    rows.push_back(ForOneRun(sums, static_cast<double>(seconds.size()), Median(seconds)));
  }
  return rows;
}

double Median(std::vector<double> values) {
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

std::vector<std::string> NodeNames(const Activity& activity, absl::Span<const Origin> nodes) {
  std::vector<std::string> names;
  for (Origin id : nodes) {
    const OpNode& node = activity.graph.node(id);
    if (node.op != "Const") names.push_back(QualifiedName(activity.function, node));
  }
  return names;
}

}  // namespace kiln
