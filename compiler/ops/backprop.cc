// The op is lowered into a scratch graph, with a param for each input. In the caller's graph two
// inputs might be one node, or equal to a step of the formula, and could not be told apart. When
// the result is copied over, interning merges the forward steps with those that are already there.
#include "compiler/ops/backprop.h"

#include <algorithm>

#include "compiler/ir/interpreter.h"
#include "compiler/ops/gradient_rules.h"
#include "compiler/passes/derivatives.h"

namespace kiln {
namespace {

class Scratch {
 public:
  explicit Scratch(OpContext& op) : op_(op) {}

  Value Param(Value outer) {
    args_.push_back(outer);
    return builder_.Param(outer.type());
  }

  Value Input(const ForwardInput& input, bool wanted) {
    if (!input.value.is_set()) return builder_.Constant(input.constant);
    // A lowering may do better for a constant, as Pow does.
    const Tensor* splat = wanted ? nullptr : SplatValue(op_.builder().graph(), input.value.id());
    if (splat == nullptr) return Param(input.value);
    return BroadcastTo(builder_.Constant(splat->Reshaped({})), input.value.dims());
  }

  std::vector<Value> Differentiate(const BoundOp& forward, const std::vector<Value>& inputs,
                                   DimSpan wanted, absl::Span<const Value> cotangents) {
    Interpreter constants(builder_.graph());
    OpContext context(forward, inputs, constants, token_);
    forward.info->def->body.lower(context);
    for (size_t i = 0; builder_.ok() && i < cotangents.size(); ++i) {
      const TensorType& type = context.outputs()[i].type();
      if (cotangents[i].is_set() && cotangents[i].type() != type) {
        context.Invalid("expected a gradient of %s, got %s", Print(type),
                        Print(cotangents[i].type()));
      }
    }
    std::vector<Value> xs;
    for (int64_t index : wanted) xs.push_back(inputs[index]);
    const GradientRule rule = FindGradientRule(forward.info->def->name);
    if (!builder_.ok() || rule == nullptr || !cotangents[0].is_set()) {
      return Pullback(context.outputs(), cotangents, xs);
    }
    for (size_t i = 0; i < xs.size() && builder_.ok(); ++i) {
      xs[i] = Convert(rule(context, static_cast<int>(wanted[i]), cotangents[0]), xs[i].dtype());
    }
    return xs;
  }

  std::vector<Value> CopyOut(std::vector<Value> results) && {
    results.push_back(token_);
    const absl::StatusOr<Graph> graph = std::move(builder_).Finish(results);
    results.pop_back();
    if (!graph.ok()) return std::vector(results.size(), op_.builder().Fail(graph.status()));
    const std::vector<bool> live = graph->Live();
    std::vector<Value> copies;
    for (NodeId id = 0; id < graph->size(); ++id) {
      copies.push_back(live[id] ? Copy((*graph)[id], copies) : Value());
    }
    for (Value& result : results) result = copies[result.id()];
    return results;
  }

 private:
  Value Copy(const Node& node, const std::vector<Value>& copies) {
    if (node.prim == Prim::kParam) return args_[node.attrs.index];
    std::vector<Value> operands;
    for (NodeId input : node.inputs) operands.push_back(copies[input]);
    if (node.prim != Prim::kCheck) {
      return op_.builder().Emit(node.prim, operands, node.attrs, node.type);
    }
    op_.Check(operands[1], node.attrs.message, absl::MakeSpan(operands).subspan(2));
    return {};
  }

  OpContext& op_;
  Builder builder_;
  Value token_ = builder_.Token();
  std::vector<Value> args_;
};

}  // namespace

std::vector<Value> Backprop(OpContext& op, const BoundOp& forward,
                            absl::Span<const ForwardInput> inputs, DimSpan wanted,
                            absl::Span<const Value> cotangents) {
  if (std::ranges::any_of(forward.inputs, IsComplex, &Port::dtype) ||
      std::ranges::any_of(forward.outputs, IsComplex, &Port::dtype)) {
    op.Unimplemented("a gradient through complex numbers");
  }
  if (!op.ok()) return std::vector(wanted.size(), op.builder().Fail(absl::OkStatus()));
  Scratch scratch(op);
  std::vector<Value> xs;
  for (int i = 0; i < inputs.size(); ++i) {
    xs.push_back(scratch.Input(inputs[i], std::ranges::count(wanted, i) > 0));
  }
  std::vector<Value> gs;
  for (Value g : cotangents) gs.push_back(g.is_set() ? scratch.Param(g) : g);
  std::vector<Value> gradients = scratch.Differentiate(forward, xs, wanted, gs);
  return std::move(scratch).CopyOut(std::move(gradients));
}

Value InputGradient(OpContext& op, std::string forward, absl::Span<const ForwardInput> inputs,
                    int wanted, Value cotangent) {
  OpNode node{.name = "forward", .op = std::move(forward), .attrs = op.bound().attrs};
  node.attrs["T"] = inputs[0].value.dtype();
  const absl::StatusOr<BoundOp> bound = BindOutputs(node);
  if (!bound.ok()) return op.builder().Fail(bound.status());
  if (bound->is_host()) op.Unimplemented("a gradient of this dtype");
  std::vector<Value> cotangents(bound->outputs.size());
  cotangents[0] = cotangent;
  return Backprop(op, *bound, inputs, {wanted}, cotangents)[0];
}

}  // namespace kiln
