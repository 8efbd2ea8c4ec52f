// Rewrites a program's graph into one without cycles, references or avoidable calls.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "compiler/partition/graph_editor.h"

namespace kiln {

// A graph that needs none of the rewrites comes back as it is. Nodes keep their names, and those
// inlined from a function get their caller's as a prefix.
absl::StatusOr<CutGraph> Expand(std::shared_ptr<const OpGraph> graph, Cut cut);

// The rewrites, in the order that Expand applies them.

// Inlines every call that is not recursive, and turns each While into a first test and a _Loop.
absl::Status InlineCalls(GraphEditor& graph);

// Takes from each If and Case the outputs that nothing reads, and with them any effects that only
// those need.
absl::Status TrimBranches(GraphEditor& graph);

// Gives each reader of a reference a ReadVariableOp of its own, timed as the reader would be.
absl::Status ReadReferences(GraphEditor& graph);

// Turns each outermost Enter .. Exit frame into a first test and a _Loop.
absl::Status CloseFrames(GraphEditor& graph);

// Lets each slice whose start is computed at run time, and decides no shape, take it as data.
absl::Status MoveSlices(GraphEditor& graph);

}  // namespace kiln
