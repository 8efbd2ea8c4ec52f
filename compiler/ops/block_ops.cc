// Ops that trade blocks of an image's pixels for batch entries or channels. Apart from padding,
// each is a view: split some axes, reorder them, and merge them again.
#include <algorithm>
#include <string>

#include "compiler/ops/array_support.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

int64_t ReadBlockSize(OpContext& op) {
  const int64_t size = op.Int("block_size");
  if (size < 2) op.Invalid("expected a block_size of at least 2, got %d", size);
  return size;
}

// The image, the block's extent on each axis after the batch that it covers, and those axes'
// margins, which are zero for all others.
struct Blocking {
  Value x;
  Dims block;
  Dims low;
  Dims high;
};

Blocking ReadBlocking(OpContext& op) {
  const bool square = op.HasAttr("block_size");
  const Value x = op.Input(0, square ? Rank(4) : MinRank(1));
  const Dims block = square ? Dims(2, ReadBlockSize(op)) : op.IntsInput(1);
  const auto count = static_cast<int64_t>(block.size());
  if (count >= x.rank() || std::ranges::any_of(block, [](int64_t extent) { return extent < 1; })) {
    op.Invalid("expected a positive block within the axes of %s after the first, got %s",
               Print(x.type()), Print(block));
    return {x};
  }
  const auto [low, high] = MarginsInput(op, op.num_inputs() - 1, count);
  const Dims rest(x.rank() - 1 - count, 0);
  return {x, block, Join(Join({0}, low), rest), Join(Join({0}, high), rest)};
}

// [n, y * b, x * c, rest] -> [n, y, b, x, c, rest] -> [b * c * n, y, x, rest]
void LowerSpaceToBatch(OpContext& op) {
  const auto [x, block, low, high] = ReadBlocking(op);
  const Value padded = Pad(x, 0, low, high);
  if (!op.ok()) return;
  const auto count = static_cast<int64_t>(block.size());
  Dims split = {x.dim(0)};
  Dims within;
  Dims across;
  for (int64_t i = 0; i < count; ++i) {
    if (padded.dim(i + 1) % block[i] != 0) {
      return op.Invalid("expected a padded shape that divides into blocks of %s, got %s",
                        Print(block), Print(padded.dims()));
    }
    split.insert(split.end(), {padded.dim(i + 1) / block[i], block[i]});
    across.push_back(2 * i + 1);
    within.push_back(2 * i + 2);
  }
  split = Join(split, DimSpan(x.dims()).subspan(count + 1));
  const Dims order =
      Join(Join(within, {0}), Join(across, AxisRange(2 * count + 1, count + x.rank())));
  op.Output(0, MergeAxes(Transpose(Reshape(padded, split), order),
                         Join({count + 1}, Dims(x.rank() - 1, 1))));
}

// [b * c * n, y, x, rest] -> [b, c, n, y, x, rest] -> [n, y * b, x * c, rest]
void LowerBatchToSpace(OpContext& op) {
  const auto [x, block, low, high] = ReadBlocking(op);
  if (!op.ok()) return;
  const auto count = static_cast<int64_t>(block.size());
  int64_t pixels = 1;
  Dims order = {count};
  Dims runs(x.rank(), 1);
  for (int64_t i = 0; i < count; ++i) {
    pixels = SaturatingProduct(pixels, block[i]);
    order.insert(order.end(), {count + 1 + i, i});
    runs[i + 1] = 2;
  }
  if (x.dim(0) % pixels != 0) {
    return op.Invalid("expected a batch that divides into blocks of %s, got %s", Print(block),
                      Print(x.type()));
  }
  const Dims split = Join(Join(block, {x.dim(0) / pixels}), DimSpan(x.dims()).subspan(1));
  order = Join(order, AxisRange(2 * count + 1, count + x.rank()));
  const Value whole = MergeAxes(Transpose(Reshape(x, split), order), runs);

  Dims cropped = whole.dims();
  for (size_t axis = 0; axis < cropped.size(); ++axis) {
    if (high[axis] > cropped[axis] - low[axis]) {
      return op.Invalid("expected crops that fit axis %d of %s, got %d and %d", axis,
                        Print(whole.type()), low[axis], high[axis]);
    }
    cropped[axis] -= low[axis] + high[axis];
  }
  op.Output(0, Slice(whole, low, cropped));
}

// Applies `rearrange` to the input seen as NHWC, and gives the result in the input's format.
void InChannelsLast(OpContext& op, Value (*rearrange)(OpContext& op, Value x, int64_t block)) {
  const std::string& format = op.String("data_format");
  if (format == "NCHW_VECT_C") return op.Unimplemented("data_format NCHW_VECT_C");
  const int channels = format == "NCHW" ? 1 : 3;
  const Value x = MoveAxis(op.Input(0, Rank(4)), channels, 3);
  const int64_t block = ReadBlockSize(op);
  if (op.ok()) op.Output(0, MoveAxis(rearrange(op, x, block), 3, channels));
}

// [n, y, b, x, b, c] <-> [n, y, x, b, b, c]
constexpr int64_t kSwapBlockRows[] = {0, 1, 3, 2, 4, 5};

Value SpaceToDepth(OpContext& op, Value x, int64_t block) {
  if (x.dim(1) % block != 0 || x.dim(2) % block != 0) {
    op.Invalid("expected a height and width that %d divides, got %d and %d", block, x.dim(1),
               x.dim(2));
  }
  const Dims split = {x.dim(0), x.dim(1) / block, block, x.dim(2) / block, block, x.dim(3)};
  return MergeAxes(Transpose(Reshape(x, split), kSwapBlockRows), {1, 1, 1, 3});
}

Value DepthToSpace(OpContext& op, Value x, int64_t block) {
  const int64_t pixels = SaturatingProduct(block, block);
  if (x.dim(3) % pixels != 0) {
    op.Invalid("expected a depth that %d squared divides, got %d", block, x.dim(3));
  }
  const Dims split = {x.dim(0), x.dim(1), x.dim(2), block, block, x.dim(3) / pixels};
  return MergeAxes(Transpose(Reshape(x, split), kSwapBlockRows), {1, 2, 2, 1});
}

void LowerSpaceToDepth(OpContext& op) { InChannelsLast(op, SpaceToDepth); }
void LowerDepthToSpace(OpContext& op) { InChannelsLast(op, DepthToSpace); }

constexpr char kDepthAttrs[] =
    "T: {any}; block_size: int; data_format: 'NHWC'|'NCHW'|'NCHW_VECT_C' = 'NHWC'";

constexpr OpDef kOps[] = {
    {"SpaceToBatch", "input: T, const paddings: Tpaddings -> output: T",
     "T: {any}; Tpaddings: {index} = int32; block_size: int", LowerSpaceToBatch},
    {"SpaceToBatchND",
     "input: T, const block_shape: Tblock_shape, const paddings: Tpaddings -> output: T",
     "T: {any}; Tblock_shape: {index} = int32; Tpaddings: {index} = int32", LowerSpaceToBatch},
    {"BatchToSpace", "input: T, const crops: Tidx -> output: T",
     "T: {any}; Tidx: {index} = int32; block_size: int", LowerBatchToSpace},
    {"BatchToSpaceND",
     "input: T, const block_shape: Tblock_shape, const crops: Tcrops -> output: T",
     "T: {any}; Tblock_shape: {index} = int32; Tcrops: {index} = int32", LowerBatchToSpace},
    {"SpaceToDepth", "input: T -> output: T", kDepthAttrs, LowerSpaceToDepth},
    {"DepthToSpace", "input: T -> output: T", kDepthAttrs, LowerDepthToSpace},
};

}  // namespace

OpTable BlockOps() { return kOps; }

}  // namespace kiln
