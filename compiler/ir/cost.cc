#include "compiler/ir/cost.h"

#include <vector>

namespace kiln {

int ElementCost(Prim prim, DType dtype) {
  using enum Prim;
  switch (prim) {
    case kSqrt:
      return 16;
    case kDiv:
      return IsFloat(dtype) ? 12 : 100;
    case kExp:
    case kLog:
    case kTanh:
    case kErf:
      return 24;
    case kExpm1:
    case kLog1p:
    case kErfc:
    case kSin:
    case kCos:
    case kTan:
    case kAsin:
    case kAcos:
    case kLogAddExp:
      return 50;
    case kRem:
    case kPow:
    case kAtan2:
      return 100;
    default:
      return 1;
  }
}

double CountOperations(const Graph& graph, const Node& node) {
  const auto size = static_cast<double>(node.type.size());
  const auto operand = [&](int i) -> const TensorType& { return graph[node.inputs[i]].type; };
  if (node.inputs.empty() || IsView(node.prim) || size == 0) return 0;
  if (IsElementwise(node.prim)) return size * ElementCost(node.prim, node.type.dtype);
  switch (node.prim) {
    case Prim::kDot:
    case Prim::kPackedDot:
      return size * static_cast<double>(operand(0).dims.back());
    case Prim::kConv:
      return size / static_cast<double>(node.type.dims.back()) *
             static_cast<double>(operand(1).size());
    case Prim::kReduce:
      return static_cast<double>(operand(0).size());
    case Prim::kScatter:
      return size + static_cast<double>(operand(1).size());
    case Prim::kAfter:
      return 0;
    default:
      return size;
  }
}

double CountOperations(const Graph& graph) {
  const std::vector<bool> live = graph.Live();
  double total = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (live[id]) total += CountOperations(graph, graph[id]);
  }
  return total;
}

}  // namespace kiln
