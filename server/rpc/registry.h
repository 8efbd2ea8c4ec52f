#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "base/limits.h"
#include "compiler/graph/op_graph.h"

namespace kiln {

struct RegistryLimits {
  int64_t entries = LimitOf(Limit::kGraphs);
  int64_t bytes = LimitOf(Limit::kMemoryBytes) / 4;
};

// Roughly, the memory that a graph takes.
int64_t GraphBytes(const OpGraph& graph);

// Holds what clients leave with the daemon, by name. Clients vanish without saying so, and refusing
// new ones would then end the service; so past its limits it drops the least recently used entries,
// though never the latest. A value stays valid for as long as it is held. Thread-safe.
template <typename T>
class Registry {
 public:
  explicit Registry(RegistryLimits limits) : limits_(limits) {}

  // Returns the value now under `key`, which is the earlier one if there was one.
  std::shared_ptr<T> Add(const std::string& key, std::shared_ptr<T> value, int64_t bytes) {
    Entries dropped;  // Destroyed after the lock is released.
    absl::MutexLock lock(&mu_);
    if (Entry* entry = Touch(key)) return entry->value;
    entries_.push_front({key, value, bytes});
    index_.emplace(key, entries_.begin());
    bytes_ += bytes;
    dropped = Trim();
    return value;
  }

  // Null if `key` is absent.
  std::shared_ptr<T> Find(absl::string_view key) {
    absl::MutexLock lock(&mu_);
    const Entry* entry = Touch(key);
    return entry != nullptr ? entry->value : nullptr;
  }

  // Null if `key` is absent.
  std::shared_ptr<T> Remove(absl::string_view key) {
    Entries dropped;
    absl::MutexLock lock(&mu_);
    if (Touch(key) == nullptr) return nullptr;
    Drop(entries_.begin(), dropped);
    return dropped.front().value;
  }

  // Most recently used first.
  std::vector<std::shared_ptr<T>> List() const {
    std::vector<std::shared_ptr<T>> values;
    absl::MutexLock lock(&mu_);
    for (const Entry& entry : entries_) values.push_back(entry.value);
    return values;
  }

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<T> value;
    int64_t bytes;
  };
  using Entries = std::list<Entry>;

  Entry* Touch(absl::string_view key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &entries_.front();
  }

  void Drop(typename Entries::iterator entry, Entries& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    index_.erase(entry->key);
    bytes_ -= entry->bytes;
    dropped.splice(dropped.end(), entries_, entry);
  }

  Entries Trim() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    Entries dropped;
    while (entries_.size() > 1 && (entries_.size() > limits_.entries || bytes_ > limits_.bytes)) {
      Drop(std::prev(entries_.end()), dropped);
    }
    return dropped;
  }

  const RegistryLimits limits_;
  mutable absl::Mutex mu_;
  Entries entries_ ABSL_GUARDED_BY(mu_);  // Most recently used first.
  absl::flat_hash_map<std::string, typename Entries::iterator> index_ ABSL_GUARDED_BY(mu_);
  int64_t bytes_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace kiln
