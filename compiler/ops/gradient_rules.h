// The ops whose gradient is not that of their primitives: where TensorFlow settles a kink or a tie
// in its own way, or the lowering's route to the value is no route to its slope.
#pragma once

#include "compiler/ops/op_context.h"

namespace kiln {

// Gives the gradient for input `wanted`, from the cotangent of the first output. `op` has been
// lowered without error. A rule is unset where the primitives serve.
using GradientRule = Value (*)(OpContext& op, int wanted, Value cotangent);
GradientRule FindGradientRule(absl::string_view op);

Value MaxPoolGradient(OpContext& op, int wanted, Value cotangent);
Value DilationGradient(OpContext& op, int wanted, Value cotangent);
Value FakeQuantGradient(OpContext& op, int wanted, Value cotangent);
Value QuantizeAndDequantizeGradient(OpContext& op, int wanted, Value cotangent);

}  // namespace kiln
