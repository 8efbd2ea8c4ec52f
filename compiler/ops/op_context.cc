#include "compiler/ops/op_context.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "compiler/ir/interpreter.h"

namespace kiln {
namespace {

// A `const` input describes a shape. A broadcast could make one of any size from a few bytes.
constexpr int64_t kMaxConstantElements = 1 << 20;
// The interpreter computes it, for up to a few seconds in which no deadline is noticed.
constexpr double kMaxConstantOperations = 1 << 27;

}  // namespace

OpContext::OpContext(const BoundOp& op, std::vector<Value> inputs, Interpreter& constants,
                     Value& token)
    : AttrReader(op),
      inputs_(std::move(inputs)),
      outputs_(op.outputs.size()),
      constants_(constants),
      token_(token) {}

Value OpContext::RankedInput(int index, RankRange rank) {
  const Value input = inputs_.at(index);
  builder().Fail(CheckRank(bound().inputs[index].arg->name, rank, input.type()));
  return input;
}

Value OpContext::Input(int index, RankRange rank) {
  const Value input = RankedInput(index, rank);
  return bound().Has(kWidensHalves) && IsHalf(input.dtype()) ? Convert(input, DType::kF32) : input;
}

std::vector<Value> OpContext::Inputs(absl::string_view name) {
  std::vector<Value> values;
  for (int i = 0; i < num_inputs(); ++i) {
    if (bound().inputs[i].arg->name == name) values.push_back(Input(i));
  }
  return values;
}

Tensor OpContext::ConstantInput(int index, RankRange rank) {
  KILN_CHECK(bound().inputs.at(index).arg->use == InputUse::kConstant);
  const Value input = RankedInput(index, rank);
  if (input.size() > kMaxConstantElements) {
    Invalid("expected %s to have at most %d elements, got %s", bound().inputs[index].arg->name,
            kMaxConstantElements, Print(input.type()));
  }
  if (ok() && constants_.OperationsFor(input.id()) > kMaxConstantOperations) {
    builder().Fail(absl::ResourceExhaustedError(absl::StrFormat(
        "computing %s, which decides a shape, takes over the limit of %.0f operations",
        bound().inputs[index].arg->name, kMaxConstantOperations)));
  }
  if (ok()) {
    absl::StatusOr<Tensor> value = constants_.ValueOf(input.id());
    if (value.ok()) return *std::move(value);
    builder().Fail(value.status());
  }
  return Tensor::FromInts({DType::kI64, {0}}, {});
}

Dims OpContext::IntsInput(int index, RankRange rank) {
  const std::vector<int64_t> values = ConstantInput(index, rank).ToInts();
  return {values.begin(), values.end()};
}

int64_t OpContext::IntInput(int index) {
  const Dims values = IntsInput(index, Rank(0));
  return values.empty() ? 0 : values[0];
}

int64_t OpContext::Axis(int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return axis < 0 ? axis + rank : axis;
  Invalid("expected an axis in [%d, %d), got %d", -rank, rank, axis);
  return 0;
}

void OpContext::Output(int index, Value value) {
  const bool narrows = bound().Has(kWidensHalves) && IsHalf(OutputType(index));
  outputs_.at(index) = narrows ? Convert(value, OutputType(index)) : value;
}

void OpContext::Check(Value condition, absl::string_view message, absl::Span<const Value> details) {
  std::vector<Value> operands = {token_, ReduceAll(Prim::kAnd, condition)};
  operands.insert(operands.end(), details.begin(), details.end());
  token_ =
      builder().Emit(Prim::kCheck, operands,
                     {.code = absl::StatusCode::kInvalidArgument, .message = std::string(message)});
}

void OpContext::Unimplemented(absl::string_view what) {
  builder().Fail(absl::UnimplementedError(absl::StrCat(what, " is not supported")));
}

}  // namespace kiln
