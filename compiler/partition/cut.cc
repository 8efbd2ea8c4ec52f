#include "compiler/partition/cut.h"

#include <map>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/strip.h"
#include "base/footprint.h"
#include "base/status.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/instantiate.h"

namespace kiln {
namespace {

// A fed node need not be able to run. Where its dtype is unknown, its readers check the feed.
absl::StatusOr<std::vector<DType>> FeedDTypes(const OpGraph& graph,
                                              absl::Span<const Endpoint> feeds) {
  std::map<OpId, std::vector<size_t>> by_node;  // Binding takes as long as a node has outputs.
  for (size_t i = 0; i < feeds.size(); ++i) by_node[feeds[i].node].push_back(i);
  std::vector<DType> dtypes(feeds.size(), DType::kInvalid);
  for (const auto& [id, positions] : by_node) {
    const absl::StatusOr<BoundOp> op = Bind(graph.node(id));
    if (!op.ok()) continue;
    for (const size_t i : positions) {
      const int port = feeds[i].port;
      if (port >= op->outputs.size()) return NoSuchOutput(graph.node(id), port, op->outputs.size());
      const Port& output = op->outputs[port];
      dtypes[i] = output.arg->is_ref ? output.referent : output.dtype;
    }
  }
  return dtypes;
}

}  // namespace

absl::StatusOr<Cut> FindCut(const OpGraph& graph, absl::Span<const std::string> feeds,
                            absl::Span<const std::string> fetches,
                            absl::Span<const std::string> targets) {
  if (fetches.empty() && targets.empty()) return Invalid("expected a fetch or a target, got none");
  // Each costs about as much as a node, however often it repeats.
  KILN_RETURN_IF_ERROR(CheckRoomForNodes(std::ssize(feeds) + std::ssize(fetches)));
  Cut cut;
  absl::flat_hash_set<Endpoint> fed;
  for (const std::string& name : feeds) {
    KILN_ASSIGN_OR_RETURN(const Endpoint feed, graph.FindEndpoint(name));
    const OpNode& node = graph.node(feed.node);
    if (!fed.insert(feed).second) {
      return Blame(node, Invalid("output %d is fed more than once", feed.port));
    }
    cut.feeds.push_back(feed);
  }
  KILN_ASSIGN_OR_RETURN(cut.feed_dtypes, FeedDTypes(graph, cut.feeds));
  for (const std::string& name : fetches) {
    KILN_ASSIGN_OR_RETURN(const Endpoint fetch, graph.FindEndpoint(name));
    if (fed.contains(fetch)) {
      return Blame(graph.node(fetch.node),
                   Invalid("output %d is both fed and fetched", fetch.port));
    }
    cut.fetches.push_back(fetch);
  }
  for (const std::string& name : targets) {
    KILN_ASSIGN_OR_RETURN(const Endpoint target, graph.FindEndpoint(absl::StripPrefix(name, "^")));
    cut.targets.push_back(target.node);
  }
  return cut;
}

absl::StatusOr<Cut> CutOf(const Function& function) {
  Cut cut{.feeds = function.args, .fetches = function.results, .targets = function.targets};
  for (const Endpoint arg : function.args) {
    KILN_ASSIGN_OR_RETURN(cut.feed_dtypes.emplace_back(),
                          DTypeOf(function.graph->node(arg.node), 0));
  }
  return cut;
}

absl::Status NoSuchOutput(const OpNode& node, int port, size_t count) {
  return Blame(node, Invalid("it has no output %d, only %d in all", port, count));
}

}  // namespace kiln
