// What differentiation needs to know of an op graph.
#pragma once

#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/graph_editor.h"

namespace kiln {

// The values that vary with those that gradients are wanted for. A handle varies if its variable
// does, and its gradient is a tensor like the variable's value.
class GradientFlow {
 public:
  // Nodes added to the graph from now on, and any from `end` on, are not looked at.
  GradientFlow(GraphEditor& graph, OpId end) : graph_(graph), begin_(end), end_(end) {}

  // Does nothing for a dtype that has no gradient, such as an integer.
  void AddSource(Endpoint x, DType gradient_dtype);
  // Follows the sources forward. May be repeated after adding more.
  absl::Status Spread();

  bool Varies(Endpoint value) const { return dtypes_.contains(value); }
  DType GradientDType(Endpoint value) const { return dtypes_.at(value); }

  // The nodes that a varying value enters, in order.
  const std::vector<std::pair<OpId, BoundOp>>& nodes() const { return nodes_; }
  // Whether a gradient can pass from output `port` of such a node to its input `i`.
  bool Links(OpId id, const BoundOp& op, int i, int port) const;

  // Adds to `values` all the varying ones that they depend on.
  void Trace(absl::flat_hash_set<Endpoint>& values) const;

 private:
  GraphEditor& graph_;
  OpId begin_;
  const OpId end_;
  absl::flat_hash_map<Endpoint, DType> dtypes_;
  std::vector<std::pair<OpId, BoundOp>> nodes_;
};

// The choices of Switches that a node or value is live under. Every Merge is taken to join all the
// sides of a choice. Nodes added to the graph later count as always live.
class Branches {
 public:
  using Choices = std::vector<std::pair<Endpoint, int>>;  // Selectors and ports, sorted.

  explicit Branches(GraphEditor& graph);

  Choices Of(OpId id) const { return id < nodes_.size() ? nodes_[id] : Choices(); }
  Choices Of(Endpoint value) const;

 private:
  GraphEditor& graph_;
  std::vector<Choices> nodes_;
};

bool IsSwitch(const OpNode& node);
bool IsMerge(const OpNode& node);

}  // namespace kiln
