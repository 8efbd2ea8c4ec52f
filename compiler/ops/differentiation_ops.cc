// Requests for gradients, and the ops that compiler/partition/differentiate.h answers them with.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "compiler/ops/backprop.h"
#include "compiler/ops/host_context.h"

namespace kiln {
namespace {

absl::Status RunMalformedRequest(HostContext& /*op*/) {
  return Invalid("expected a function's arguments, and then a gradient for each of its results");
}

absl::Status RunUnansweredRequest(HostContext& /*op*/) {
  return absl::ResourceExhaustedError("gradients of gradients nest too deeply");
}

bool AreBelow(DimSpan numbers, size_t limit) {
  return std::ranges::all_of(numbers, [&](int64_t i) { return i >= 0 && i < limit; });
}

// `forward` holds an op's name and attributes. Its inputs are dealt into `inputs` and `constants`,
// its outputs numbered `ports` have the cotangents, and its inputs numbered `wanted` get gradients.
void LowerVjp(OpContext& op) {
  const auto& ref = op.Get<FunctionRef>("forward");
  const absl::StatusOr<BoundOp> forward = BindOutputs(
      {.name = "forward", .op = ref.name, .attrs = ref.attrs ? ref.attrs->values : AttrMap()});
  const std::vector<Value> data = op.Inputs("inputs");
  const std::vector<Value> given = op.Inputs("cotangents");
  const DimSpan ports = op.Ints("ports");
  const DimSpan wanted = op.Ints("wanted");
  const auto is_constant = [](const Port& port) { return port.arg->use == InputUse::kConstant; };
  if (!forward.ok() || forward->is_host() ||
      forward->inputs.size() + given.size() != op.num_inputs() ||
      std::ranges::count_if(forward->inputs, is_constant) != op.Inputs("constants").size() ||
      ports.size() != given.size() || !AreBelow(ports, forward->outputs.size()) || ports.empty() ||
      wanted.size() != op.num_outputs() || !AreBelow(wanted, forward->inputs.size())) {
    return op.Invalid("its attributes and inputs do not describe an op to differentiate");
  }

  std::vector<ForwardInput> inputs;
  int next_data = 0;
  auto next_constant = static_cast<int>(data.size());
  for (const Port& port : forward->inputs) {
    const int index = is_constant(port) ? next_constant++ : next_data++;
    if (op.Input(index).dtype() != port.dtype) {
      return op.Invalid("expected %s to be %s, got %s", port.arg->name, Name(port.dtype),
                        Name(op.Input(index).dtype()));
    }
    inputs.push_back(is_constant(port) ? ForwardInput(op.ConstantInput(index)) : op.Input(index));
  }
  std::vector<Value> cotangents(forward->outputs.size());
  for (size_t i = 0; i < ports.size(); ++i) cotangents[ports[i]] = given[i];
  const std::vector<Value> gradients = Backprop(op, *forward, inputs, wanted, cotangents);
  for (int i = 0; i < op.num_outputs(); ++i) op.Output(i, gradients[i]);
}

void LowerCustomGradient(OpContext& op) {
  for (int i = 0; i < op.num_outputs(); ++i) op.Output(i, op.Input(i));
}

// What one run of a branch or one turn of a loop has kept for its gradient, after the earlier
// turns. A loop's tape starts with an entry that belongs to no turn.
struct Tape final : Object {
  static constexpr char kKind[] = "gradient tape";

  ~Tape() override {  // A long tape would overflow the stack if each entry destroyed the next.
    while (earlier.use_count() == 1) earlier = std::shared_ptr(earlier->earlier);
  }
  std::string Describe() const override { return kKind; }

  std::shared_ptr<Tape> earlier;
  Tensors values;
};

absl::Status RunRecord(HostContext& op) {
  auto tape = std::make_shared<Tape>();
  if (!op.Inputs("earlier").empty()) {
    KILN_ASSIGN_OR_RETURN(Tape * earlier, op.ObjectInput<Tape>(0));
    tape->earlier = std::static_pointer_cast<Tape>(earlier->shared_from_this());
  }
  tape->values.assign(op.Inputs("values").begin(), op.Inputs("values").end());
  return op.Output(0, Tensor::FromObject(DType::kVariant, std::move(tape)));
}

absl::Status RunReplay(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Tape* tape, op.ObjectInput<Tape>(0));
  const bool more = tape->earlier != nullptr && tape->earlier->earlier != nullptr;
  Tensors outputs = {Tensor::FromInts({DType::kBool}, {more ? 1 : 0}),
                     Tensor::FromObject(DType::kVariant, tape->earlier)};
  outputs.insert(outputs.end(), tape->values.begin(), tape->values.end());
  return op.Outputs(outputs);
}

constexpr OpDef kOps[] = {
    {"Gradients", "ys: Ty, xs: T, grad_ys: Tgrad -> gradients: T",
     "Ty: types; T: types; Tgrad: types = []", RunUnansweredRequest},
    {"SymbolicGradient", "input: Tin -> output: Tout", "Tin: types; Tout: types; f: func",
     RunMalformedRequest},
    {"_Vjp", "inputs: Tin, const constants: Tconst, cotangents: Tgrad -> gradients: Tout",
     "Tin: types; Tconst: types; Tgrad: types; Tout: types; forward: func; ports: ints; "
     "wanted: ints",
     LowerVjp},
    {"_CustomGradient", "results: T, shape args: Targs -> output: T",
     "T: types; Targs: types; gradient: func", LowerCustomGradient},
    {"_Record", "earlier: N*variant, values: T -> tape: variant", "N: int = 0; T: types = []",
     RunRecord},
    {"_Replay", "tape: variant -> more: bool, earlier: variant, values: T", "T: types", RunReplay,
     kPassesWeights},
};

}  // namespace

OpTable DifferentiationOps() { return kOps; }

}  // namespace kiln
