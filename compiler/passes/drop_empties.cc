#include <vector>

#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

Value EmptyConstant(Value x) { return x.builder().Constant(Tensor::FromInts(x.type(), {})); }

Value WithoutEmpties(Value x, NodeId /*original*/) {
  if (x.node().prim == Prim::kAfter) return x;
  if (x.size() == 0) return EmptyConstant(x);

  std::vector<Value> inputs = InputsOf(x);
  if (std::erase_if(inputs, [](Value input) { return input.size() == 0; }) == 0) return x;
  const Attrs& attrs = x.node().attrs;
  switch (x.node().prim) {
    case Prim::kCheck:
      return x;
    case Prim::kConcat:
      return Concat(inputs, attrs.axes[0]);
    case Prim::kPad:
      return BroadcastTo(x.input(1), x.dims());
    case Prim::kScatter:
      return x.input(0);
    case Prim::kReduce:
      return BroadcastTo(x.builder().Constant(IdentityOf(attrs.combiner, x.dtype())), x.dims());
    default:  // A product over nothing, or a gather from nothing.
      return x.builder().Full(x.type(), 0);
  }
}

}  // namespace

absl::StatusOr<Graph> DropEmpties(const Graph& graph, const PassContext& /*context*/) {
  return Rewrite(graph, WithoutEmpties);
}

}  // namespace kiln
