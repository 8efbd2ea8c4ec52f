#include "server/rpc/stored_graph.h"

#include <algorithm>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/graph/function.h"
#include "compiler/ops/bound_op.h"
#include "compiler/ops/registry.h"
#include "server/models/graph_ends.h"

namespace kiln {
namespace {

// An op that is not supported has no effects: a run that needs it fails there.
bool IsStateless(const OpGraph& graph) {
  const auto is_stateful = [](const OpNode& node) {
    const OpInfo* op = FindOp(node.op);
    return op != nullptr && (op->def->traits & kStateful) != 0;
  };
  for (OpId id = 0; id < graph.size(); ++id) {
    if (is_stateful(graph.node(id))) return false;
  }
  return graph.library() == nullptr ||
         std::ranges::none_of(graph.library()->functions, [&](const auto& named) {
           return std::ranges::any_of(named.second->nodes, is_stateful,
                                      &FunctionTemplate::Node::node);
         });
}

// Adds the tensors to the inputs of `node`, and returns their dtypes. A variable's is what it
// holds.
absl::StatusOr<std::vector<DType>> AddInputs(
    const OpGraph& graph, const google::protobuf::RepeatedPtrField<std::string>& names,
    OpNode& node) {
  std::vector<DType> dtypes;
  for (const std::string& name : names) {
    KILN_ASSIGN_OR_RETURN(const Endpoint tensor, graph.FindEndpoint(name));
    const OpNode& source = graph.node(tensor.node);
    DType dtype = DTypeOf(graph, tensor);
    if (dtype == DType::kInvalid) KILN_RETURN_IF_ERROR(BindOutputs(source).status());
    if (const auto held = source.attrs.find("dtype"); dtype == DType::kResource &&
                                                      held != source.attrs.end() &&
                                                      std::holds_alternative<DType>(held->second)) {
      dtype = std::get<DType>(held->second);
    }
    if (!IsSupported(dtype)) return Invalid("\"%s\" is neither a tensor nor a variable", name);
    node.inputs.push_back(tensor);
    dtypes.push_back(dtype);
  }
  return dtypes;
}

absl::Status AddGradients(const v1::Gradients& request, OpGraph& graph) {
  if (request.name().empty() || request.ys().empty() || request.xs().empty()) {
    return Invalid("expected a name, ys and xs");
  }
  OpNode node{.name = request.name(), .op = "Gradients"};
  KILN_ASSIGN_OR_RETURN(const std::vector<DType> ys, AddInputs(graph, request.ys(), node));
  KILN_ASSIGN_OR_RETURN(const std::vector<DType> xs, AddInputs(graph, request.xs(), node));
  node.attrs = {{"Ty", ys}, {"T", xs}};
  if (request.weighted()) {
    node.attrs["Tgrad"] = ys;
    for (size_t i = 0; i < ys.size(); ++i) {
      KILN_ASSIGN_OR_RETURN(const OpId weights, graph.Add({.name = absl::StrCat(node.name, "/", i),
                                                           .op = "Placeholder",
                                                           .attrs = {{"dtype", ys[i]}}}));
      node.inputs.push_back({weights});
    }
  }
  return graph.Add(std::move(node)).status();
}

}  // namespace

StoredGraph::StoredGraph(Engine& engine, const std::string& id,
                         std::shared_ptr<const OpGraph> graph, std::shared_ptr<SessionState> state)
    : engine_(engine), state_(std::move(state)), session_(engine, std::move(graph), state_) {
  info_.set_graph_id(id);
  info_.set_node_count(session_.graph()->size());
  info_.set_stateless(IsStateless(*session_.graph()));
}

absl::StatusOr<std::shared_ptr<const Program>> StoredGraph::Prepare(
    const ProgramSpec& spec, const std::optional<v1::Gradients>& gradients, RunTimes* times) {
  if (!gradients) return session_.Prepare(spec, times);
  const auto extend = [&]() -> absl::StatusOr<std::shared_ptr<Session>> {
    const auto extended = std::make_shared<OpGraph>(*graph());
    KILN_RETURN_IF_ERROR(Annotate(AddGradients(*gradients, *extended), "gradients"));
    return std::make_shared<Session>(engine_, extended, state_);
  };
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session,
                        with_gradients_.GetOrMake(gradients->SerializeAsString(), extend));
  return session->Prepare(spec, times);
}

}  // namespace kiln
