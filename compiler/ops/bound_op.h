// A node checked against its op's signature.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/op_graph.h"
#include "compiler/ops/registry.h"

namespace kiln {

// One input or output, with lists expanded.
struct Port {
  DType dtype;  // For a reference, kResource.
  const ArgSpec* arg;
  DType referent = DType::kInvalid;  // For a reference, the variable's dtype.
};

struct BoundOp {
  const OpInfo* info;
  AttrMap attrs;  // Exactly the signature's, with defaults filled in.
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  bool is_host() const { return info->def->body.host != nullptr; }
  bool Has(OpTraits trait) const { return (info->def->traits & trait) != 0; }
};

// Errors name the node: UNIMPLEMENTED for an unsupported op or dtype, NOT_FOUND for a missing
// attribute, and INVALID_ARGUMENT for a wrong one or a wrong number of inputs.
absl::StatusOr<BoundOp> Bind(const OpNode& node);

// The same, for a node whose edges are not in place yet.
absl::StatusOr<BoundOp> BindOutputs(const OpNode& node);

}  // namespace kiln
