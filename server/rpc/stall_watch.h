#pragma once

#include <grpcpp/server_context.h>

#include <list>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/ticker.h"

namespace kiln {

// Cancels the calls whose clients hold a transfer up. gRPC would wait for ever, with a thread and
// the message's memory. Thread-safe.
class StallWatch {
 public:
  // Returns what `transfer` does, which fails soon after `allowance` has passed.
  bool Guard(grpc::ServerContext& context, absl::Duration allowance,
             absl::FunctionRef<bool()> transfer) ABSL_LOCKS_EXCLUDED(mu_) {
    Transfers own = {{&context, absl::Now() + allowance}};
    const auto entry = own.begin();
    Move(entry, own, transfers_);
    const bool done = transfer();
    Move(entry, transfers_, own);
    return done;
  }

 private:
  using Transfers = std::list<std::pair<grpc::ServerContext*, absl::Time>>;

  void Move(Transfers::iterator entry, Transfers& from, Transfers& to) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    to.splice(to.end(), from, entry);
  }

  void CancelLate() ABSL_LOCKS_EXCLUDED(mu_) {
    const absl::Time now = absl::Now();
    absl::MutexLock lock(&mu_);
    for (const auto& [context, deadline] : transfers_) {
      if (deadline < now) context->TryCancel();
    }
  }

  absl::Mutex mu_;
  Transfers transfers_;  // Guarded by mu_.
  Ticker ticker_{absl::Milliseconds(500), [this] { CancelLate(); }};
};

}  // namespace kiln
