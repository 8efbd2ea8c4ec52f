#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/graph/op_graph.h"
#include "compiler/partition/cut.h"

namespace kiln {

// What becomes of a check on the whole batch, such as that its greatest element is positive.
enum class BatchChecks : bool {
  kIgnore,
  kRefuse,  // Unless each part of a batch that passes it would pass it too.
};

// OK if, at any batch size, row i of each fetch depends on row i of the feeds alone. Otherwise
// FAILED_PRECONDITION, naming the first node at which that cannot be shown. `graph` has been
// expanded, and `rows` has the type of one row of each feed.
absl::Status ShowRowsIndependent(const OpGraph& graph, const Cut& cut,
                                 absl::Span<const TensorType> rows,
                                 BatchChecks checks = BatchChecks::kIgnore);

}  // namespace kiln
