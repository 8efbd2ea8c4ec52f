// Compiled kernels, one per family.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/compile_clock.h"
#include "base/lru_cache.h"
#include "base/status.h"
#include "base/worker_pool.h"
#include "devices/device.h"
#include "devices/disk_cache.h"
#include "devices/llvm/code.h"

namespace kiln {

// Holds code as a device has loaded it, and keeps its image on disk. Thread-safe. Code outlives its
// eviction for as long as a plan holds it.
template <typename Loaded>
class FamilyCache {
 public:
  // A plan's need for the code of one family.
  struct Request {
    std::string key;
    std::function<void(Code&)> emit;
    std::shared_ptr<const Loaded>* destination;
  };

  virtual ~FamilyCache() = default;

  const Target& target() const { return target_; }

  // Fills every request's destination, reading or compiling the missing families side by side on
  // `pool`. Only one that is compiled counts as a miss.
  absl::StatusOr<KernelCacheStats> Resolve(const std::vector<Request>& requests, WorkerPool& pool) {
    std::vector<const Request*> missing;
    absl::flat_hash_map<absl::string_view, size_t> positions;  // In `missing`.
    for (const Request& request : requests) {
      *request.destination = families_.Find(request.key);
      if (*request.destination == nullptr &&
          positions.emplace(request.key, missing.size()).second) {
        missing.push_back(&request);
      }
    }

    std::vector<Result> compiled(missing.size());
    std::atomic<int64_t> misses = 0;
    const CompileClock* clock = CompileClock::Current();
    pool.ParallelFor(std::ssize(missing), [&](int64_t i) {
      compiled[i] = families_.GetOrMake(missing[i]->key, [&]() -> Result {
        KILN_RETURN_IF_ERROR(CompileClock::CheckTimeAndMemory(clock));
        KILN_ASSIGN_OR_RETURN(const std::string image, ImageFor(*missing[i], misses));
        return Load(image);
      });
    });

    for (const Request& request : requests) {
      if (*request.destination != nullptr) continue;
      KILN_ASSIGN_OR_RETURN(*request.destination, compiled[positions.at(request.key)]);
    }
    return KernelCacheStats{.hits = std::ssize(requests) - misses, .misses = misses};
  }

 protected:
  using Result = absl::StatusOr<std::shared_ptr<const Loaded>>;

  // `processor` names all that an image depends on beside its family. `disk` may be null. With
  // `dump_dir`, each family is compiled anew and dumped there.
  FamilyCache(const Target& target, std::string processor, std::unique_ptr<DiskCache> disk,
              std::string dump_dir)
      : target_(target),
        processor_(std::move(processor)),
        disk_(std::move(disk)),
        dump_dir_(std::move(dump_dir)) {}

 private:
  static constexpr size_t kCapacity = 4096;

  // As in jit.h.
  virtual absl::StatusOr<std::string> Compile(Code& code, absl::string_view suffix,
                                              const std::string& dump_dir) = 0;
  virtual Result Load(const std::string& image) = 0;

  absl::StatusOr<std::string> ImageFor(const Request& request, std::atomic<int64_t>& compiled) {
    const std::string key = absl::StrCat(processor_, " ", request.key);
    if (disk_ != nullptr && dump_dir_.empty()) {
      if (std::optional<std::string> image = disk_->Find(key)) return *std::move(image);
    }
    ++compiled;
    Code code(target_);
    request.emit(code);
    const std::string suffix = "_" + Fingerprint(key).substr(0, 8);  // Tells namesakes apart.
    KILN_ASSIGN_OR_RETURN(std::string image, Compile(code, suffix, dump_dir_));
    if (disk_ != nullptr) disk_->Store(key, image);
    return image;
  }

  const Target target_;
  const std::string processor_;
  const std::unique_ptr<DiskCache> disk_;
  const std::string dump_dir_;
  LruCache<std::string, const Loaded> families_{kCapacity};
};

}  // namespace kiln
