#include "compiler/ops/resource_store.h"

namespace kiln {
namespace {

// TensorFlow names the default container after the job.
absl::string_view Canonical(absl::string_view container) {
  return container.empty() ? "localhost" : container;
}

}  // namespace

std::shared_ptr<Object> ResourceStore::GetOrMake(
    absl::string_view container, absl::string_view name,
    absl::FunctionRef<std::shared_ptr<Object>()> make) {
  absl::MutexLock lock(&mu_);
  std::shared_ptr<Object>& resource = containers_[Canonical(container)][name];
  if (resource == nullptr) resource = make();
  return resource;
}

void ResourceStore::Clear(absl::string_view container) {
  Container dropped;  // Destroyed after the lock is released.
  absl::MutexLock lock(&mu_);
  dropped.swap(containers_[Canonical(container)]);
}

}  // namespace kiln
