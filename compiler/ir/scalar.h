// The reference meaning of the elementwise primitives, one element at a time.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"
#include "compiler/ir/prim.h"

namespace kiln {

// An element in one of two compute types. Floats use `real`; bools and integers use `bits`,
// extended to 64 according to their sign.
struct Scalar {
  double real = 0;
  int64_t bits = 0;

  static Scalar Load(DType dtype, const std::byte* data, int64_t index);
  // Rounds or wraps to `dtype`.
  void Store(DType dtype, std::byte* data, int64_t index) const;
};

// Applies a unary, binary or comparing primitive to operands of `dtype`.
Scalar Apply(Prim prim, DType dtype, Scalar a, Scalar b = {});

}  // namespace kiln
