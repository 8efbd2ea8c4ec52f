#include "compiler/ops/complex_value.h"

#include <algorithm>
#include <utility>

#include "compiler/ops/array_support.h"
#include "compiler/ops/carrier.h"

namespace kiln {
namespace {

Value PartOf(Value pairs, int index) {
  const Node& node = pairs.node();
  const bool just_joined = node.prim == Prim::kConcat && node.inputs.size() == 2 &&
                           pairs.input(0).dim(-1) == 1 && pairs.input(1).dim(-1) == 1;
  if (!just_joined) return IndexAxis(pairs, -1, index);
  const Value column = pairs.input(index);
  const Dims dims(pairs.dims().begin(), pairs.dims().end() - 1);
  return Reshape(column.node().prim == Prim::kReshape ? column.input(0) : column, dims);
}

bool HasPort(const BoundOp& op, bool (*of)(DType)) {
  return std::ranges::any_of(op.inputs, of, &Port::dtype) ||
         std::ranges::any_of(op.outputs, of, &Port::dtype);
}

// The same op, on the dtypes that the IR carries its own as.
BoundOp OnCarriers(BoundOp op) {
  for (auto& [name, attr] : op.attrs) {
    if (auto* dtype = std::get_if<DType>(&attr)) *dtype = CarrierDType(*dtype);
    if (auto* value = std::get_if<Tensor>(&attr); value != nullptr && IsQuantized(value->dtype())) {
      *value = AsCarried(*value);
    }
  }
  for (Port& port : op.inputs) port.dtype = CarrierDType(port.dtype);
  for (Port& port : op.outputs) port.dtype = CarrierDType(port.dtype);
  return op;
}

}  // namespace

ComplexValue SplitPairs(Value pairs) { return {PartOf(pairs, 0), PartOf(pairs, 1)}; }

Value JoinPairs(ComplexValue z) { return Concat({ExpandDims(z.re, -1), ExpandDims(z.im, -1)}, -1); }

std::vector<Value> ApplyLowering(const BoundOp& op, std::vector<Value> inputs,
                                 Interpreter& constants, Value& token) {
  const auto apply = [&](const BoundOp& as, std::vector<Value> values) {
    OpContext context(as, std::move(values), constants, token);
    op.info->def->body.lower(context);
    return context.outputs();
  };
  if (!HasPort(op, NeedsCarrier) || IsWrittenForPairs(*op.info->def)) {
    return apply(op, std::move(inputs));
  }
  const BoundOp real_op = OnCarriers(op);
  if (!HasPort(op, IsComplex)) return apply(real_op, std::move(inputs));

  std::vector<Value> parts[2];
  for (const int part : {0, 1}) {
    std::vector<Value> values = inputs;
    for (size_t i = 0; i < values.size(); ++i) {
      if (IsComplex(op.inputs[i].dtype)) values[i] = PartOf(values[i], part);
    }
    if (token.builder().ok()) parts[part] = apply(real_op, std::move(values));
  }
  for (size_t i = 0; token.builder().ok() && i < op.outputs.size(); ++i) {
    if (IsComplex(op.outputs[i].dtype)) parts[0][i] = JoinPairs({parts[0][i], parts[1][i]});
  }
  return parts[0];
}

}  // namespace kiln
