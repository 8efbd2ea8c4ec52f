#include "server/rpc/call.h"

#include "absl/time/clock.h"
#include "base/status.h"
#include "server/rpc/errors.h"

namespace kiln {

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), ErrorText(status)};
}

grpc::Status Serve(Metrics& metrics, absl::string_view method,
                   absl::FunctionRef<absl::Status()> body) {
  const absl::Time start = absl::Now();
  const absl::Status status = body();
  metrics.RecordRequest(method, status.code(), absl::Now() - start);
  return ToGrpc(status);
}

CallWatch::CallWatch(const grpc::ServerContext& context)
    : context_(context),
      deadline_(absl::FromChrono(context.deadline())),
      last_alive_(absl::Now()) {}

absl::Status CallWatch::Check() {
  KILN_RETURN_IF_ERROR(CheckDeadline(deadline_));
  absl::MutexLock lock(&mu_);
  if (context_.IsCancelled()) {
    last_alive_ = absl::InfinitePast();
    return absl::CancelledError("the call was cancelled");
  }
  last_alive_ = absl::Now();
  return absl::OkStatus();
}

absl::Status CallWatch::Poll() {
  if (absl::MutexLock lock(&mu_);
      absl::AbsDuration(absl::Now() - last_alive_) < absl::Milliseconds(1)) {
    return CheckDeadline(deadline_);
  }
  return Check();
}

}  // namespace kiln
