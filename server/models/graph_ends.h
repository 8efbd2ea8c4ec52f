// What a graph says about its own inputs and outputs.
#pragma once

#include <vector>

#include "compiler/graph/op_graph.h"

namespace kiln {

// Whether a run that needs `node` must feed it.
bool IsRequiredInput(const OpNode& node);
// Whether `node` is a placeholder that has a default.
bool IsOptionalInput(const OpNode& node);

// The outputs of the nodes that nothing depends on, leaving out stray constants and placeholders.
// An op that is not supported is taken to have one. RESOURCE_EXHAUSTED if they are too many to
// name.
absl::StatusOr<std::vector<Endpoint>> FindOutputs(const OpGraph& graph);

// As the op or else one of its readers declares it; kInvalid if none can.
DType DTypeOf(const OpGraph& graph, Endpoint tensor);
// Of unknown rank for anything but a placeholder.
PartialShape DeclaredShape(const OpNode& node);

}  // namespace kiln
