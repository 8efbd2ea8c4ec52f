// The reference for every primitive. It folds constants and judges generated code, and is written
// to be obviously right, not fast.
#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/ir/graph.h"

namespace kiln {

// Computes one node of `graph` from the values of its inputs. Not for params.
absl::StatusOr<Tensor> Evaluate(const Graph& graph, const Node& node,
                                absl::Span<const Tensor> inputs);

// Evaluates nodes on demand, each once. The graph may grow meanwhile. Not thread-safe.
class Interpreter {
 public:
  // Without `args`, a node that depends on a param is an INTERNAL error.
  explicit Interpreter(const Graph& graph, absl::Span<const Tensor> args = {})
      : graph_(graph), args_(args) {}

  absl::StatusOr<Tensor> ValueOf(NodeId id);

  // Roughly, the work that ValueOf(id) has left to do. It cannot be interrupted.
  double OperationsFor(NodeId id) const;

 private:
  absl::StatusOr<Tensor> Compute(const Node& node) const;

  const Graph& graph_;
  absl::Span<const Tensor> args_;
  absl::flat_hash_map<NodeId, Tensor> values_;
};

// The graph's results, or its first failed check.
absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph, absl::Span<const Tensor> args);

}  // namespace kiln
