#include "compiler/import/graph_writer.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/footprint.h"
#include "base/limits.h"
#include "base/status.h"
#include "compiler/ops/registry.h"

namespace kiln {
namespace {

constexpr size_t kLongestScope = 200;

// At most one of `args` may be a list whose length `attrs` does not give.
void InferAttrs(const OpSignature& signature, const std::vector<ArgSpec>& args,
                absl::Span<const DType> dtypes, AttrMap& attrs) {
  const auto is_mixed = [&](const ArgSpec& arg) {
    const auto attr = std::ranges::find(signature.attrs, arg.type_attr, &AttrSpec::name);
    return attr != signature.attrs.end() && std::holds_alternative<std::vector<DType>>(attr->kind);
  };
  const auto known_length = [&](const ArgSpec& arg) -> std::optional<int64_t> {
    if (!is_mixed(arg) && arg.count_attr.empty()) return 1;
    const auto given = attrs.find(is_mixed(arg) ? arg.type_attr : arg.count_attr);
    if (given == attrs.end()) return std::nullopt;
    if (const auto* list = std::get_if<std::vector<DType>>(&given->second)) return list->size();
    const auto* count = std::get_if<int64_t>(&given->second);
    return count != nullptr ? std::clamp<int64_t>(*count, 0, INT32_MAX) : 0;
  };
  int64_t rest = std::ssize(dtypes);
  for (const ArgSpec& arg : args) rest -= known_length(arg).value_or(0);
  for (const ArgSpec& arg : args) {
    const absl::Span<const DType> own =
        dtypes.subspan(0, std::max<int64_t>(known_length(arg).value_or(rest), 0));
    dtypes.remove_prefix(own.size());
    if (!arg.count_attr.empty()) attrs.try_emplace(arg.count_attr, std::ssize(own));
    if (is_mixed(arg)) {
      attrs.try_emplace(arg.type_attr, std::vector(own.begin(), own.end()));
    } else if (!arg.type_attr.empty() && !own.empty()) {
      attrs.try_emplace(arg.type_attr, own[0]);
    }
  }
}

}  // namespace

void GraphWriter::set_scope(absl::string_view scope) {
  scope_ = std::string(scope.substr(0, kLongestScope));
}

OpId GraphWriter::Append(OpNode node) {
  status_.Update(CheckRoomForNodes(graph_.size()));
  status_.Update(CheckFootprint());
  if (graph_.size() >= LimitOf(Limit::kNodes))
    status_.Update(OverLimit(Limit::kNodes, "the number of nodes"));
  while (Has(node.name) || reserved_.contains(node.name)) {
    absl::StrAppend(&node.name, "_", graph_.size());
  }
  return graph_.Add(std::move(node)).value();
}

Wires GraphWriter::AddMany(std::string op, const Wires& inputs, AttrMap attrs,
                           absl::Span<const DType> outputs) {
  OpNode node{
      .name = absl::StrCat(scope_, "/", op), .op = std::move(op), .attrs = std::move(attrs)};
  std::vector<DType> dtypes;
  for (const Wire& input : inputs) {
    KILN_CHECK(input.is_set());
    node.inputs.push_back(input.at);
    dtypes.push_back(input.dtype);
  }
  const OpInfo* row = FindOp(node.op);
  for (; row != nullptr; row = row->alternative) {
    InferAttrs(row->signature, row->signature.inputs, dtypes, node.attrs);
    InferAttrs(row->signature, row->signature.outputs, outputs, node.attrs);
  }
  if (orders_next_) node.control_inputs = effects_;
  const OpId id = Append(std::move(node));
  if (std::exchange(orders_next_, false)) effects_ = {id};
  Wires results;
  for (int port = 0; port < outputs.size(); ++port) results.push_back({{id, port}, outputs[port]});
  return results;
}

Wire GraphWriter::Add(std::string op, const Wires& inputs, AttrMap attrs, DType dtype) {
  if (dtype == DType::kInvalid && !inputs.empty()) dtype = inputs[0].dtype;
  return AddMany(std::move(op), inputs, std::move(attrs), {dtype})[0];
}

Wire GraphWriter::Input(std::string name, DType dtype, PartialShape shape) {
  reserved_.erase(name);
  return {{Append({.name = std::move(name),
                   .op = "Placeholder",
                   .attrs = {{"dtype", dtype}, {"shape", std::move(shape)}}})},
          dtype};
}

Wire GraphWriter::Named(std::string name, Wire value) {
  reserved_.erase(name);
  return {{Append({.name = std::move(name),
                   .op = "Identity",
                   .inputs = {value.at},
                   .attrs = {{"T", value.dtype}}})},
          value.dtype};
}

Wire GraphWriter::Constant(Tensor value) {
  const DType dtype = value.dtype();
  return {{Append({.name = scope_ + "/Const",
                   .op = "Const",
                   .attrs = {{"dtype", dtype}, {"value", std::move(value)}}})},
          dtype};
}

Wire GraphWriter::Ints(DimSpan values, DType dtype) {
  return Constant(Tensor::FromInts({dtype, {std::ssize(values)}}, values));
}

SignatureTensor GraphWriter::Output(std::string name, Wire value, PartialShape shape,
                                    const std::vector<OpId>& effects) {
  const OpId id = Append({.name = std::move(name),
                          .op = "Identity",
                          .inputs = {value.at},
                          .control_inputs = effects,
                          .attrs = {{"T", value.dtype}}});
  return {NameOf(id), value.dtype, std::move(shape)};
}

absl::StatusOr<std::shared_ptr<const OpGraph>> GraphWriter::Finish() && {
  KILN_RETURN_IF_ERROR(status_);
  return std::make_shared<const OpGraph>(std::move(graph_));
}

absl::StatusOr<FunctionRef> GraphWriter::FinishFunction(std::string name, const Wires& args,
                                                        const Wires& results) && {
  Function function{.targets = effects_};
  for (const Wire& arg : args) function.args.push_back(arg.at);
  for (const Wire& result : results) function.results.push_back(Named("result", result).at);
  KILN_ASSIGN_OR_RETURN(function.graph, std::move(*this).Finish());
  return FunctionRef{.name = std::move(name),
                     .made = std::make_shared<const Function>(std::move(function))};
}

}  // namespace kiln
