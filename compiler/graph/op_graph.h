// A graph of TensorFlow's ops, free of protobuf.
#pragma once

#include <compare>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "compiler/graph/attr.h"

namespace kiln {

struct FunctionLibrary;

// A node's position in its graph.
using OpId = int;

// One output of one node.
struct Endpoint {
  OpId node = -1;
  int port = 0;

  auto operator<=>(const Endpoint&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const Endpoint& endpoint) {
    return H::combine(std::move(state), endpoint.node, endpoint.port);
  }
};

struct OpNode {
  std::string name;
  std::string op;
  std::vector<Endpoint> inputs;
  std::vector<OpId> control_inputs;
  std::string device;  // A partial device name; empty if the node is not pinned.
  AttrMap attrs;       // As the graph gives them: see compiler/ops/bound_op.h for defaults.
};

// Nodes come after their inputs, except for the edges out of a loop's NextIteration. Copies share
// their nodes, and ids survive Add, so a session grows by extending a copy of its graph while
// earlier runs keep the original.
class OpGraph {
 public:
  // Fails if the name is taken.
  absl::StatusOr<OpId> Add(OpNode node);

  int size() const { return static_cast<int>(nodes_.size()); }
  const OpNode& node(OpId id) const { return *nodes_[id]; }

  // These fail with NOT_FOUND on an unknown node. Ports are not checked against the op.
  absl::StatusOr<OpId> FindNode(absl::string_view name) const;
  absl::StatusOr<Endpoint> FindEndpoint(absl::string_view name) const;  // "node" or "node:2".

  std::string NameOf(Endpoint endpoint) const;  // "node:2".

  // Null if the graph has no functions.
  const std::shared_ptr<const FunctionLibrary>& library() const { return library_; }
  void set_library(std::shared_ptr<const FunctionLibrary> library) {
    library_ = std::move(library);
  }

 private:
  std::shared_ptr<const FunctionLibrary> library_;
  std::vector<std::shared_ptr<const OpNode>> nodes_;
  absl::flat_hash_map<absl::string_view, OpId> ids_;  // Keys point into the nodes.
};

// Splits "node:2" into its name and port. A name without a port has port 0.
std::pair<absl::string_view, int> SplitPort(absl::string_view name);

// Prefixes `status` with `node "NAME" (OP)` and records the name for BlamedNode.
absl::Status Blame(const OpNode& node, const absl::Status& status);
std::optional<std::string> BlamedNode(const absl::Status& status);

}  // namespace kiln
