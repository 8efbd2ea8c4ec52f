#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/lru_cache.h"
#include "server/engine/routine.h"

namespace kiln {

// Decides whether the rows of a run may be shared among replicas. Thread-safe.
class RowSplit {
 public:
  // `whole` is the program without replicas.
  RowSplit(std::unique_ptr<Routine> whole, int replicas)
      : whole_(std::move(whole)), replicas_(replicas) {}

  Routine& whole() const { return *whole_; }

  // False if there are too few rows to share. Fails if sharing them could change a result.
  absl::StatusOr<bool> Admits(absl::Span<const Tensor> feeds);

 private:
  const std::unique_ptr<Routine> whole_;
  const int replicas_;
  LruCache<std::vector<TensorType>, const bool> independent_{64};  // By the types of one row.
};

}  // namespace kiln
