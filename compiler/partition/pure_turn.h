// A loop's turn with its host ops moved out, so that many turns can run as compiled code.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ops/bound_op.h"
#include "compiler/ops/lower.h"
#include "compiler/partition/cut.h"

namespace kiln {

// Variables and items are read before a stretch of turns, and lists are written after it. That
// changes nothing as long as the loop writes nothing that it reads. Two handles may yet prove to
// be of one array, which the user must rule out.
struct PureTurn {
  // A host op whose first input is one of the loop's arguments.
  struct Access {
    OpId node;
    BoundOp op;
    int handle;  // That argument.
  };

  OpGraph graph;  // Its nodes have the ids of the original's.
  // Its arguments are `states`, `invariants`, and the values of `variables` and of `reads`. Its
  // results are whether to go on, the next `states`, the indices of `reads`, and all the inputs but
  // the first of each of `effects`.
  Subgraph subgraph;
  std::vector<bool> needs_value;  // As in a Cluster.

  // Arguments of the loop, other than handles.
  std::vector<int> states;
  std::vector<int> invariants;

  std::vector<Access> variables;
  std::vector<Access> reads;
  // To be run for each turn, in order. The output of one on a list is the list's next value.
  std::vector<Access> effects;
};

// `cut` has a _Loop's arguments as its feeds, and its test and next states as its fetches. Gives
// nothing if some host op cannot be moved, or if a state or an item decides a shape.
std::optional<PureTurn> Purify(const OpGraph& graph, const Cut& cut);

}  // namespace kiln
