// Reads and writes single elements of any bool or numeric dtype through two wide types.
//
// These are also the rules of the `convert` primitive. Floats round to nearest even, the halves by
// way of float32. Integers wrap. Anything but zero is true. A float becomes an integer as it does
// in TensorFlow on x86: it is truncated to int32 (to int64 for uint32 and the 64-bit types), where
// NaN and values out of range give the lowest integer, and the result wraps.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"

namespace kiln {

double LoadDouble(DType dtype, const std::byte* data, size_t index);
int64_t LoadInt(DType dtype, const std::byte* data, size_t index);  // A uint64 keeps its bits.

void StoreDouble(DType dtype, std::byte* data, size_t index, double value);
void StoreInt(DType dtype, std::byte* data, size_t index, int64_t value);

}  // namespace kiln
