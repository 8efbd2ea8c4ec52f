#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "base/object.h"

namespace kiln {

// Variables and tables by container and name, so that they outlive a run. Thread-safe.
class ResourceStore {
 public:
  // The empty container is the default one. `make` runs under the store's lock.
  std::shared_ptr<Object> GetOrMake(absl::string_view container, absl::string_view name,
                                    absl::FunctionRef<std::shared_ptr<Object>()> make)
      ABSL_LOCKS_EXCLUDED(mu_);

  // Runs under way keep the resources that they hold.
  void Clear(absl::string_view container) ABSL_LOCKS_EXCLUDED(mu_);

 private:
  using Container = absl::flat_hash_map<std::string, std::shared_ptr<Object>>;

  absl::Mutex mu_;
  absl::flat_hash_map<std::string, Container> containers_ ABSL_GUARDED_BY(mu_);
};

}  // namespace kiln
