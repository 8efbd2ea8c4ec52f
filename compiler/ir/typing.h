// The type rules of the primitives, shared by the builder, the parser and the verifier.
#pragma once

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace kiln {

// The type of `node`, whose inputs are in `graph`; or INVALID_ARGUMENT if it is ill-formed. Where
// operands and attributes leave the type open, as for a reshape, node.type supplies it.
absl::StatusOr<TensorType> InferType(const Graph& graph, const Node& node);

// Checks every node of a graph that a pass has made. A failure is INTERNAL.
absl::Status Verify(const Graph& graph);

// A packed dot may take uint8 and int8, and then gives int32. Each row of its panels holds this
// many steps of the depth, side by side for each column: [batch.., panels, k / kQuad, width *
// kQuad].
inline constexpr int64_t kQuad = 4;

// The steps of the depth in one row of a packed dot's panels: kQuad or 1.
int64_t StepsInPanelRow(const Graph& graph, const Node& dot);

}  // namespace kiln
