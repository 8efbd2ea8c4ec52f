#include <utility>

#include "base/status.h"
#include "cli/runner.h"
#include "client/client.h"

namespace kiln {
namespace {

client::RunSpec ToRunSpec(const Job& job) {
  client::RunSpec spec{.fetches = job.spec.fetches,
                       .targets = job.spec.targets,
                       .soft_placement = job.spec.soft_placement,
                       .replicas = job.spec.replicas};
  for (size_t i = 0; i < job.feeds.size(); ++i) {
    spec.feeds.emplace_back(job.spec.feeds[i], job.feeds[i]);
  }
  for (const PlacementRule& rule : job.spec.place)
    spec.place.push_back({rule.pattern, rule.device});
  return spec;
}

class RemoteRunner final : public Runner {
 public:
  RemoteRunner(const RunnerFlags& flags, client::Graph graph, client::RunSpec spec)
      : client_(flags.server, flags.client), graph_(std::move(graph)), spec_(std::move(spec)) {}

  absl::Status Run(absl::FunctionRef<void(Result)> on_result, absl::Duration timeout) override {
    spec_.timeout = timeout;
    for (absl::StatusOr<client::Result>& result : client_.Run(graph_, spec_)) {
      KILN_RETURN_IF_ERROR(result.status());
      on_result({result->index, std::move(result->value), result->device, result->cluster});
    }
    return absl::OkStatus();
  }

 private:
  const client::Client client_;
  const client::Graph graph_;
  client::RunSpec spec_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Runner>> NewRemoteRunner(const Job& job, const RunnerFlags& flags) {
  if (!job.file.is_graph_def()) {
    return absl::UnimplementedError(job.model +
                                    ": only a GraphDef can be sent to a server. Any other "
                                    "model runs here, without --server");
  }
  KILN_ASSIGN_OR_RETURN(client::Graph graph, client::Graph::Load(job.model));
  return std::make_unique<RemoteRunner>(flags, std::move(graph), ToRunSpec(job));
}

}  // namespace kiln
