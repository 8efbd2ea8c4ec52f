#pragma once

#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/lru_cache.h"
#include "compiler/partition/partition.h"
#include "devices/device.h"
#include "server/engine/engine.h"

namespace kiln {

inline bool IsKnownByAddress(const Tensor& value) {
  return value.is_weight() && value.bytes() > kSmallConstantBytes;
}

// What a plan is made for: the types of its arguments, the values that decide its shapes, and its
// weights.
struct PlanKey {
  // `needs_value` has an entry for each argument.
  PlanKey(absl::Span<const Tensor> tensors, const std::vector<bool>& needs_value);
  // Call this before keeping the key. A feed may be a view of a whole request.
  absl::Status CopySmallValues();

  bool operator==(const PlanKey& other) const;
  template <typename H>
  friend H AbslHashValue(H state, const PlanKey& key) {
    for (const auto& [type, value] : key.args) {
      state = H::combine(std::move(state), type);
      if (!value.has_value()) continue;
      if (IsKnownByAddress(value)) {
        state = H::combine(std::move(state), value.data());
      } else if (!IsBoxed(type.dtype)) {  // Pointers differ between equal tensors.
        state = H::combine(std::move(state), value.raw());
      }
    }
    return state;
  }

  absl::InlinedVector<Argument, 4> args;
};

// One cluster's executables.
// Thread-safe. Everything given to the constructor must outlive it.
class PlanCache {
 public:
  PlanCache(Engine& engine, const OpGraph& graph, const Cluster& cluster);

  // Lowers and compiles the cluster if no plan fits `args`.
  absl::StatusOr<std::shared_ptr<const Executable>> For(absl::Span<const Tensor> args);

 private:
  absl::StatusOr<std::shared_ptr<const Executable>> Compile(const PlanKey& key) const;

  Engine& engine_;
  const OpGraph& graph_;
  const Cluster& cluster_;
  LruCache<PlanKey, const Executable> plans_;
};

}  // namespace kiln
