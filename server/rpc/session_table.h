#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "server/rpc/master_session.h"

namespace kiln {

// The open TensorFlow sessions, by handle. Their graphs may take a quarter of memory. Thread-safe.
class SessionTable {
 public:
  // Clients vanish without saying so, and would fill the table. So when it is full, a session that
  // has been idle for this long gives up its place.
  static constexpr absl::Duration kYieldAfter = absl::Minutes(10);

  struct Entry {
    std::shared_ptr<MasterSession> session;
    int64_t number;  // Unlike its handle, it may be shown to others.
    int64_t bytes;
    absl::Time last_use;
  };

  // Returns its handle, or RESOURCE_EXHAUSTED.
  absl::StatusOr<std::string> Add(std::shared_ptr<MasterSession> session,
                                  absl::Time now = absl::Now()) ABSL_LOCKS_EXCLUDED(mu_);
  // Fails, and changes nothing, if there is no room for the session's graph to become `graph`.
  absl::Status Resize(const std::string& handle, const OpGraph& graph) ABSL_LOCKS_EXCLUDED(mu_);

  // These fail with ABORTED on an unknown handle.
  absl::StatusOr<std::shared_ptr<MasterSession>> Find(const std::string& handle)
      ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status Close(const std::string& handle) ABSL_LOCKS_EXCLUDED(mu_);

  void CloseAll() ABSL_LOCKS_EXCLUDED(mu_);
  // Closes those that have been idle past the limit. One with a call in progress is not idle.
  void Expire(absl::Time now = absl::Now()) ABSL_LOCKS_EXCLUDED(mu_);

  std::vector<Entry> List() const ABSL_LOCKS_EXCLUDED(mu_);  // Oldest first.

 private:
  using Entries = absl::flat_hash_map<std::string, Entry>;
  using Dropped = std::vector<std::shared_ptr<MasterSession>>;  // To destroy with no lock held.

  absl::Status MakeRoom(int sessions, int64_t bytes, absl::Time now, Dropped& dropped)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Drop(Entries::iterator entry, Dropped& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  mutable absl::Mutex mu_;
  Entries entries_ ABSL_GUARDED_BY(mu_);
  int64_t bytes_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t added_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace kiln
