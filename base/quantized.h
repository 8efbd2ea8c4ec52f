// TensorFlow's quantized dtypes are integers under another name, which only some ops accept.
#pragma once

#include "base/dtype.h"

namespace kiln {

// The plain integer that a quantized dtype is stored as. Any other dtype is its own.
DType StorageDType(DType dtype);

inline bool IsQuantized(DType dtype) { return StorageDType(dtype) != dtype; }

}  // namespace kiln
