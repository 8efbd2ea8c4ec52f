#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

constexpr int64_t kLongest = 16384;  // Of the reductions left whole.
constexpr int64_t kLargestBlock = 4096;
constexpr int64_t kSmallestBlock = 64;

// A block that divides the reduced axes evenly, so that each block is a view of the operand.
int64_t EvenBlock(DimSpan extents) {
  int64_t block = 1;
  for (size_t i = extents.size(); i-- > 0;) {
    int64_t factor = std::min(extents[i], kLargestBlock / block);
    while (extents[i] % factor != 0) --factor;
    block *= factor;
    if (factor != extents[i]) break;
  }
  return block;
}

Value ReduceInBlocks(Prim combiner, Value x, DimSpan axes) {
  const Dims extents = Pick(x.dims(), axes);
  const int64_t length = NumElements(extents);
  if (length <= kLongest) return Reduce(combiner, x, axes);

  const Dims others = OtherAxes(x.rank(), axes);
  const Dims kept = Pick(x.dims(), others);
  const Value rows = Reshape(Transpose(x, Join(others, axes)), Join(kept, {length}));
  const int64_t even = EvenBlock(extents);
  const int64_t block = even >= kSmallestBlock ? even : kLargestBlock;
  const int64_t covered = length / block * block;

  // The block number goes first, so that the partial results keep their innermost axis.
  const Value blocks =
      Reshape(SliceAxis(rows, -1, 0, covered), Join(kept, {length / block, block}));
  const Value total =
      ReduceInBlocks(combiner, Reduce(combiner, MoveAxis(blocks, -2, 0), {-1}), {0});
  if (covered == length) return total;
  return Binary(combiner, total,
                Reduce(combiner, SliceAxis(rows, -1, covered, length - covered), {-1}));
}

}  // namespace

absl::StatusOr<Graph> SplitReductions(const Graph& graph, const PassContext& /*context*/) {
  return Rewrite(graph, [](Value x, NodeId /*original*/) {
    const Node& node = x.node();
    if (node.prim != Prim::kReduce) return x;
    return ReduceInBlocks(node.attrs.combiner, x.input(0), node.attrs.axes);
  });
}

}  // namespace kiln
