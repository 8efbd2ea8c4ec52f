#include "devices/cpu/kernel_cache.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/compile_clock.h"
#include "base/status.h"
#include "devices/llvm/debugger.h"
#include "devices/llvm/jit.h"

namespace kiln {

absl::StatusOr<std::string> KernelCache::ObjectFor(const CodeRequest& request,
                                                   std::atomic<int64_t>& compiled) {
  // Code uses the features of the target's processor, whatever more this one has.
  const std::string key = absl::StrCat(target_.llvm_cpu, " ", request.key);
  if (disk_ != nullptr && dump_dir_.empty()) {
    if (std::optional<std::string> object = disk_->Find(key)) return *std::move(object);
  }
  ++compiled;
  Code code(target_);
  request.emit(code);
  const std::string suffix = "_" + Fingerprint(key).substr(0, 8);  // Tells namesakes apart.
  KILN_ASSIGN_OR_RETURN(std::string object, CompileToObject(code, suffix, dump_dir_));
  if (disk_ != nullptr) disk_->Store(key, object);
  return object;
}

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
  std::atomic<int64_t> misses = 0;
  const CompileClock* clock = CompileClock::Current();
  pool.ParallelFor(std::ssize(missing), [&](int64_t i) {
    compiled[i] = families_.GetOrMake(missing[i]->key, [&]() -> Result {
      KILN_RETURN_IF_ERROR(CompileClock::Check(clock));
      KILN_ASSIGN_OR_RETURN(const std::string object, ObjectFor(*missing[i], misses));
      KILN_ASSIGN_OR_RETURN(MachineCode loaded, LoadObject(object));
      AddToPerfMap(loaded);
      return std::make_shared<const MachineCode>(std::move(loaded));
    });
  });

  for (const CodeRequest& request : requests) {
    if (*request.destination != nullptr) continue;
    KILN_ASSIGN_OR_RETURN(*request.destination, compiled[positions.at(request.key)]);
  }
  return KernelCacheStats{.hits = std::ssize(requests) - misses, .misses = misses};
}

}  // namespace kiln
