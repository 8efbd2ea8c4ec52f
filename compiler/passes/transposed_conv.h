// The two gradients of a convolution, each as convolutions. `y` is the cotangent of the result, and
// the shapes must agree with each other.
#pragma once

#include "compiler/ir/formula.h"

namespace kiln {

// Each field has one entry per spatial axis.
struct ConvSteps {
  Dims stride;
  Dims dilation;
  Dims low;  // The zeros that were put before the image.
};

// For an image of `dims`, before its padding.
Value TransposedConv(Value y, Value filter, const ConvSteps& steps, DimSpan dims);

// For a filter of `dims`. Here `image` includes its padding, and nothing is empty.
Value ConvFilterGradient(Value y, Value image, const ConvSteps& steps, DimSpan dims);

}  // namespace kiln
