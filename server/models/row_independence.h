#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "base/shape.h"
#include "compiler/batching/independence.h"
#include "server/engine/program.h"

namespace kiln {

// OK if the compiler can show that, at any batch size, row i of each fetch depends on row i of the
// feeds alone. Then batches may be split and merged, and only rounding changes. Otherwise it is
// FAILED_PRECONDITION, with the reason and the node at fault.
//
// `rows` has the type of one row of each feed. Nothing is run, and no variable is changed.
absl::Status CheckRowsAreIndependent(const Program& program, absl::Span<const TensorType> rows,
                                     BatchChecks checks = BatchChecks::kIgnore);

}  // namespace kiln
