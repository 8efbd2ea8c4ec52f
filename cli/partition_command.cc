#include <algorithm>
#include <limits>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/encapsulate.h"
#include "cli/notice.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/cluster.h"
#include "compiler/partition/force_clusters.h"
#include "formats/granted_file.h"
#include "proto/graph_codec.h"
#include "server/engine/engine.h"
#include "server/models/graph_ends.h"

namespace kiln {
namespace {

// TensorFlow's functions take neither references nor part of a loop frame.
absl::Status CheckEncapsulable(const OpNode& node) {
  const auto refuse = [&](absl::string_view what) {
    return Blame(node, absl::UnimplementedError(absl::StrCat("cannot encapsulate ", what)));
  };
  const OpInfo* op = FindOp(node.op);
  if (op == nullptr) return refuse("a graph that calls a function by its name");
  if (node.op == "Enter" || node.op == "RefEnter") {
    return refuse("a loop of Enter and Exit nodes: export it as a While");
  }
  if (std::ranges::any_of(op->signature.outputs, &ArgSpec::is_ref)) {
    return refuse("a graph with reference variables: freeze it, or use resource variables");
  }
  return absl::OkStatus();
}

// As the engine would partition the job, but on the nodes that the file has.
absl::StatusOr<Partition> PartitionAsWritten(const Job& job, const Cut& cut,
                                             absl::Span<const DeviceName> devices) {
  const OpGraph& graph = *job.graph;
  for (OpId id : NeededNodes(graph, cut)) KILN_RETURN_IF_ERROR(CheckEncapsulable(graph.node(id)));
  KILN_ASSIGN_OR_RETURN(Pins pins,
                        ResolvePins(graph, devices, job.spec.place, job.spec.soft_placement));
  KILN_ASSIGN_OR_RETURN(PrunedGraph pruned, Prune(graph, cut));
  // Inside a function, it could no longer be fed.
  for (NeededOp& op : pruned.ops) op.is_host = op.is_host || IsOptionalInput(graph.node(op.id));
  KILN_RETURN_IF_ERROR(ForceClusters(graph, pruned, pins));
  return FormClusters(pruned, PlaceBesideNeighbours(pruned, pins));
}

absl::Status WriteGraph(const proto::GraphDef& graph, const std::string& path) {
  if (graph.ByteSizeLong() > std::numeric_limits<int>::max()) {
    return absl::ResourceExhaustedError("the graph is over TensorFlow's limit of 2 GiB");
  }
  FileAccess anywhere;  // The user has named the file.
  KILN_RETURN_IF_ERROR(anywhere.Grant("/", FileAccess::kWrite));
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<DraftFile> file, DraftFile::Create(path, anywhere));
  KILN_RETURN_IF_ERROR(file->Append(SerializeGraphDef(graph)));
  return file->Commit();
}

}  // namespace

absl::Status PartitionCommand(const PartitionFlags& flags) {
  KILN_ASSIGN_OR_RETURN(const Job job, LoadJob(flags.job, MissingFeeds::kStandIn));
  if (!job.file.is_graph_def()) {
    return absl::UnimplementedError(job.model + ": only a GraphDef can be partitioned");
  }
  KILN_ASSIGN_OR_RETURN(proto::GraphDef original, ReadGraphDef(flags.job.model));
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Engine> engine, Engine::Create(flags.engine));
  KILN_ASSIGN_OR_RETURN(const Cut cut,
                        FindCut(*job.graph, job.spec.feeds, job.spec.fetches, job.spec.targets));
  KILN_ASSIGN_OR_RETURN(const Partition partition, PartitionAsWritten(job, cut, engine->devices()));
  KILN_ASSIGN_OR_RETURN(
      const proto::GraphDef graph,
      Encapsulate(std::move(original), *job.graph, cut, partition, engine->devices()));
  KILN_RETURN_IF_ERROR(WriteGraph(graph, flags.out));
  const auto hosts = std::ranges::count(partition.clusters, true, &Cluster::is_host);
  Notice("wrote %s; clusters as functions: %d, nodes left outside: %d", flags.out,
         partition.clusters.size() - hosts, hosts);
  return absl::OkStatus();
}

}  // namespace kiln
