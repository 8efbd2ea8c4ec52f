// Rough measures of work, for deciding what to fuse, split and place.
#pragma once

#include "compiler/ir/graph.h"

namespace kiln {

// The cost of one application of an elementwise primitive, where an addition is 1.
int ElementCost(Prim prim, DType dtype);

// Scalar operations in those units. Views are free.
double CountOperations(const Graph& graph, const Node& node);
double CountOperations(const Graph& graph);  // Of the live nodes.

}  // namespace kiln
