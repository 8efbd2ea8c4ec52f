// Tensors whose first axis is rows.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/tensor.h"

namespace kiln {

TensorType RowType(const Tensor& rows);

// Shares the bytes.
Tensor SliceRows(const Tensor& rows, int64_t first, int64_t count);

// Exactly `count` rows: those that there are, and then the same again.
absl::StatusOr<Tensor> RepeatRows(const Tensor& rows, int64_t count);

// Takes at least one. Fails if their rows differ in type.
absl::StatusOr<Tensor> ConcatRows(absl::Span<const Tensor> pieces);

}  // namespace kiln
