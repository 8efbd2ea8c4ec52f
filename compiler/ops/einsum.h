// Products of tensors, as one `dot` between views.
#pragma once

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "compiler/ir/formula.h"

namespace kiln {

// As Dot. If the whole batch shares one right side, the batch becomes rows of a single product.
Value BatchedDot(Value a, Value b);

// Evaluates an explicit equation such as "...ij,jk->...ik" on one or two operands. A repeated label
// means a diagonal, in an operand or in the result. Only the axes under an ellipsis broadcast.
// Misuse fails the builder.
Value Einsum(absl::string_view equation, absl::Span<const Value> operands);

}  // namespace kiln
