#include "compiler/import/stablehlo/call.h"

#include <algorithm>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/import/stablehlo/literals.h"

namespace kiln::hlo {

Call::Call(const Operation& op, const Module& module, Source& source, Block& block)
    : op_(op), module_(module), source_(source), block_(block), attributes_(op.attributes) {
  for (const ValueId operand : op.operands) {
    const absl::StatusOr<Wires> wires = block.Read(operand);
    Fail(wires.status());
    if (!wires.ok()) break;
    inputs_.insert(inputs_.end(), wires->begin(), wires->end());
    for (const Leaf& leaf : module.types[operand].leaves) input_shapes_.push_back(leaf.shape);
  }
  for (const ValueId result : op.results) {
    const std::vector<Leaf>& leaves = module.types[result].leaves;
    results_.insert(results_.end(), leaves.begin(), leaves.end());
  }
  graph().set_scope(op.where);
}

void Call::Fail(const absl::Status& error) {
  if (error.ok() || !status_.ok()) return;
  status_ =
      Annotate(error, absl::StrCat(op_.where, " (", absl::CEscape(op_.name.substr(0, 100)), ")"));
}

Wire Call::Input(size_t index) {
  if (index < inputs_.size()) return inputs_[index];
  Fail(Invalid("expected at least %d operands, got %d", index + 1, inputs_.size()));
  return graph().Scalar(DType::kF32, 0);
}

const PartialShape& Call::InputShape(size_t index) const {
  static const PartialShape kUnknown;
  return index < input_shapes_.size() ? input_shapes_[index] : kUnknown;
}

int64_t Call::InputRank(size_t index) {
  const std::optional<Dims>& dims = InputShape(index).dims;
  if (!dims) Fail(Invalid("expected an operand %d of known rank", index));
  return dims ? std::ssize(*dims) : 0;
}

DType Call::OutputDType(size_t index) {
  if (index < results_.size()) return results_[index].dtype;
  Fail(Invalid("expected at least %d results, got %d", index + 1, results_.size()));
  return DType::kF32;
}

bool Call::HasOutputDims() const {
  return results_.size() == 1 && results_[0].shape.dims &&
         std::ranges::count(*results_[0].shape.dims, -1) == 0;
}

Dims Call::OutputDims() {
  if (HasOutputDims()) return *results_[0].shape.dims;
  Fail(Invalid("expected one result, of a known shape"));
  return {};
}

void Call::Output(std::string op, const Wires& inputs, AttrMap attrs) {
  std::vector<DType> dtypes(results_.size());
  std::ranges::transform(results_, dtypes.begin(), &Leaf::dtype);
  outputs_ = graph().AddMany(std::move(op), inputs, std::move(attrs), dtypes);
}

std::optional<absl::string_view> Call::Find(Names names) const {
  for (const absl::string_view name : names) {
    if (const auto found = attributes_.find(name); found != attributes_.end()) return found->second;
  }
  return std::nullopt;
}

void Call::Open(Names names) {
  if (!Has(names)) return;
  Cursor fields = Text(names);
  ReadFields(fields, attributes_);
}

Cursor Call::Text(Names names, size_t unnamed) {
  if (const std::optional<absl::string_view> text = Find(names)) return {source_, *text};
  if (unnamed < op_.unnamed.size()) return {source_, op_.unnamed[unnamed]};
  Fail(Invalid("the attribute %s is missing", *names.begin()));
  return {source_, op_.name.substr(0, 0)};
}

std::vector<int64_t> Call::Ints(Names names) {
  if (!Has(names)) return {};
  Cursor text = Text(names);
  return ReadInts(text);
}

int64_t Call::Int(Names names, std::optional<int64_t> usual) {
  if (usual && !Has(names)) return *usual;
  return Text(names).Integer();
}

absl::string_view Call::Word(Names names, size_t unnamed) {
  Cursor text = Text(names, unnamed);
  text.Try("[");
  text.Try("@");
  if (!text.Try("#")) return text.Word();
  text.Word();
  text.Expect("<");
  const absl::string_view first = text.Word();
  return text.Peek() == '>' ? first : text.Word();
}

FunctionRef Call::Ordered(const absl::StatusOr<FunctionRef>& function) {
  if (!function.ok()) {
    Fail(function.status());
    return {};
  }
  if (!function->made->targets.empty()) graph().OrderNext();
  return *function;
}

FunctionRef Call::Region(size_t index, bool passes_captures) {
  if (index >= op_.regions.size())
    return Ordered(Invalid("expected at least %d regions", index + 1));
  return Ordered(block_.WriteRegion(op_, op_.regions[index], passes_captures));
}

Wires Call::WithCaptures(Wires values) {
  const absl::StatusOr<Wires> captures = block_.Captures(op_);
  Fail(captures.status());
  if (captures.ok()) values.insert(values.end(), captures->begin(), captures->end());
  return values;
}

void Call::Unsupported(absl::string_view variant) {
  if (results_.empty() || (Has({"has_side_effect"}) && Word({"has_side_effect"}) == "true"))
    graph().OrderNext();
  const std::string name = absl::CEscape(
      absl::StrCat(op_.name.substr(0, 100), variant.empty() ? "" : " ", variant.substr(0, 100)));
  // Without a dot, it might be the name of one of TensorFlow's ops.
  Output(absl::StrContains(name, '.') ? name : "builtin." + name, inputs_);
}

absl::StatusOr<Wires> Call::Finish() && {
  if (!std::ranges::equal(outputs_, results_, {}, &Wire::dtype, &Leaf::dtype)) {
    Fail(Invalid("the types of its results do not follow from its operands"));
  }
  KILN_RETURN_IF_ERROR(status_);
  KILN_RETURN_IF_ERROR(source_.status());
  KILN_RETURN_IF_ERROR(graph().status());
  return std::move(outputs_);
}

}  // namespace kiln::hlo
