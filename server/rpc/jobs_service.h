#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/rpc/metrics.h"

namespace kiln {

// kiln.v1.Jobs, which at once resumes the unfinished jobs in `state_dir`. If that is empty, each
// call fails and says why. Jobs may use the files that the engine's graphs may, and the state must
// not be among them. The engine and the metrics must outlive it.
absl::StatusOr<std::unique_ptr<grpc::Service>> NewJobsService(Engine& engine, Metrics& metrics,
                                                              const std::string& state_dir);

}  // namespace kiln
