// Differentiates one op, by lowering it and pulling cotangents back through its primitives.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/ops/op_context.h"

namespace kiln {

// An input of the op to differentiate. One that its signature marks `const` must be a Tensor.
struct ForwardInput {
  ForwardInput(Value value) : value(value) {}                       // NOLINT(google-explicit-*)
  ForwardInput(Tensor constant) : constant(std::move(constant)) {}  // NOLINT(google-explicit-*)

  Value value;
  Tensor constant;
};

// The gradients for the inputs numbered `wanted`, as Values of `op`, which gets any error and
// repeats the checks of `forward`. That must be a lowering. There is a cotangent for each of its
// outputs, of the same type or unset.
std::vector<Value> Backprop(OpContext& op, const BoundOp& forward,
                            absl::Span<const ForwardInput> inputs, DimSpan wanted,
                            absl::Span<const Value> cotangents);

// For TensorFlow's gradient ops: the same for one input and the first output of the op named
// `forward`. That takes the attributes of `op`, and its T from the first input.
Value InputGradient(OpContext& op, std::string forward, absl::Span<const ForwardInput> inputs,
                    int wanted, Value cotangent);

}  // namespace kiln
