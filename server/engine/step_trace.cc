#include "server/engine/step_trace.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace kiln {
namespace {

// The time of all that this thread has reported, and of reporting it. What a step does not add to
// this, it spent itself.
thread_local absl::Duration accounted;

}  // namespace

void StepTrace::Begin(RunHooks& hooks) {
  hooks.on_kernel = [this](KernelEvent kernel) {
    if (cluster_.is_host) kernel.origins = cluster_.subgraph.nodes;
    Report(Activity::Kind::kKernel, kernel, kernel.end - kernel.start);
  };
  accounted_at_start_ = accounted;
  start_ = absl::Now();
}

void StepTrace::End() const {
  const absl::Time end = absl::Now();
  const auto& nodes = cluster_.subgraph.nodes;
  const absl::string_view name =
      cluster_.is_host ? absl::string_view(graph_.node(nodes[0]).op) : "cluster";
  Report(cluster_.is_host ? Activity::Kind::kHostOp : Activity::Kind::kCluster,
         {name, nodes, start_, end}, end - start_ - (accounted - accounted_at_start_));
}

void StepTrace::Report(Activity::Kind kind, const KernelEvent& event,
                       absl::Duration own_time) const {
  on_activity_({kind, graph_, function_, cluster_.device, event, own_time});
  accounted += own_time + (absl::Now() - event.end);
}

std::string QualifiedName(absl::string_view function, const OpNode& node) {
  // A loop's turn is named beside its nodes, which have their whole names already.
  const absl::string_view folder = function.substr(0, function.rfind('/') + 1);
  const bool is_whole =
      function.empty() || (!folder.empty() && absl::StartsWith(node.name, folder));
  return is_whole ? node.name : absl::StrCat(function, "/", node.name);
}

}  // namespace kiln
