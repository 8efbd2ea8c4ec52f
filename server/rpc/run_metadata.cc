#include "server/rpc/run_metadata.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "server/engine/step_trace.h"

namespace kiln {
namespace {

// A node's entry spells its inputs out, and it may read one long name many times.
class NameBudget {
 public:
  explicit NameBudget(MemoryCharge& memory) : memory_(memory) {}

  absl::Status Spend(const OpGraph& graph, const OpNode& node, absl::string_view function = {}) {
    constexpr int64_t kMaxBytes = 256 << 20;
    constexpr int64_t kCopies = 3;  // On the way to the wire.
    int64_t bytes = std::ssize(function) + std::ssize(node.name);
    for (Endpoint input : node.inputs) bytes += std::ssize(graph.node(input.node).name);
    for (OpId input : node.control_inputs) bytes += std::ssize(graph.node(input).name);
    spent_ += bytes;
    if (spent_ <= kMaxBytes) return memory_.Add(kCopies * bytes);
    return absl::ResourceExhaustedError(
        "the names in the run's metadata are over the limit of 256 MiB");
  }

 private:
  MemoryCharge& memory_;
  int64_t spent_ = 0;
};

// As a NodeDef spells them.
std::vector<std::string> InputNames(const OpGraph& graph, const OpNode& node) {
  std::vector<std::string> names;
  for (Endpoint input : node.inputs) {
    names.push_back(input.port == 0 ? graph.node(input.node).name : graph.NameOf(input));
  }
  for (OpId input : node.control_inputs) names.push_back("^" + graph.node(input).name);
  return names;
}

void EncodeTimes(absl::Time start, absl::Duration elapsed, proto::NodeExecStats& stats) {
  stats.set_all_start_micros(absl::ToUnixMicros(start));
  stats.set_all_start_nanos(absl::ToUnixNanos(start));
  stats.set_op_end_rel_micros(absl::ToInt64Microseconds(elapsed));
  stats.set_all_end_rel_micros(absl::ToInt64Microseconds(elapsed));
  stats.set_op_end_rel_nanos(absl::ToInt64Nanoseconds(elapsed));
  stats.set_all_end_rel_nanos(absl::ToInt64Nanoseconds(elapsed));
}

}  // namespace

void NodeTimes::Add(const Activity& activity) {
  absl::MutexLock lock(&mu_);
  for (OpId node : activity.event.origins) {
    const auto [position, is_new] =
        positions_.try_emplace({&activity.graph, node, activity.device}, entries_.size());
    if (is_new) {
      entries_.push_back(
          {&activity.graph, activity.function, node, activity.device, activity.event.start});
    }
    if (activity.kind == Activity::Kind::kCluster) continue;
    Entry& entry = entries_[position->second];
    entry.start = std::min(entry.start, activity.event.start);
    entry.elapsed += activity.own_time;
  }
}

absl::Status NodeTimes::AddStepStats(absl::Span<const DeviceName> devices,
                                     proto::RunMetadata& metadata, MemoryCharge& memory) {
  NameBudget budget(memory);
  absl::MutexLock lock(&mu_);
  std::ranges::stable_sort(entries_, {}, &Entry::start);
  positions_.clear();
  std::vector<proto::DeviceStepStats*> by_device(devices.size());
  for (const Entry& entry : std::exchange(entries_, {})) {
    proto::DeviceStepStats*& device = by_device[entry.device];
    if (device == nullptr) {
      device = metadata.mutable_step_stats()->add_dev_stats();
      device->set_device(FullName(devices[entry.device]));
    }
    const OpNode& node = entry.graph->node(entry.node);
    KILN_RETURN_IF_ERROR(budget.Spend(*entry.graph, node, entry.function));
    proto::NodeExecStats& stats = *device->add_node_stats();
    stats.set_node_name(QualifiedName(entry.function, node));
    stats.set_timeline_label(absl::StrCat(stats.node_name(), " = ", node.op, "(",
                                          absl::StrJoin(InputNames(*entry.graph, node), ", "),
                                          ")"));
    EncodeTimes(entry.start, entry.elapsed, stats);
  }
  return absl::OkStatus();
}

absl::Status AddPartitionGraphs(const Program& program, absl::Span<const DeviceName> devices,
                                proto::RunMetadata& metadata, MemoryCharge& memory) {
  NameBudget budget(memory);
  std::map<int, std::set<OpId>> by_device;  // A constant may be in several clusters.
  for (const Cluster& cluster : program.partition().clusters) {
    by_device[cluster.device].insert(cluster.subgraph.nodes.begin(), cluster.subgraph.nodes.end());
  }
  for (const auto& [device, ids] : by_device) {
    proto::GraphDef& graph_def = *metadata.add_partition_graphs();
    for (OpId id : ids) {
      const OpNode& node = program.graph().node(id);
      KILN_RETURN_IF_ERROR(budget.Spend(program.graph(), node));
      proto::NodeDef& def = *graph_def.add_node();
      def.set_name(node.name);
      def.set_op(node.op);
      def.set_device(FullName(devices[device]));
      for (const std::string& input : InputNames(program.graph(), node)) def.add_input(input);
    }
  }
  return absl::OkStatus();
}

}  // namespace kiln
