#include <algorithm>

#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

struct BlockSizes {
  int64_t longest;  // Of the reductions left whole.
  int64_t largest;
  int64_t smallest;
};

// Along memory, a sum has a running total in each of many lanes. Across it there is only one, which
// drifts sooner.
BlockSizes SizesFor(Prim combiner, Value x, DimSpan axes) {
  const bool along_memory = NumElements(DimSpan(x.dims()).subspan(axes.back() + 1)) == 1;
  const bool drifts = combiner == Prim::kAdd && IsFloat(x.dtype());
  if (!drifts) return {16384, 4096, 64};
  return along_memory ? BlockSizes{8192, 4096, 64} : BlockSizes{512, 256, 16};
}

// A block that divides the reduced axes evenly, so that each block is a view of the operand.
int64_t EvenBlock(DimSpan extents, int64_t largest) {
  int64_t block = 1;
  for (size_t i = extents.size(); i-- > 0;) {
    int64_t factor = std::min(extents[i], largest / block);
    while (extents[i] % factor != 0) --factor;
    block *= factor;
    if (factor != extents[i]) break;
  }
  return block;
}

Value ReduceInBlocks(Prim combiner, Value x, DimSpan axes) {
  const Dims extents = Pick(x.dims(), axes);
  const int64_t length = NumElements(extents);
  if (axes.empty()) return x;
  const BlockSizes sizes = SizesFor(combiner, x, axes);
  if (length <= sizes.longest) return Reduce(combiner, x, axes);

  const Dims others = OtherAxes(x.rank(), axes);
  const Dims kept = Pick(x.dims(), others);
  const Value rows = Reshape(Transpose(x, Join(others, axes)), Join(kept, {length}));
  const int64_t even = EvenBlock(extents, sizes.largest);
  const int64_t block = even >= sizes.smallest ? even : sizes.largest;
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
