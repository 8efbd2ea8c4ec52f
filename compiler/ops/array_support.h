// What the families that move array elements have in common.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/strings/string_view.h"
#include "compiler/ops/op_context.h"

namespace kiln {

// The value of a `const` input that holds one integer, as a scalar or as a vector.
int64_t SingleIntInput(OpContext& op, int index);

// Amounts for the two ends of each axis.
struct Margins {
  Dims low;
  Dims high;
};

// Reads a `const` matrix of `count` rows of two non-negative amounts. After an error, all are 0.
Margins MarginsInput(OpContext& op, int index, int64_t count);

// a * b for extents. On overflow it is too large for any tensor, so the builder refuses it.
int64_t SaturatingProduct(int64_t a, int64_t b);

// One of the extents may be -1, for whatever fits.
Value ReshapeAsAsked(OpContext& op, Value x, DimSpan wanted);

// Undoes a Transpose: axis i becomes permutation[i].
Value Untranspose(Value x, DimSpan permutation);

// Joins runs of neighbouring axes. `runs` holds their lengths, which sum to the rank.
Value MergeAxes(Value x, DimSpan runs);

// Entry `index` of `axis`, without that axis.
Value IndexAxis(Value x, int64_t axis, int64_t index);

// The coordinates along `axis`, shaped to broadcast against `dims`. They are int32 where that
// leaves room to add and subtract a few of them, and int64 otherwise.
Value Coordinates(Builder& builder, DimSpan dims, int64_t axis);

// Fails the run, showing an offender, unless all of `indices` are in [0, limit). `what` names them.
void CheckInRange(OpContext& op, Value indices, int64_t limit, absl::string_view what);

}  // namespace kiln
