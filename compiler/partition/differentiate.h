// Answers a graph's requests for gradients, by adding the nodes that compute them.
#pragma once

#include <optional>

#include "compiler/partition/graph_editor.h"

namespace kiln {

// Replaces the Gradients nodes, in a graph without calls, references or frames. One that
// differentiates the result of another is left for the next round.
absl::Status Differentiate(GraphEditor& graph);

// The function that a SymbolicGradient node calls, unless it is malformed: the gradient registered
// for its `f`, or else a call of `f` and a Gradients node.
std::optional<FunctionRef> SymbolicGradientOf(const FunctionLibrary* library, const OpNode& node);

// The function registered as the gradient of `function`, if any.
std::optional<FunctionRef> RegisteredGradient(const FunctionLibrary* library,
                                              const FunctionRef& function);

}  // namespace kiln
