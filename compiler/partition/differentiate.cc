#include "compiler/partition/differentiate.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/graph/function.h"
#include "compiler/partition/backward_pass.h"
#include "compiler/partition/instantiate.h"

namespace kiln {
namespace {

using DTypes = std::vector<DType>;

class SameGraph final : public BackwardGraph {
 public:
  explicit SameGraph(GraphEditor& graph) : graph_(graph) {}
  OpId Add(OpNode node, OpId forward_node) override {
    return graph_.Add(std::move(node), forward_node);
  }
  Endpoint Forward(Endpoint value) override { return value; }

 private:
  GraphEditor& graph_;
};

// One Gradients node.
class Request {
 public:
  Request(GraphEditor& graph, OpId id, BoundOp op)
      : graph_(graph), id_(id), op_(std::move(op)), flow_(graph, id) {}

  // Says whether it could be answered in this round.
  absl::StatusOr<bool> Answer(const Branches& branches) {
    KILN_RETURN_IF_ERROR(ReadInputs());
    for (size_t i = 0; i < xs_.size(); ++i) flow_.AddSource(xs_[i], op_.outputs[i].dtype);
    KILN_RETURN_IF_ERROR(flow_.Spread());
    if (PassesAnotherRequest()) return false;

    const OpNode& node = graph_[id_];
    SameGraph backward(graph_);
    BackwardPass pass(graph_, flow_, branches, backward);
    for (size_t i = 0; i < ys_.size(); ++i) pass.Seed(ys_[i], Cotangent(i));
    KILN_RETURN_IF_ERROR(pass.Run());
    for (int i = 0; i < xs_.size(); ++i) {
      const DType dtype = op_.outputs[i].dtype;
      OpNode output = IdentityNode(absl::StrCat(node.name, "/_output", i), dtype,
                                   pass.GradientOf(xs_[i], dtype));
      output.control_inputs = node.control_inputs;
      outputs_.push_back(graph_.Add(std::move(output), id_));
      graph_.Redirect({id_, i}, {outputs_.back()});
    }
    return true;
  }

  // What is left of the node, for the control edges from it.
  OpNode Remnant() const {
    return {.name = graph_[id_].name, .op = "NoOp", .control_inputs = outputs_};
  }

 private:
  absl::Status ReadInputs() {
    for (size_t i = 0; i < op_.inputs.size(); ++i) {
      const Port& port = op_.inputs[i];
      const bool is_x = port.arg->name == "xs";
      const Endpoint value = is_x ? Unread(graph_[id_].inputs[i]) : graph_[id_].inputs[i];
      KILN_ASSIGN_OR_RETURN(const DType dtype, DTypeOf(graph_[value.node], value.port));
      if (dtype != port.dtype && (!is_x || dtype != DType::kResource)) {
        return Invalid("expected %s to be %s, got %s from \"%s\"", port.arg->name, Name(port.dtype),
                       Name(dtype), absl::CEscape(graph_[value.node].name));
      }
      (is_x ? xs_ : port.arg->name == "ys" ? ys_ : grad_ys_).push_back(value);
    }
    if (grad_ys_.empty() || grad_ys_.size() == ys_.size()) return absl::OkStatus();
    return Invalid("expected no grad_ys or %d, got %d", ys_.size(), grad_ys_.size());
  }

  // Each reader of a reference has been given a read of its own, but the variable is what is meant.
  Endpoint Unread(Endpoint value) const {
    const OpNode& node = graph_[value.node];
    if (node.op != "ReadVariableOp" || node.inputs.size() != 1) return value;
    const Endpoint handle = node.inputs[0];
    const absl::StatusOr<BoundOp> source = BindOutputs(graph_[handle.node]);
    const bool is_ref = source.ok() && handle.port < source->outputs.size() &&
                        source->outputs[handle.port].arg->is_ref;
    return is_ref ? handle : value;
  }

  bool PassesAnotherRequest() const {
    absl::flat_hash_set<Endpoint> needed(ys_.begin(), ys_.end());
    flow_.Trace(needed);
    return std::ranges::any_of(needed, [&](Endpoint value) {
      return graph_[value.node].op == "Gradients" && flow_.Varies(value);
    });
  }

  Endpoint Cotangent(size_t i) {
    if (!grad_ys_.empty()) return grad_ys_[i];
    return {graph_.Add({.name = graph_[id_].name + "/_ones",
                        .op = "OnesLike",
                        .inputs = {ys_[i]},
                        .attrs = {{"T", op_.inputs[i].dtype}}},
                       ys_[i].node)};
  }

  GraphEditor& graph_;
  const OpId id_;
  const BoundOp op_;
  GradientFlow flow_;
  std::vector<Endpoint> ys_;
  std::vector<Endpoint> xs_;
  std::vector<Endpoint> grad_ys_;
  std::vector<OpId> outputs_;
};

// The xs are Identities, so that they stay distinct and independent whatever the caller passes.
absl::StatusOr<Function> CallAndDifferentiate(const FunctionRef& f, const DTypes& in,
                                              const DTypes& out) {
  OpGraph graph;
  Function function;
  OpNode call{.name = "f", .op = f.name, .attrs = f.attrs ? f.attrs->values : AttrMap()};
  for (size_t i = 0; i < in.size(); ++i) {
    KILN_ASSIGN_OR_RETURN(const OpId arg, graph.Add(PlaceholderNode(absl::StrCat("in", i), in[i])));
    function.args.push_back({arg});
    if (i >= out.size()) continue;
    KILN_ASSIGN_OR_RETURN(const OpId x,
                          graph.Add(IdentityNode(absl::StrCat("x", i), in[i], {arg})));
    call.inputs.push_back({x});
  }
  const DTypes results(in.begin() + std::ssize(out), in.end());
  OpNode request{.name = "gradients",
                 .op = "Gradients",
                 .attrs = {{"Ty", results}, {"T", out}, {"Tgrad", results}}};
  for (int i = 0; i < results.size(); ++i) request.inputs.push_back({graph.size(), i});
  request.inputs.insert(request.inputs.end(), call.inputs.begin(), call.inputs.end());
  request.inputs.insert(request.inputs.end(), function.args.begin() + std::ssize(out),
                        function.args.end());
  KILN_RETURN_IF_ERROR(graph.Add(std::move(call)).status());
  KILN_ASSIGN_OR_RETURN(const OpId gradients, graph.Add(std::move(request)));
  for (int i = 0; i < out.size(); ++i) function.results.push_back({gradients, i});
  function.graph = std::make_shared<const OpGraph>(std::move(graph));
  return function;
}

}  // namespace

absl::Status Differentiate(GraphEditor& graph) {
  const Branches branches(graph);
  std::vector<std::pair<OpId, OpNode>> remnants;
  for (OpId id = 0, end = graph.size(); id < end; ++id) {
    if (graph[id].op != "Gradients") continue;
    KILN_ASSIGN_OR_RETURN(BoundOp op, Bind(graph[id]));
    Request request(graph, id, std::move(op));
    const absl::StatusOr<bool> answered = request.Answer(branches);
    if (!answered.ok()) {
      return BlamedNode(answered.status()) ? answered.status()
                                           : Blame(graph[id], answered.status());
    }
    if (*answered) remnants.emplace_back(id, request.Remnant());
  }
  for (auto& [id, remnant] : remnants) graph[id] = std::move(remnant);
  return absl::OkStatus();
}

std::optional<FunctionRef> RegisteredGradient(const FunctionLibrary* library,
                                              const FunctionRef& function) {
  if (library == nullptr || function.made != nullptr) return std::nullopt;
  const auto found = library->functions.find(function.name);
  if (found == library->functions.end() || found->second->gradient.empty()) return std::nullopt;
  return FunctionRef{found->second->gradient, function.attrs};
}

std::optional<FunctionRef> SymbolicGradientOf(const FunctionLibrary* library, const OpNode& node) {
  const absl::StatusOr<BoundOp> op = BindOutputs(node);
  if (!op.ok() || op->outputs.empty() || op->inputs.size() <= op->outputs.size()) {
    return std::nullopt;
  }
  const auto& f = std::get<FunctionRef>(op->attrs.at("f"));
  if (std::optional<FunctionRef> registered = RegisteredGradient(library, f)) return registered;
  absl::StatusOr<Function> function = CallAndDifferentiate(f, std::get<DTypes>(op->attrs.at("Tin")),
                                                           std::get<DTypes>(op->attrs.at("Tout")));
  if (!function.ok()) return std::nullopt;
  return FunctionRef{.name = absl::StrCat("gradient of ", f.name),
                     .made = std::make_shared<const Function>(*std::move(function))};
}

}  // namespace kiln
