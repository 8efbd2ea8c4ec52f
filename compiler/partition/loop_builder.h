// Builds a _Loop node, for both kinds of loop that TensorFlow has.
//
// A loop is rotated: its first test stays in the enclosing graph, and each *turn* is the body
// followed by the next test. A turn is then one program, and often one cluster.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "compiler/graph/function.h"
#include "compiler/partition/graph_editor.h"

namespace kiln {

// Endpoints are those of the enclosing graph where they are called `outer`, and else of the turn.
class LoopBuilder {
 public:
  explicit LoopBuilder(GraphEditor& outer) : outer_(outer) {}

  // Adds a node to the turn. Its edges may be filled in later, in any order.
  OpId Add(OpNode node);
  OpNode& operator[](OpId id) { return nodes_[id]; }

  // A value that changes from turn to turn, and becomes the loop's next output.
  Endpoint AddState(Endpoint outer_initial, DType dtype);
  // One that does not. A constant is copied in, so that the turn can fold it.
  Endpoint Invariant(Endpoint outer, DType dtype);

  // `next` has one value for each state. Every turn also runs `targets`.
  absl::StatusOr<OpNode> Finish(std::string name, Endpoint outer_go, Endpoint go,
                                const std::vector<Endpoint>& next, std::vector<OpId> targets) &&;

 private:
  struct Inputs {
    std::vector<Endpoint> outer;
    std::vector<Endpoint> inner;
    std::vector<DType> dtypes;
  };

  Endpoint AddInput(Inputs& inputs, Endpoint outer, DType dtype);

  GraphEditor& outer_;
  std::vector<OpNode> nodes_;
  Inputs state_;
  Inputs invariants_;
  absl::flat_hash_map<Endpoint, Endpoint> captured_;
};

}  // namespace kiln
