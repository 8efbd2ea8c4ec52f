#include "client/client.h"

#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "client/connection.h"
#include "client/single_run.h"

namespace kiln::client {

Client::Client(const std::string& address, const ClientOptions& options)
    : connection_(std::make_shared<Connection>(address, options)) {}

absl::Status Client::CheckHealth(absl::Duration timeout) const {
  return connection_->CheckHealth({.deadline = absl::Now() + timeout});
}

absl::Status Client::Register(const Graph& graph, absl::Duration timeout) const {
  return connection_->Register(graph, {.deadline = absl::Now() + timeout});
}

ResultStream Client::Run(const Graph& graph, RunSpec spec) const {
  return StartSingleRun(connection_, graph, std::move(spec));
}

absl::StatusOr<Pipeline> Client::OpenPipeline(const Graph& graph) const {
  KILN_RETURN_IF_ERROR(Register(graph));
  return Pipeline(connection_, graph);
}

}  // namespace kiln::client
