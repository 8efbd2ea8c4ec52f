// Adds nodes to a graph, whatever order they come in.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/op_graph.h"

namespace kiln {

// Whether edges out of `node` may point backwards.
bool ClosesLoop(const OpNode& node);

// In the edges of `nodes`, node i goes by the provisional id graph.size() + i. Puts inputs first,
// keeping the order of nodes that already are, and returns the id that each one got. A cycle is an
// error that names it.
absl::StatusOr<std::vector<OpId>> Assemble(std::vector<OpNode> nodes, OpGraph& graph);

}  // namespace kiln
