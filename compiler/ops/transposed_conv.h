#pragma once

#include "compiler/ops/sliding.h"

namespace kiln {

// The gradient of Conv(PadImage(image, sliding, 0), filter, ...) with respect to an image of
// `dims`, given the gradient `y` of its result. The shapes must agree with each other.
Value TransposedConv(Value y, Value filter, const Sliding& sliding, DimSpan dims);

}  // namespace kiln
