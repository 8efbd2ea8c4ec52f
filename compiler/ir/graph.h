// The IR: a graph of primitives over static shapes.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "base/shape.h"
#include "base/tensor.h"
#include "compiler/ir/prim.h"

namespace kiln {

using NodeId = int32_t;
using NodeIds = absl::InlinedVector<NodeId, 4>;

// The op-graph node that an IR node was lowered from.
using Origin = int32_t;
inline constexpr Origin kNoOrigin = -1;

// prim.h says which primitive reads which field. The others keep their defaults.
struct Attrs {
  int index = 0;
  Dims axes;
  Dims start;
  Dims stride;
  Dims dilation;
  Prim combiner = Prim::kSecond;
  Tensor value;
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string message;  // Each "{}" stands for the next detail's elements.
};

struct Node {
  Prim prim;
  TensorType type;
  NodeIds inputs;
  Attrs attrs;
  Origin origin = kNoOrigin;  // Ignored when interning.
};

// Constants up to this size are compared by content. Larger ones, by the address of their bytes.
inline constexpr int64_t kSmallConstantBytes = 1024;

// Nodes are immutable and interned, so duplicates never arise, and come after their inputs. Passes
// build a new graph. Add checks nothing: build through a Builder.
class Graph {
 public:
  NodeId Add(Node node);

  int size() const { return static_cast<int>(nodes_.size()); }
  // References stay valid as the graph grows.
  const Node& operator[](NodeId id) const { return nodes_[id]; }

  const std::vector<NodeId>& params() const { return params_; }  // In order of `index`.
  const std::vector<NodeId>& results() const { return results_; }
  void set_results(std::vector<NodeId> results) { results_ = std::move(results); }

  // For each node, whether a result depends on it.
  std::vector<bool> Live() const;
  // For each node, the live nodes that read it, once per operand.
  std::vector<NodeIds> Users() const;

 private:
  std::deque<Node> nodes_;
  absl::flat_hash_map<size_t, NodeIds> by_hash_;
  std::vector<NodeId> params_;
  std::vector<NodeId> results_;
};

// The scalar that every element of `id` equals, if it is a constant of one element or a view of
// one; otherwise null.
const Tensor* SplatValue(const Graph& graph, NodeId id);

}  // namespace kiln
