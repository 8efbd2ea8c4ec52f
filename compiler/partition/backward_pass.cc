// Walks from the last node to the first. A node that lowers gets a _Vjp, which differentiates its
// primitives once shapes are known. The few host ops that have gradients have their rules here.
#include "compiler/partition/backward_pass.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/partition/instantiate.h"
#include "compiler/partition/taped_function.h"

namespace kiln {
namespace {

using DTypes = std::vector<DType>;

bool IsAnyOf(const OpNode& node, std::initializer_list<absl::string_view> ops) {
  return std::ranges::count(ops, node.op) > 0;
}

DTypes DTypesOf(absl::Span<const Port> ports) {
  DTypes dtypes;
  for (const Port& port : ports) dtypes.push_back(port.dtype);
  return dtypes;
}

DTypes WithTape(DTypes dtypes) {
  dtypes.push_back(DType::kVariant);
  return dtypes;
}

// The attributes of an If or a Case that hold its branches.
std::vector<FunctionRef*> BranchesIn(AttrMap& attrs) {
  if (!attrs.contains("branches")) {
    return {&std::get<FunctionRef>(attrs.at("then_branch")),
            &std::get<FunctionRef>(attrs.at("else_branch"))};
  }
  std::vector<FunctionRef*> branches;
  for (FunctionRef& branch : std::get<std::vector<FunctionRef>>(attrs.at("branches"))) {
    branches.push_back(&branch);
  }
  return branches;
}

// A turn's result 1 + j is the next turn's argument j, so both analyses go round until they settle.
// Gives the arguments that carry a gradient from the states numbered `ports`.
absl::StatusOr<std::vector<int>> CarriedArgs(const Cut& turn, GradientFlow& flow, DimSpan ports) {
  const size_t states = turn.fetches.size() - 1;
  for (bool grew = true; std::exchange(grew, false);) {
    KILN_RETURN_IF_ERROR(flow.Spread());
    for (size_t j = 0; j < states; ++j) {
      if (flow.Varies(turn.feeds[j]) || !flow.Varies(turn.fetches[1 + j])) continue;
      flow.AddSource(turn.feeds[j], flow.GradientDType(turn.fetches[1 + j]));
      grew = true;
    }
  }
  absl::flat_hash_set<Endpoint> needed;
  for (int64_t port : ports) needed.insert(turn.feeds[port]);
  for (size_t count = 0; std::exchange(count, needed.size()) < needed.size();) {
    for (size_t j = 0; j < states; ++j) {
      if (needed.contains(turn.feeds[j])) needed.insert(turn.fetches[1 + j]);
    }
    flow.Trace(needed);
  }
  std::vector<int> carried;
  for (int j = 0; j < turn.feeds.size(); ++j) {
    if (needed.contains(turn.feeds[j]) && flow.Varies(turn.feeds[j])) carried.push_back(j);
  }
  return carried;
}

}  // namespace

void BackwardPass::Seed(Endpoint value, Endpoint cotangent) {
  if (flow_.Varies(value)) shares_[value].push_back(cotangent);
}

absl::Status BackwardPass::Run() {
  for (const auto& [id, op] : std::views::reverse(flow_.nodes())) {
    Step step{id, op};
    for (int port = 0; port < op.outputs.size(); ++port) {
      if (shares_.contains({id, port})) step.ports.push_back(port);
    }
    for (int i = 0; i < op.inputs.size(); ++i) {
      const auto links = [&](int64_t port) {
        return flow_.Links(step.id, step.op, i, static_cast<int>(port));
      };
      if (std::ranges::any_of(step.ports, links)) step.wanted.push_back(i);
    }
    if (step.wanted.empty()) continue;
    if (absl::Status status = Differentiate(step); !status.ok()) {
      return BlamedNode(status) ? status : Blame(graph_[id], status);
    }
  }
  return absl::OkStatus();
}

Endpoint BackwardPass::GradientOf(Endpoint value, DType dtype) {
  const auto found = shares_.find(value);
  if (found == shares_.end()) return Zeros(value, dtype);
  std::vector<Endpoint>& shares = found->second;
  if (shares.size() > 1) {
    shares = {Add(value.node, "AddN", shares, {{"N", std::ssize(shares)}, {"T", dtype}})};
  }
  return shares[0];
}

absl::Status BackwardPass::Differentiate(const Step& step) {
  const OpNode& node = graph_[step.id];
  const auto decides_shape = [&](int64_t i) {
    return step.op.inputs[i].arg->use == InputUse::kConstant;
  };
  if (node.op == "_Loop") return Loop(step);
  if (IsAnyOf(node, {"If", "StatelessIf", "Case", "StatelessCase"})) return Conditional(step);
  if (IsAnyOf(node, {"ResourceGather", "ResourceGatherNd"})) return Gather(step);
  if (IsAnyOf(node, {"Identity", "IdentityN", "RefIdentity", "ReadVariableOp"})) {
    for (int64_t i : step.wanted) Share(step, i, Cotangent({step.id, static_cast<int>(i)}));
  } else if (IsSwitch(node)) {
    Switch(step);
  } else if (IsMerge(node)) {
    Merge(step);
  } else if (node.op == "_CustomGradient") {
    CustomGradient(step);
  } else if (step.op.is_host() || node.op == "PreventGradient" ||
             std::ranges::any_of(step.wanted, decides_shape)) {
    return absl::UnimplementedError("it has no gradient");
  } else {
    OpNode forward = node;
    for (Endpoint& input : forward.inputs) input = Forward(input);
    Vjp(step, forward, step.op);
  }
  return absl::OkStatus();
}

// `forward` computes what the step's node does, from inputs in the backward graph.
void BackwardPass::Vjp(const Step& step, const OpNode& forward, const BoundOp& op) {
  AttrMap attrs = {
      {"forward", FunctionRef{forward.op, std::make_shared<const FunctionAttrs>(op.attrs)}},
      {"ports", step.ports},
      {"wanted", step.wanted},
      {"Tgrad", CotangentDTypes(step)},
      {"Tout", GradientDTypes(step)}};
  std::vector<Endpoint> inputs;
  for (const bool constant : {false, true}) {
    DTypes dtypes;
    for (size_t i = 0; i < op.inputs.size(); ++i) {
      if ((op.inputs[i].arg->use == InputUse::kConstant) != constant) continue;
      inputs.push_back(forward.inputs[i]);
      dtypes.push_back(op.inputs[i].dtype);
    }
    attrs[constant ? "Tconst" : "Tin"] = std::move(dtypes);
  }
  for (int64_t port : step.ports) inputs.push_back(Cotangent({step.id, static_cast<int>(port)}));
  const OpId vjp = Add(step.id, "_Vjp", std::move(inputs), std::move(attrs)).node;
  for (int k = 0; k < step.wanted.size(); ++k) Share(step, step.wanted[k], {vjp, k});
}

// As a gather from the variable's value, of which only the shape is used.
absl::Status BackwardPass::Gather(const Step& step) {
  const OpNode& node = graph_[step.id];
  const DType dtype = step.op.outputs[0].dtype;
  OpNode gather{.name = node.name,
                .op = "GatherNd",
                .inputs = {Zeros(node.inputs[0], dtype), Forward(node.inputs[1])},
                .attrs = node.attrs};
  gather.attrs["Tparams"] = dtype;
  if (node.op == "ResourceGather") {
    int64_t axis = std::get<int64_t>(step.op.attrs.at("batch_dims"));
    if (axis < 0) return absl::UnimplementedError("it has no gradient with negative batch_dims");
    gather.op = "GatherV2";
    gather.attrs["Taxis"] = DType::kI64;
    gather.inputs.push_back(
        Add(step.id, "Const", {},
            {{"dtype", DType::kI64}, {"value", Tensor::FromInts({DType::kI64}, {axis})}}));
  }
  KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(gather));
  Vjp(step, gather, op);
  return absl::OkStatus();
}

void BackwardPass::Switch(const Step& step) {
  std::vector<Endpoint> sides;
  for (int port = 0; port < step.op.outputs.size(); ++port) {
    sides.push_back(Cotangent({step.id, port}));
  }
  const AttrMap attrs = {{"N", std::ssize(sides)}, {"T", GradientDTypes(step)[0]}};
  Share(step, 0, Add(step.id, "Merge", std::move(sides), attrs));
}

void BackwardPass::Merge(const Step& step) {
  const OpId sides =
      Add(step.id, "_SwitchN", {Cotangent({step.id, 0}), Forward({step.id, 1})},
          {{"num_outs", std::ssize(step.op.inputs)}, {"T", CotangentDTypes(step)[0]}})
          .node;
  for (int64_t i : step.wanted) Share(step, i, {sides, static_cast<int>(i)});
}

// The registered function takes the arguments and a cotangent per result.
void BackwardPass::CustomGradient(const Step& step) {
  const std::vector<Endpoint>& forward = graph_[step.id].inputs;
  const auto results = static_cast<int>(step.op.outputs.size());
  std::vector<Endpoint> inputs;
  DTypes in = DTypesOf(absl::MakeSpan(step.op.inputs).subspan(results));
  DTypes out = in;
  for (size_t i = results; i < forward.size(); ++i) {
    inputs.push_back(Forward(forward[i]));
    DType& dtype = out[i - results];
    if (dtype == DType::kResource) {
      dtype = flow_.Varies(forward[i]) ? flow_.GradientDType(forward[i]) : DType::kF32;
    }
  }
  for (int port = 0; port < results; ++port) {
    inputs.push_back(GradientOf({step.id, port}, in.emplace_back(step.op.outputs[port].dtype)));
  }
  const OpId call = Add(step.id, "StatefulPartitionedCall", std::move(inputs),
                        {{"f", step.op.attrs.at("gradient")}, {"Tin", in}, {"Tout", out}})
                        .node;
  for (int64_t i : step.wanted) Share(step, i, {call, static_cast<int>(i) - results});
}

// Each branch gets a tape as one more result. The gradient chooses by the same condition.
absl::Status BackwardPass::Conditional(const Step& step) {
  OpNode& node = graph_[step.id];
  Step args = step;
  std::erase(args.wanted, 0);  // The condition may be a float.
  if (args.wanted.empty()) return absl::OkStatus();
  const DTypes cotangent_dtypes = CotangentDTypes(step);
  const DTypes gradient_dtypes = GradientDTypes(args);
  AttrMap forward_attrs = step.op.attrs;
  AttrMap backward_attrs = step.op.attrs;
  const std::vector<FunctionRef*> forwards = BranchesIn(forward_attrs);
  const std::vector<FunctionRef*> backwards = BranchesIn(backward_attrs);
  for (size_t b = 0; b < forwards.size(); ++b) {
    KILN_ASSIGN_OR_RETURN(const auto branch,
                          TapedFunction::Open(graph_.library(), *forwards[b],
                                              node.inputs.size() - 1, step.op.outputs.size()));
    const Cut cut = branch->forward().cut();
    GradientFlow flow(branch->forward(), branch->forward().size());
    for (size_t k = 0; k < args.wanted.size(); ++k) {
      flow.AddSource(cut.feeds[args.wanted[k] - 1], gradient_dtypes[k]);
    }
    KILN_RETURN_IF_ERROR(flow.Spread());
    BackwardPass pass(branch->forward(), flow, branch->branches(), *branch);
    for (size_t k = 0; k < step.ports.size(); ++k) {
      pass.Seed(cut.fetches[step.ports[k]], branch->AddArg(cotangent_dtypes[k]));
    }
    KILN_RETURN_IF_ERROR(pass.Run());
    for (size_t k = 0; k < args.wanted.size(); ++k) {
      branch->AddResult(pass.GradientOf(cut.feeds[args.wanted[k] - 1], gradient_dtypes[k]),
                        gradient_dtypes[k]);
    }
    KILN_ASSIGN_OR_RETURN(std::tie(*forwards[b], *backwards[b]), branch->FinishBranch());
  }

  forward_attrs["Tout"] = WithTape(DTypesOf(step.op.outputs));
  node.attrs = std::move(forward_attrs);
  std::vector<Endpoint> inputs = {Forward(node.inputs[0]),
                                  Forward({step.id, static_cast<int>(step.op.outputs.size())})};
  DTypes dtypes = WithTape({});
  for (int64_t port : step.ports) inputs.push_back(Cotangent({step.id, static_cast<int>(port)}));
  dtypes.insert(dtypes.end(), cotangent_dtypes.begin(), cotangent_dtypes.end());
  backward_attrs["Tin"] = std::move(dtypes);
  backward_attrs["Tout"] = gradient_dtypes;
  const OpId gradient = Add(step.id, node.op, std::move(inputs), std::move(backward_attrs)).node;
  for (int k = 0; k < args.wanted.size(); ++k) Share(step, args.wanted[k], {gradient, k});
  return absl::OkStatus();
}

// The loop gets a tape as one more state. The gradient is a loop too, which unwinds the tape. Its
// other states are the cotangents of the forward states, and the sums so far for the invariants.
absl::Status BackwardPass::Loop(const Step& step) {
  OpNode& node = graph_[step.id];
  const auto states = static_cast<int>(step.op.outputs.size());
  KILN_ASSIGN_OR_RETURN(
      const auto turn,
      TapedFunction::Open(graph_.library(), std::get<FunctionRef>(step.op.attrs.at("turn")),
                          node.inputs.size() - 1, 1 + states));
  const Cut cut = turn->forward().cut();
  GradientFlow flow(turn->forward(), turn->forward().size());
  for (int64_t i : step.wanted) {
    if (i > 0) flow.AddSource(cut.feeds[i - 1], flow_.GradientDType(node.inputs[i]));
  }
  KILN_ASSIGN_OR_RETURN(const std::vector<int> carried, CarriedArgs(cut, flow, step.ports));
  if (carried.empty()) return absl::OkStatus();

  BackwardPass pass(turn->forward(), flow, turn->branches(), *turn);
  DTypes dtypes = WithTape({});
  std::vector<Endpoint> initial;
  for (int j : carried) {
    const DType dtype = dtypes.emplace_back(flow.GradientDType(cut.feeds[j]));
    pass.Seed(j < states ? cut.fetches[1 + j] : cut.feeds[j], turn->AddArg(dtype));
    initial.push_back(j < states ? GradientOf({step.id, j}, dtype)
                                 : Zeros(node.inputs[1 + j], dtype));
  }
  KILN_RETURN_IF_ERROR(pass.Run());
  for (size_t k = 0; k < carried.size(); ++k) {
    turn->AddResult(pass.GradientOf(cut.feeds[carried[k]], dtypes[1 + k]), dtypes[1 + k]);
  }
  KILN_ASSIGN_OR_RETURN(const auto turns, turn->FinishTurn());

  node.attrs["turn"] = turns.first;
  node.attrs["T"] = WithTape(DTypesOf(step.op.outputs));
  initial.insert(initial.begin(), {Forward(node.inputs[0]), Forward({step.id, states})});
  const OpId gradient = Add(step.id, "_Loop", std::move(initial),
                            {{"turn", turns.second}, {"T", dtypes}, {"Tinvariants", DTypes()}})
                            .node;
  for (int k = 0; k < carried.size(); ++k) {
    if (flow_.Varies(node.inputs[1 + carried[k]])) Share(step, 1 + carried[k], {gradient, 1 + k});
  }
  const OpId tape = graph_.Add({.name = node.name + "/_tape", .op = "_Record"}, step.id);
  node.inputs.insert(node.inputs.begin() + 1 + states, {tape});
  return absl::OkStatus();
}

Endpoint BackwardPass::Add(OpId forward_node, std::string op, std::vector<Endpoint> inputs,
                           AttrMap attrs) {
  return {backward_.Add({.name = absl::StrCat(graph_[forward_node].name, "/_grad"),
                         .op = std::move(op),
                         .inputs = std::move(inputs),
                         .attrs = std::move(attrs)},
                        forward_node)};
}

Endpoint BackwardPass::Zeros(Endpoint like, DType dtype) {
  Endpoint value = Forward(like);
  if (dtype != DType::kResource &&
      DTypeOf(graph_[like.node], like.port).value_or(dtype) == DType::kResource) {
    value = Add(like.node, "ReadVariableOp", {value}, {{"dtype", dtype}});
  }
  return Add(like.node, "ZerosLike", {value}, {{"T", dtype}});
}

std::vector<DType> BackwardPass::CotangentDTypes(const Step& step) const {
  DTypes dtypes;
  for (int64_t port : step.ports) {
    dtypes.push_back(flow_.GradientDType({step.id, static_cast<int>(port)}));
  }
  return dtypes;
}

std::vector<DType> BackwardPass::GradientDTypes(const Step& step) const {
  DTypes dtypes;
  for (int64_t i : step.wanted) dtypes.push_back(flow_.GradientDType(graph_[step.id].inputs[i]));
  return dtypes;
}

void BackwardPass::Share(const Step& step, int64_t i, Endpoint share) {
  const OpNode& node = graph_[step.id];
  const Endpoint input = node.inputs[i];
  // Where the input can be live while its share is dead, the share is then zero.
  if (IsMerge(node) || branches_.Of(step.id) != branches_.Of(input)) {
    const DType dtype = flow_.GradientDType(input);
    share = Add(step.id, "Merge", {share, Zeros(input, dtype)}, {{"N", int64_t{2}}, {"T", dtype}});
  }
  shares_[input].push_back(share);
}

}  // namespace kiln
