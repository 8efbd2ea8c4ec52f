#include "server/rpc/run_metadata.h"

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace kiln {
namespace {

// As a NodeDef spells them.
std::vector<std::string> InputNames(const OpGraph& graph, const OpNode& node) {
  std::vector<std::string> names;
  for (Endpoint input : node.inputs) {
    names.push_back(input.port == 0 ? graph.node(input.node).name : graph.NameOf(input));
  }
  for (OpId input : node.control_inputs) names.push_back("^" + graph.node(input).name);
  return names;
}

void EncodeTiming(const OpGraph& graph, const NodeTiming& timing, proto::NodeExecStats& stats) {
  const OpNode& node = graph.node(timing.node);
  stats.set_node_name(node.name);
  stats.set_timeline_label(absl::StrCat(node.name, " = ", node.op, "(",
                                        absl::StrJoin(InputNames(graph, node), ", "), ")"));
  stats.set_all_start_micros(absl::ToUnixMicros(timing.start));
  stats.set_all_start_nanos(absl::ToUnixNanos(timing.start));
  const absl::Duration elapsed = timing.end - timing.start;
  stats.set_op_end_rel_micros(absl::ToInt64Microseconds(elapsed));
  stats.set_all_end_rel_micros(absl::ToInt64Microseconds(elapsed));
  stats.set_op_end_rel_nanos(absl::ToInt64Nanoseconds(elapsed));
  stats.set_all_end_rel_nanos(absl::ToInt64Nanoseconds(elapsed));
}

}  // namespace

void AddStepStats(const Program& program, absl::Span<const DeviceName> devices,
                  absl::Span<const NodeTiming> trace, proto::RunMetadata& metadata) {
  std::vector<proto::DeviceStepStats*> by_device(devices.size());
  for (const NodeTiming& timing : trace) {
    proto::DeviceStepStats*& stats = by_device[timing.device];
    if (stats == nullptr) {
      stats = metadata.mutable_step_stats()->add_dev_stats();
      stats->set_device(FullName(devices[timing.device]));
    }
    EncodeTiming(program.graph(), timing, *stats->add_node_stats());
  }
}

void AddPartitionGraphs(const Program& program, absl::Span<const DeviceName> devices,
                        proto::RunMetadata& metadata) {
  std::map<int, std::set<OpId>> by_device;  // A constant may be in several clusters.
  for (const Cluster& cluster : program.partition().clusters) {
    by_device[cluster.device].insert(cluster.subgraph.nodes.begin(), cluster.subgraph.nodes.end());
  }
  for (const auto& [device, ids] : by_device) {
    proto::GraphDef& graph_def = *metadata.add_partition_graphs();
    for (OpId id : ids) {
      const OpNode& node = program.graph().node(id);
      proto::NodeDef& def = *graph_def.add_node();
      def.set_name(node.name);
      def.set_op(node.op);
      def.set_device(FullName(devices[device]));
      for (const std::string& input : InputNames(program.graph(), node)) def.add_input(input);
    }
  }
}

}  // namespace kiln
