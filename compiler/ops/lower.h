// Lowers a set of ops to one IR graph, for given argument shapes.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/graph/op_graph.h"
#include "compiler/ir/graph.h"

namespace kiln {

// Part of an op graph, seen as a function.
struct Subgraph {
  std::vector<OpId> nodes;  // Each after its inputs, control inputs included.
  // What the nodes read from outside. An argument overrides the output of a node inside.
  std::vector<Endpoint> args;
  std::vector<Endpoint> results;
};

struct Argument {
  TensorType type;
  Tensor value;  // Must be set if a `const` input depends on it, and is then taken as a constant.
};

// The graph has one param per argument. It has one result per result, each held back until the
// checks lowered before it have passed, and then a last result: the token after all checks. IR
// origins are OpIds. Errors name the node.
absl::StatusOr<Graph> Lower(const OpGraph& graph, const Subgraph& subgraph,
                            absl::Span<const Argument> args);

// If `status` is a failed check of a graph lowered from `graph`, names its node in it.
absl::Status BlameOrigin(const OpGraph& graph, const absl::Status& status);

}  // namespace kiln
