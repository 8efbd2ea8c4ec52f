#include "devices/cpu/kernel_cache.h"

#include "absl/container/flat_hash_map.h"
#include "base/status.h"

namespace kiln {

absl::StatusOr<KernelCacheStats> KernelCache::Resolve(const std::vector<CodeRequest>& requests,
                                                      WorkerPool& pool) {
  using Result = absl::StatusOr<std::shared_ptr<const MachineCode>>;
  std::vector<const CodeRequest*> missing;
  absl::flat_hash_map<absl::string_view, size_t> positions;  // In `missing`.
  for (const CodeRequest& request : requests) {
    *request.destination = families_.Find(request.key);
    if (*request.destination == nullptr && positions.emplace(request.key, missing.size()).second) {
      missing.push_back(&request);
    }
  }

  std::vector<Result> compiled(missing.size());
  pool.ParallelFor(std::ssize(missing), [&](int64_t i) {
    compiled[i] = families_.GetOrMake(missing[i]->key, [&]() -> Result {
      Code code(target_);
      missing[i]->emit(code);
      KILN_ASSIGN_OR_RETURN(MachineCode loaded, jit_->Compile(code));
      return std::make_shared<const MachineCode>(std::move(loaded));
    });
  });

  for (const CodeRequest& request : requests) {
    if (*request.destination != nullptr) continue;
    KILN_ASSIGN_OR_RETURN(*request.destination, compiled[positions.at(request.key)]);
  }
  return KernelCacheStats{.hits = std::ssize(requests) - std::ssize(missing),
                          .misses = std::ssize(missing)};
}

}  // namespace kiln
