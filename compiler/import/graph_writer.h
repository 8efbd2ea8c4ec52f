// Builds an op graph for the importers of formats that are not TensorFlow's.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/graph/function.h"
#include "compiler/import/model_file.h"

namespace kiln {

// One output of a node.
struct Wire {
  Endpoint at;
  DType dtype = DType::kInvalid;

  bool is_set() const { return at.node >= 0; }
};
using Wires = std::vector<Wire>;

// It does not check ops: a node that is unsupported or malformed fails the runs that need it.
class GraphWriter {
 public:
  // Nodes are named after this, until the next call.
  void set_scope(absl::string_view scope);
  bool Has(absl::string_view name) const { return graph_.FindNode(name).ok(); }
  // Keeps a name for the first Input or Named that asks for it. Later ones get a suffix.
  void Reserve(std::string name) { reserved_.insert(std::move(name)); }

  // The type attributes and list lengths that `attrs` lacks follow from `inputs` and `outputs`.
  Wires AddMany(std::string op, const Wires& inputs, AttrMap attrs,
                absl::Span<const DType> outputs);
  // Its output has `dtype`, or else that of its first input.
  Wire Add(std::string op, const Wires& inputs, AttrMap attrs = {}, DType dtype = DType::kInvalid);

  Wire Input(std::string name, DType dtype, PartialShape shape = {});
  Wire Named(std::string name, Wire value);
  Wire Constant(Tensor value);
  Wire Scalar(DType dtype, double value) { return Constant(Tensor::FromDoubles({dtype}, {value})); }
  Wire Ints(DimSpan values, DType dtype = DType::kI32);
  Wire Reshape(Wire x, DimSpan dims) { return Add("Reshape", {x, Ints(dims, DType::kI64)}); }
  Wire Transpose(Wire x, DimSpan order) { return Add("Transpose", {x, Ints(order)}); }

  // The next node runs after the last one that this was called for, and before any result is given.
  void OrderNext() { orders_next_ = true; }
  // The last such node, if any. It begins a new order.
  std::vector<OpId> TakeEffects() { return std::exchange(effects_, {}); }

  // An output of a signature, which waits for `effects` and is not an input.
  SignatureTensor Output(std::string name, Wire value, PartialShape shape,
                         const std::vector<OpId>& effects);
  const std::string& NameOf(Wire wire) const { return graph_.node(wire.at.node).name; }
  const std::string& NameOf(OpId node) const { return graph_.node(node).name; }

  // An error once the graph is too large. It must then be given up.
  const absl::Status& status() const { return status_; }
  absl::StatusOr<std::shared_ptr<const OpGraph>> Finish() &&;
  absl::StatusOr<FunctionRef> FinishFunction(std::string name, const Wires& args,
                                             const Wires& results) &&;

 private:
  OpId Append(OpNode node);

  OpGraph graph_;
  std::string scope_;
  absl::flat_hash_set<std::string> reserved_;
  std::vector<OpId> effects_;
  bool orders_next_ = false;
  absl::Status status_;
};

}  // namespace kiln
