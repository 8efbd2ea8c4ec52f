#include <algorithm>
#include <vector>

#include "base/status.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/expand.h"

namespace kiln {
namespace {

class ReferenceReader {
 public:
  explicit ReferenceReader(GraphEditor& graph) : graph_(graph) {}

  absl::Status Run() {
    for (OpId id = 0; id < graph_.size(); ++id) {
      // The Placeholder of a feed may have no known dtype, and is no reference.
      const bool fed = id < graph_.cut().feeds.size();
      KILN_ASSIGN_OR_RETURN(ops_.emplace_back(), fed ? BoundOp() : Bind(graph_[id]));
    }
    const auto takes_reference = [](const Port& port) { return port.arg->is_ref; };
    writes_ = std::ranges::any_of(
        ops_, [&](const BoundOp& op) { return std::ranges::any_of(op.inputs, takes_reference); });

    for (OpId id = 0; id < ops_.size(); ++id) ReadInputs(id);
    for (Endpoint& fetch : graph_.cut().fetches) {
      if (IsReference(fetch)) fetch = Read(fetch, {}, fetch.node);
    }
    return absl::OkStatus();
  }

 private:
  bool IsReference(Endpoint value) const {
    const std::vector<Port>& ports = ops_[value.node].outputs;
    return value.port < ports.size() && ports[value.port].arg->is_ref;
  }

  void ReadInputs(OpId id) {
    OpNode& node = graph_[id];
    const std::vector<Endpoint> inputs = node.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!IsReference(inputs[i]) || ops_[id].inputs[i].dtype == DType::kResource) continue;
      // Waiting for the reader's other inputs splits clusters, and only matters beside a write.
      std::vector<OpId> after;
      if (!ops_[id].Has(kSurvivesDeadness)) after = node.control_inputs;
      for (Endpoint other : inputs) {
        if (writes_ && !ops_[id].Has(kSurvivesDeadness) && other != inputs[i])
          after.push_back(other.node);
      }
      node.inputs[i] = Read(inputs[i], std::move(after), id);
    }
  }

  Endpoint Read(Endpoint reference, std::vector<OpId> after, OpId reader) {
    return {
        graph_.Add({.name = graph_[reader].name + "/_read",
                    .op = "ReadVariableOp",
                    .inputs = {reference},
                    .control_inputs = std::move(after),
                    .attrs = {{"dtype", ops_[reference.node].outputs[reference.port].referent}}},
                   reader)};
  }

  GraphEditor& graph_;
  std::vector<BoundOp> ops_;  // Of the nodes that were there at first.
  bool writes_ = false;
};

}  // namespace

absl::Status ReadReferences(GraphEditor& graph) { return ReferenceReader(graph).Run(); }

}  // namespace kiln
