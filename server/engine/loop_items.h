// The reads and writes of lists and arrays for many turns of a loop at once.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/ops/host_runtime.h"
#include "compiler/ops/items.h"
#include "compiler/partition/pure_turn.h"

namespace kiln {

// Has no value unless `handle` is a list or an array, and has that item set. Changes nothing.
Tensor PeekItem(const Tensor& handle, int64_t index);

// The items at `indices`, a row each, up to the first that is missing or not of `type`.
absl::StatusOr<Tensor> PeekItems(const Tensor& handle, const Tensor& indices,
                                 const TensorType& type);

// One input of an effect, for some turns.
struct TurnRecord {
  Tensor value;
  bool is_steady;  // Otherwise `value` has a row for each turn.

  Tensor At(int64_t turn) const { return is_steady ? value : ItemAtRow(value, turn); }
};

// Runs the effects of `turns` turns. Lists in `args`, which are the loop's, get their new values.
// `graph` is the one that `turn` was made from.
absl::Status ReplayEffects(const OpGraph& graph, const PureTurn& turn, int64_t turns,
                           absl::Span<const TurnRecord> records, absl::Span<Tensor> args,
                           HostRuntime& runtime);

}  // namespace kiln
