// Each op of a region is lowered as usual, and as those broadcast, its scalars may be tensors.
#include "compiler/ops/scalar_region.h"

#include <algorithm>

#include "base/status.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ops/carrier.h"
#include "compiler/ops/complex_value.h"

namespace kiln {
namespace {

constexpr int kMaxNodes = 4096;  // With its calls inlined.

class RegionLowering {
 public:
  explicit RegionLowering(Builder& builder)
      : builder_(builder), constants_(builder.graph()), token_(builder.Token()) {}

  absl::StatusOr<Values> Call(const FunctionRef& ref, const Values& args) {
    if (ref.made == nullptr || ref.made->args.size() != args.size()) {
      return Invalid("expected a region of %d arguments", args.size());
    }
    const Function& function = *ref.made;
    std::vector<Values> outputs(function.graph->size());
    for (size_t i = 0; i < args.size(); ++i) {
      const OpId arg = function.args[i].node;
      const DType dtype = std::get<DType>(function.graph->node(arg).attrs.at("dtype"));
      if (NeedsCarrier(dtype)) return Unsupported("a region of complex numbers");
      outputs[arg] = {Convert(args[i], dtype)};
    }
    const auto find = [&](const std::vector<Endpoint>& endpoints) {
      Values values;
      for (const auto [node, port] : endpoints) {
        values.push_back(port < outputs[node].size()
                             ? outputs[node][port]
                             : builder_.Fail(Invalid("a result is missing")));
      }
      return values;
    };
    for (OpId id = 0; id < function.graph->size(); ++id) {
      const OpNode& node = function.graph->node(id);
      if (!outputs[id].empty()) continue;
      KILN_ASSIGN_OR_RETURN(outputs[id], Lower(node, find(node.inputs)));
    }
    return find(function.results);
  }

 private:
  static absl::Status Unsupported(absl::string_view what) {
    return absl::UnimplementedError(absl::StrFormat("%s is not supported", what));
  }

  absl::StatusOr<Values> Lower(const OpNode& node, const Values& inputs) {
    if (++nodes_ > kMaxNodes) return Invalid("expected a region of at most %d ops", kMaxNodes);
    KILN_RETURN_IF_ERROR(builder_.status());
    KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(node));
    if (node.op == "PartitionedCall") return Call(std::get<FunctionRef>(op.attrs.at("f")), inputs);
    if (op.is_host() || !std::ranges::equal(inputs, op.inputs, {}, &Value::dtype, &Port::dtype)) {
      return Blame(node, Unsupported("inside a region of scalars, this op"));
    }
    Value token = token_;
    const Values outputs = ApplyLowering(op, inputs, constants_, token);
    KILN_RETURN_IF_ERROR(builder_.status());
    const bool is_scalar = std::ranges::all_of(outputs, [&](Value output) {
      return output.rank() == 0 || std::ranges::count(inputs, output.dims(), &Value::dims) > 0;
    });
    const bool is_elementwise = is_scalar && !op.Has(kHeavy) && token.id() == token_.id() &&
                                !std::ranges::any_of(op.inputs, IsShaping);
    if (is_elementwise) return outputs;
    return Blame(node, Unsupported("inside a region of scalars, this op"));
  }

  static bool IsShaping(const Port& port) { return port.arg->use != InputUse::kData; }

  Builder& builder_;
  Interpreter constants_;
  const Value token_;
  int nodes_ = 0;
};

}  // namespace

Values ScalarRegion::Apply(const Values& args, size_t results) const {
  Builder& builder = op_.builder();
  Values all = args;
  for (const Value capture : op_.Inputs("captures")) {
    if (capture.rank() > 0) op_.Unimplemented("a tensor inside a region of scalars");
    all.push_back(capture);
  }
  absl::StatusOr<Values> values = RegionLowering(builder).Call(function_, all);
  if (values.ok() && values->size() != results)
    values = Invalid("expected a region of %d results", results);
  if (!values.ok() || !builder.ok()) return Values(results, builder.Fail(values.status()));
  for (Value& value : *values) value = BroadcastTo(value, args[0].dims());
  return *std::move(values);
}

std::optional<Prim> ScalarRegion::AsCombiner(DType dtype) const {
  Builder scratch;
  const Values args = {scratch.Param({dtype}), scratch.Param({dtype})};
  const absl::StatusOr<Values> results = RegionLowering(scratch).Call(function_, args);
  if (!results.ok() || !scratch.ok() || results->size() != 1) return std::nullopt;
  if (results->front().id() == args[1].id()) return Prim::kSecond;
  const Node& node = results->front().node();
  const PrimInfo& info = InfoOf(node.prim);
  const bool takes_both = node.inputs == NodeIds{args[0].id(), args[1].id()} ||
                          (info.commutative && node.inputs == NodeIds{args[1].id(), args[0].id()});
  return info.kind == PrimClass::kBinary && takes_both ? std::optional(node.prim) : std::nullopt;
}

}  // namespace kiln
