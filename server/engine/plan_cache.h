#pragma once

#include <memory>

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

// One cluster's executables, by the types of its arguments, the values that decide its shapes, and
// its weights.
// Thread-safe. Everything given to the constructor must outlive it.
class PlanCache {
 public:
  PlanCache(Engine& engine, const OpGraph& graph, const Cluster& cluster);

  // Lowers and compiles the cluster if no plan fits `args`.
  absl::StatusOr<std::shared_ptr<const Executable>> For(absl::Span<const Tensor> args);

 private:
  struct Key {
    absl::InlinedVector<Argument, 4> args;

    bool operator==(const Key& other) const;
    template <typename H>
    friend H AbslHashValue(H state, const Key& key) {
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
  };

  absl::StatusOr<std::shared_ptr<const Executable>> Compile(const Key& key) const;

  Engine& engine_;
  const OpGraph& graph_;
  const Cluster& cluster_;
  LruCache<Key, const Executable> plans_;
};

}  // namespace kiln
