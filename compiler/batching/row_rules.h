// How one op treats rows. Its inputs are neither dead nor mixed, and `batch` is a prime.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/batching/row_value.h"
#include "compiler/ops/bound_op.h"

namespace kiln {

// A lowering shows it.
RowValues RowsOfLoweredOp(const OpGraph& graph, OpId id, const BoundOp& op, const RowValues& inputs,
                          int64_t batch);

// A host op needs a rule. One that has a rule changes nothing that later rows could see.
bool HasRowRule(const OpNode& node);
RowValues RowsOfHostOp(const OpNode& node, const BoundOp& op, const RowValues& inputs,
                       int64_t batch);

}  // namespace kiln
