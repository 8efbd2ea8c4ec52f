#include "compiler/partition/cut.h"

#include "absl/container/flat_hash_set.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/instantiate.h"

namespace kiln {
namespace {

// A fed node need not be able to run. Where its dtype is unknown, its readers check the feed.
absl::StatusOr<DType> FeedDType(const OpNode& node, int port) {
  const absl::StatusOr<BoundOp> op = Bind(node);
  if (!op.ok()) return DType::kInvalid;
  if (port >= op->outputs.size()) return NoSuchOutput(node, port, op->outputs.size());
  const Port& output = op->outputs[port];
  return output.arg->is_ref ? output.referent : output.dtype;
}

}  // namespace

absl::StatusOr<Cut> FindCut(const OpGraph& graph, absl::Span<const std::string> feeds,
                            absl::Span<const std::string> fetches,
                            absl::Span<const std::string> targets) {
  if (fetches.empty() && targets.empty()) return Invalid("expected a fetch or a target, got none");
  Cut cut;
  absl::flat_hash_set<Endpoint> fed;
  for (const std::string& name : feeds) {
    KILN_ASSIGN_OR_RETURN(const Endpoint feed, graph.FindEndpoint(name));
    const OpNode& node = graph.node(feed.node);
    if (!fed.insert(feed).second) {
      return Blame(node, Invalid("output %d is fed more than once", feed.port));
    }
    KILN_ASSIGN_OR_RETURN(cut.feed_dtypes.emplace_back(), FeedDType(node, feed.port));
    cut.feeds.push_back(feed);
  }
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
