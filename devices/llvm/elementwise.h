// The elementwise primitives as vector code, with the meaning that compiler/ir/prim.h gives them.
#pragma once

#include "absl/types/span.h"
#include "devices/llvm/code.h"

namespace kiln {

// `dtype` is the result's.
Expr EmitElementwise(Prim prim, DType dtype, absl::Span<const Expr> operands);

}  // namespace kiln
