#pragma once

#include <atomic>

#include "absl/container/node_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "base/ticker.h"

namespace kiln {

// Watches the sockets whose threads cannot: it cuts off a client that sends a byte now and then to
// stay connected, and notices one that hangs up while its answer is computed. Thread-safe.
class SocketWatch {
 public:
  class Socket {
   public:
    void CutOffAt(absl::Time time) { cut_off_nanos_ = absl::ToUnixNanos(time); }
    bool has_hung_up() const { return has_hung_up_; }

   private:
    friend SocketWatch;
    std::atomic<int64_t> cut_off_nanos_ = absl::ToUnixNanos(absl::InfiniteFuture());
    std::atomic<bool> has_hung_up_ = false;
  };

  // The result lasts until Remove, which must come before the descriptor is closed.
  Socket& Add(int descriptor) ABSL_LOCKS_EXCLUDED(mu_);
  void Remove(int descriptor) ABSL_LOCKS_EXCLUDED(mu_);

 private:
  void Look() ABSL_LOCKS_EXCLUDED(mu_);

  absl::Mutex mu_;
  absl::node_hash_map<int, Socket> sockets_ ABSL_GUARDED_BY(mu_);
  Ticker ticker_{absl::Milliseconds(500), [this] { Look(); }};
};

}  // namespace kiln
