// XLA's gather and scatter, which move a window of an operand for each vector of start indices.
#pragma once

#include <vector>

#include "compiler/ops/op_context.h"

namespace kiln {

// Where windows start along each axis of an operand. All have the same dims, which count the
// windows. One that is unset is 0.
using Starts = std::vector<Value>;

// Gives [windows.., sizes..]. A start is clamped so that its window fits.
Value ReadWindows(Value x, const Starts& starts, DimSpan windows, DimSpan sizes);

// Combines `updates`, which are [windows.., sizes..], into `x`. Every window must fit.
Value WriteWindows(Value x, const Starts& starts, Value updates, Prim combiner);

// The meaning of the attribute `dimension_numbers`, for one operand and its indices. Misuse fails
// `op`, after which no method may be called.
class Indexing {
 public:
  Indexing(OpContext& op, Value operand, Value indices);

  const Starts& starts() const { return starts_; }
  const Dims& windows() const { return windows_; }

  // Between [windows.., sizes..] and a gather's result or a scatter's updates.
  Value ToResult(Value read) const;
  Value FromUpdates(Value updates) const;

 private:
  OpContext& op_;
  Starts starts_;
  Dims windows_;
  Dims kept_axes_;    // Of the operand: those that a window shows.
  Dims result_axes_;  // Where the result has each of [windows.., kept sizes..].
};

}  // namespace kiln
