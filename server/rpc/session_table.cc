#include "server/rpc/session_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/limits.h"
#include "base/status.h"
#include "server/rpc/handle.h"
#include "server/rpc/registry.h"

namespace kiln {
namespace {

absl::Status UnknownSession(const std::string& handle) {
  return absl::AbortedError(absl::StrCat(
      "session \"", handle, "\" is unknown: it was closed, it was idle for longer than ",
      PrintLimit(Limit::kIdleSeconds),
      " or than a full daemon allows, or the daemon has restarted"));
}

absl::Time IdleSince(const SessionTable::Entry& entry) {
  return entry.session.use_count() > 1 ? absl::InfiniteFuture() : entry.last_use;
}

}  // namespace

absl::Status SessionTable::MakeRoom(int sessions, int64_t bytes, absl::Time now, Dropped& dropped) {
  while (true) {
    const bool too_many = std::ssize(entries_) + sessions > LimitOf(Limit::kSessions);
    if (!too_many && bytes_ + bytes <= LimitOf(Limit::kMemoryBytes) / 4) return absl::OkStatus();
    const auto idlest = std::min_element(
        entries_.begin(), entries_.end(),
        [](const auto& a, const auto& b) { return IdleSince(a.second) < IdleSince(b.second); });
    if (idlest != entries_.end() && IdleSince(idlest->second) < now - kYieldAfter) {
      Drop(idlest, dropped);
      continue;
    }
    if (too_many) return OverLimit(Limit::kSessions, "the number of sessions");
    return absl::ResourceExhaustedError("the sessions' graphs would take over a quarter of " +
                                        PrintLimit(Limit::kMemoryBytes));
  }
}

void SessionTable::Drop(Entries::iterator entry, Dropped& dropped) {
  bytes_ -= entry->second.bytes;
  dropped.push_back(std::move(entry->second.session));
  dropped.back()->Close();
  entries_.erase(entry);
}

absl::StatusOr<std::string> SessionTable::Add(std::shared_ptr<MasterSession> session,
                                              absl::Time now) {
  const int64_t bytes = GraphBytes(*session->graph());
  std::string handle = NewHandle();
  Dropped dropped;
  absl::MutexLock lock(&mu_);
  KILN_RETURN_IF_ERROR(MakeRoom(1, bytes, now, dropped));
  entries_[handle] = {std::move(session), ++added_, bytes, now};
  bytes_ += bytes;
  return handle;
}

absl::Status SessionTable::Resize(const std::string& handle, const OpGraph& graph) {
  const int64_t bytes = GraphBytes(graph);
  Dropped dropped;
  absl::MutexLock lock(&mu_);
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return UnknownSession(handle);
  Entry& entry = found->second;
  entry.last_use = absl::Now();  // So it cannot be the one to yield.
  KILN_RETURN_IF_ERROR(MakeRoom(0, bytes - entry.bytes, entry.last_use, dropped));
  bytes_ += bytes - std::exchange(entry.bytes, bytes);
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<MasterSession>> SessionTable::Find(const std::string& handle) {
  absl::MutexLock lock(&mu_);
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return UnknownSession(handle);
  found->second.last_use = absl::Now();
  return found->second.session;
}

absl::Status SessionTable::Close(const std::string& handle) {
  Dropped dropped;
  absl::MutexLock lock(&mu_);
  const auto found = entries_.find(handle);
  if (found == entries_.end()) return UnknownSession(handle);
  Drop(found, dropped);
  return absl::OkStatus();
}

void SessionTable::CloseAll() {
  Dropped dropped;
  absl::MutexLock lock(&mu_);
  while (!entries_.empty()) Drop(entries_.begin(), dropped);
}

void SessionTable::Expire(absl::Time now) {
  const absl::Time oldest = now - absl::Seconds(LimitOf(Limit::kIdleSeconds));
  Dropped dropped;
  absl::MutexLock lock(&mu_);
  for (auto next = entries_.begin(); next != entries_.end();) {
    const auto entry = next++;
    if (IdleSince(entry->second) > now) entry->second.last_use = now;
    if (entry->second.last_use < oldest) Drop(entry, dropped);
  }
}

std::vector<SessionTable::Entry> SessionTable::List() const {
  std::vector<Entry> all;
  absl::MutexLock lock(&mu_);
  for (const auto& [handle, entry] : entries_) all.push_back(entry);
  std::ranges::sort(all, {}, &Entry::number);
  return all;
}

}  // namespace kiln
