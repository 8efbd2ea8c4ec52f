// Takes from a loop's turn all the work that need not wait for the turn before it.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/ir/graph.h"

namespace kiln {

// How a turn's graph is laid out. An *item* is a value that each turn fetches by an index.
//
//     params    states, invariants, items
//     results   whether to go on, next states, the items' indices, records, a token
struct TurnLayout {
  int states;
  int invariants;
  int items;
};

// When a value can be computed, from the earliest to the latest.
enum class Pace : uint8_t {
  kConstant,
  kInvariant,  // Before the loop.
  kCounted,    // For many turns at once, as it is small and follows from the counters.
  kMapped,     // For many turns at once, given their items.
  kRecurrent,  // In its turn.
};

// A turn as four graphs, one for each pace but the first. Values pass between them under their
// NodeIds; the counted and mapped ones have a leading axis of turns. Only the recurrent graph has
// checks, so the others may be run for turns that never come.
class SplitTurn {
 public:
  // Its graph takes the states and then `inputs`. It gives its own results and then `outputs`.
  struct Part {
    std::vector<NodeId> inputs;
    std::vector<NodeId> outputs;
  };

  // Fails if a state changes its type, or an index is not counted.
  static absl::StatusOr<SplitTurn> Of(const Graph& turn, TurnLayout layout);

  const Graph& graph() const { return graph_; }
  Pace PaceOf(NodeId id) const { return paces_[id]; }
  const Part& part(Pace pace) const { return parts_[static_cast<int>(pace)]; }
  // Whether the counters alone say when the loop ends.
  bool is_counted() const;
  // For each record, whether it is the same in every turn.
  const std::vector<bool>& steady_records() const { return steady_records_; }
  // Of the items, the other records, and the values that are computed ahead.
  int64_t BytesPerTurn() const;

  // The own results of each graph:
  //
  //     invariant   the steady records
  //     counted     whether the counters let the loop go on, and the indices
  //     recurrent   whether to go on, the next states, the other records, and the token
  absl::StatusOr<Graph> Build(Pace pace, int64_t turns = 1) const;

 private:
  SplitTurn(Graph graph, TurnLayout layout);

  bool IsInput(NodeId id, Pace pace) const;
  std::vector<NodeId> OwnResults(Pace pace) const;
  std::vector<bool> Needed(Pace pace) const;

  Graph graph_;
  TurnLayout layout_;
  std::vector<Pace> paces_;
  std::vector<NodeId> limits_;  // The terms of the condition that are counted.
  std::vector<bool> steady_records_;
  Part parts_[static_cast<int>(Pace::kRecurrent) + 1];
};

}  // namespace kiln
