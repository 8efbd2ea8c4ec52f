// What the handlers of every service share.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/status.h>

#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/rpc/metrics.h"

namespace kiln {

// The status of a call: ErrorText under the same code.
grpc::Status ToGrpc(const absl::Status& status);

// Runs the body of a handler, and counts it under `method`.
grpc::Status Serve(Metrics& metrics, absl::string_view method,
                   absl::FunctionRef<absl::Status()> body);

// Lets a handler move tensors out of its request. gRPC parses each request into a mutable message
// that belongs to the one call, and only passes it on as const.
template <typename Request>
Request&& Take(const Request* request) {
  return std::move(*const_cast<Request*>(request));
}

// Tells whether the client still waits for a call. Thread-safe.
class CallWatch {
 public:
  explicit CallWatch(const grpc::ServerContext& context);

  // DEADLINE_EXCEEDED or CANCELLED once the call is over.
  absl::Status Check() ABSL_LOCKS_EXCLUDED(mu_);
  // The same, but it may notice a cancellation a millisecond late, which spares a short call the
  // cost of asking gRPC.
  absl::Status Poll() ABSL_LOCKS_EXCLUDED(mu_);

 private:
  const grpc::ServerContext& context_;
  const absl::Time deadline_;
  absl::Mutex mu_;  // Asking polls the call's queue, on which gRPC allows few threads at once.
  absl::Time last_alive_ ABSL_GUARDED_BY(mu_);
};

}  // namespace kiln
