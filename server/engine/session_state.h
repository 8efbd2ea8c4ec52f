#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "base/file_access.h"
#include "compiler/ops/resource_store.h"

namespace kiln {

// What the programs of one session have in common. Thread-safe.
class SessionState {
 public:
  // Sessions with the same store share their variables and tables.
  SessionState(std::shared_ptr<ResourceStore> resources, FileAccess files)
      : resources_(std::move(resources)), files_(std::move(files)) {}

  ResourceStore& resources() const { return *resources_; }
  const FileAccess& files() const { return files_; }

  // What a node keeps between runs, such as a random stream's position.
  std::shared_ptr<void> NodeState(const std::string& node,
                                  absl::FunctionRef<std::shared_ptr<void>()> make)
      ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    std::shared_ptr<void>& state = node_states_[node];
    if (state == nullptr) state = make();
    return state;
  }

 private:
  const std::shared_ptr<ResourceStore> resources_;
  const FileAccess files_;
  absl::Mutex mu_;
  absl::flat_hash_map<std::string, std::shared_ptr<void>> node_states_ ABSL_GUARDED_BY(mu_);
};

}  // namespace kiln
