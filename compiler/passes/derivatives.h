// Reverse-mode differentiation over the primitives.
#pragma once

#include <vector>

#include "absl/types/span.h"
#include "compiler/ir/builder.h"

namespace kiln {

// Builds the gradient of sum(outputs * cotangents) with respect to each of `inputs`, in their
// builder. A cotangent has its output's type, or is unset for zero.
//
// The inputs count as independent. As nodes are interned, each should be a param, or else a node
// that the formula cannot have made by itself. They may have any dtype where the formula only moves
// and adds them. A path through a primitive with no derivative fails with UNIMPLEMENTED.
//
// At a tie, a binary max or min favours its first operand, and a reduction shares equally. What a
// select rejects contributes exactly 0, even where its derivative is infinite.
std::vector<Value> Pullback(absl::Span<const Value> outputs, absl::Span<const Value> cotangents,
                            absl::Span<const Value> inputs);

}  // namespace kiln
