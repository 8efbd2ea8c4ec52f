#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"

namespace kiln {

// Keeps up to `capacity` values that are costly to make, dropping the least recently used.
// Thread-safe. Callers that miss on the same key share one call of `make`.
template <typename Key, typename T>
class LruCache {
 public:
  using Result = absl::StatusOr<std::shared_ptr<T>>;

  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  // The result stays valid after eviction, for as long as it is held. `make` runs with no lock
  // held. Its error goes to its own caller alone, and is never cached.
  Result GetOrMake(const Key& key, absl::FunctionRef<Result()> make) ABSL_LOCKS_EXCLUDED(mu_) {
    if (std::shared_ptr<T> found = FindOrReserve(key)) return found;
    Result made = make();
    std::shared_ptr<T> evicted;  // Destroyed after the lock is released.
    absl::MutexLock lock(&mu_);
    made_.SignalAll();
    if (!made.ok()) {
      entries_.erase(key);
      return made;
    }
    recency_.push_front(key);
    entries_[key] = {*made, recency_.begin()};
    if (recency_.size() > capacity_) {
      evicted = std::move(entries_.extract(recency_.back()).mapped().value);
      recency_.pop_back();
    }
    return made;
  }

  // Null if `key` is absent or still being made.
  std::shared_ptr<T> Find(const Key& key) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    auto it = entries_.find(key);
    return it == entries_.end() || it->second.value == nullptr ? nullptr : Touch(it->second);
  }

  size_t size() const ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    return recency_.size();
  }

 private:
  struct Entry {
    std::shared_ptr<T> value;  // Null while it is being made.
    typename std::list<Key>::iterator position;
  };

  std::shared_ptr<T> FindOrReserve(const Key& key) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    while (true) {
      auto [it, reserved] = entries_.try_emplace(key);
      if (reserved) return nullptr;
      if (it->second.value != nullptr) return Touch(it->second);
      made_.Wait(&mu_);
    }
  }

  std::shared_ptr<T> Touch(Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    recency_.splice(recency_.begin(), recency_, entry.position);
    return entry.value;
  }

  const size_t capacity_;
  mutable absl::Mutex mu_;
  absl::CondVar made_;
  absl::flat_hash_map<Key, Entry> entries_ ABSL_GUARDED_BY(mu_);
  std::list<Key> recency_ ABSL_GUARDED_BY(mu_);  // Most recent first.
};

}  // namespace kiln
