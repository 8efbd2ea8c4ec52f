// Complex numbers in an IR that has none.
//
// Between ops, a complex value is one real Value of pairs (base/complex.h). An op takes it apart,
// and puts its result together again. Taking apart what was just put together gives back the very
// parts, so the pairs are interleaved only where they leave a cluster.
//
// The rows of ComplexOps() are written for pairs. Any other lowering whose row admits a complex
// dtype, as `any` does, must only move or add up its data: it is run once for each part.
#pragma once

#include <vector>

#include "compiler/ops/op_context.h"

namespace kiln {

// The parts have the same type.
struct ComplexValue {
  Value re;
  Value im;
};

ComplexValue SplitPairs(Value pairs);
Value JoinPairs(ComplexValue z);

bool IsWrittenForPairs(const OpDef& def);

// Runs a node's lowering, in whichever of the ways above it needs. Errors go to the builder.
std::vector<Value> ApplyLowering(const BoundOp& op, std::vector<Value> inputs,
                                 Interpreter& constants, Value& token);

}  // namespace kiln
