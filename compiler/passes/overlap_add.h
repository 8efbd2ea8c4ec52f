#pragma once

#include <cstdint>

#include "compiler/ir/builder.h"

namespace kiln {

// The converse of taking windows: replaces `axis` and the next with one axis of `extent`, in which
// element (o, k) is added at o * stride + k * dilation. `x` has elements, and they all fit. It is
// made of pads, views and at most one sum.
Value OverlapAdd(Value x, int64_t axis, int64_t stride, int64_t dilation, int64_t extent);

}  // namespace kiln
