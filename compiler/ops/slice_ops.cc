// Ops that take tensors apart or reorder them along their axes. Nearly all are views.
#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "compiler/ops/array_support.h"
#include "compiler/ops/op_context.h"
#include "compiler/ops/subscript.h"

namespace kiln {
namespace {

// Reads inputs 1 and 2. The result is meaningless unless the op is still ok().
Dims BoxDims(OpContext& op) {
  const Value x = op.Input(0);
  const Dims begin = op.IntsInput(1);
  const Dims size = op.IntsInput(2);
  Dims dims = size;
  bool fits = begin.size() == x.rank() && size.size() == x.rank();
  for (int axis = 0; fits && axis < x.rank(); ++axis) {
    const int64_t room = begin[axis] < 0 ? -1 : x.dim(axis) - begin[axis];
    if (size[axis] == -1) dims[axis] = room;
    fits = dims[axis] >= 0 && dims[axis] <= room;
  }
  if (!fits) {
    op.Invalid("expected a box inside %s, got begin %s and size %s", Print(x.type()), Print(begin),
               Print(size));
  }
  return dims;
}

void LowerSlice(OpContext& op) {
  const Dims dims = BoxDims(op);
  if (op.ok()) op.Output(0, Slice(op.Input(0), op.IntsInput(1), dims));
}

// Takes `dims` out of `x`, which has them already except along `axes`. There, the part starts at
// `starts`, which are int64 scalars.
Value SliceAt(Value x, DimSpan axes, absl::Span<const Value> starts, DimSpan dims) {
  const Dims grid = Pick(dims, axes);
  std::vector<Value> indices;
  for (int i = 0; i < axes.size(); ++i) {
    indices.push_back(starts[i] + Convert(Coordinates(x.builder(), grid, i), DType::kI64));
  }
  const Dims order = Join(axes, OtherAxes(x.rank(), axes));
  Dims back(order.size());
  for (int i = 0; i < order.size(); ++i) back[order[i]] = i;
  return Transpose(Gather(Transpose(x, order), indices), back);
}

// The entries of `begin` that `moving` lists are zeros, and stand for those of the input `start`.
// Gives these as int64 scalars, or nothing after an error.
std::vector<Value> MovingStarts(OpContext& op) {
  const Value start = op.Inputs("start")[0];
  if (start.dims() != op.Input(1).dims()) {
    op.Invalid("expected a begin of shape %s, got %s", Print(op.Input(1).dims()),
               Print(start.type()));
  }
  std::vector<Value> starts;
  for (const int64_t entry : op.Ints("moving")) {
    if (entry < 0 || entry >= start.size()) op.Invalid("begin has no entry %d", entry);
    if (!op.ok()) return {};
    starts.push_back(Convert(IndexAxis(start, 0, entry), DType::kI64));
  }
  return starts;
}

void LowerSliceAt(OpContext& op) {
  const Value x = op.Input(0);
  const Dims dims = BoxDims(op);
  const std::vector<Value> moving = MovingStarts(op);
  if (!op.ok()) return;
  Dims reach = dims;
  Dims axes;
  std::vector<Value> starts;
  for (size_t i = 0; i < moving.size(); ++i) {
    const int64_t axis = op.Ints("moving")[i];
    CheckInRange(op, moving[i], x.dim(axis) - dims[axis] + 1, "begin");
    if (std::exchange(reach[axis], x.dim(axis)) == x.dim(axis)) continue;  // It cannot move.
    axes.push_back(axis);
    starts.push_back(moving[i]);
  }
  op.Output(0, SliceAt(Slice(x, op.IntsInput(1), reach), axes, starts, dims));
}

// Of input 0, by inputs 1 to 3. Meaningless unless the op is still ok() afterwards.
Subscripted SubscriptInputs(OpContext& op) {
  const absl::StatusOr<Subscripted> selection =
      ResolveSubscript(op, op.Input(0).type(), op.IntsInput(1), op.IntsInput(2), op.IntsInput(3));
  if (selection.ok()) return *selection;
  op.builder().Fail(selection.status());
  return {};
}

void LowerStridedSlice(OpContext& op) {
  const Subscripted s = SubscriptInputs(op);
  op.Output(0, Reshape(Slice(op.Input(0), s.start, s.extent, s.stride), s.result));
}

void LowerStridedSliceAt(OpContext& op) {
  const Value x = op.Input(0);
  const Subscripted s = SubscriptInputs(op);
  std::vector<Value> starts = MovingStarts(op);
  if (!op.ok()) return;
  Dims reach = s.extent;
  Dims axes;
  for (Value& start : starts) {
    const int64_t axis = s.indexed[op.Ints("moving")[axes.size()]];
    if (axis < 0 || std::ranges::count(axes, axis) > 0) return op.Invalid("only an index can move");
    const int64_t n = reach[axis] = x.dim(axis);
    op.Check((start >= -n) & (start < n),
             absl::StrFormat("expected an index in [%d, %d) for axis %d of %s, got {}", -n, n, axis,
                             Print(x.type())),
             {start});
    start = Select(start < 0, start + n, start);
    axes.push_back(axis);
  }
  op.Output(0,
            Reshape(SliceAt(Slice(x, s.start, reach, s.stride), axes, starts, s.extent), s.result));
}

// The converse of a non-empty slice: spreads `part` out along `axis`, to an extent of `size`.
Value Unslice(Value part, int axis, int64_t start, int64_t stride, int64_t size) {
  const int64_t last = start + (part.dim(axis) - 1) * stride;
  Dims low(part.rank(), 0);
  Dims high(part.rank(), 0);
  Dims steps(part.rank(), 1);
  if (!part.builder().ok()) return part;
  low[axis] = std::min(start, last);
  high[axis] = size - 1 - std::max(start, last);
  steps[axis] = std::abs(stride);
  return Pad(stride < 0 ? Reverse(part, {axis}) : part, 0, low, high, steps);
}

void LowerTensorStridedSliceUpdate(OpContext& op) {
  const Value x = op.Input(0);
  const Subscripted s = SubscriptInputs(op);
  if (!op.ok() || NumElements(s.extent) == 0) return op.Output(0, x);

  Value update = op.Input(4);
  while (update.rank() > s.result.size() && update.dim(0) == 1) update = IndexAxis(update, 0, 0);
  update = Reshape(BroadcastTo(update, s.result), s.extent);
  Value selected = op.builder().Full({DType::kBool, Dims(x.rank(), 1)}, 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    Dims line(x.rank(), 1);
    line[axis] = s.extent[axis];
    const Value ones = op.builder().Full({DType::kBool, line}, 1);
    selected = selected & Unslice(ones, axis, s.start[axis], s.stride[axis], x.dim(axis));
    update = Unslice(update, axis, s.start[axis], s.stride[axis], x.dim(axis));
  }
  op.Output(0, Select(selected, update, x));
}

void OutputParts(OpContext& op, Value x, int64_t axis, DimSpan sizes) {
  int64_t start = 0;
  for (int i = 0; i < op.num_outputs(); start += sizes[i++]) {
    op.Output(i, SliceAxis(x, axis, start, sizes[i]));
  }
}

void LowerSplit(OpContext& op) {
  const Value x = op.Input(1);
  const int64_t axis = op.Axis(op.IntInput(0), x.rank());
  const int count = op.num_outputs();
  if (count == 0 || x.dim(axis) % count != 0) {
    return op.Invalid("expected a num_split that divides axis %d of %s, got %d", axis,
                      Print(x.type()), count);
  }
  OutputParts(op, x, axis, Dims(count, x.dim(axis) / count));
}

void LowerSplitV(OpContext& op) {
  const Value x = op.Input(0);
  const Dims wanted = op.IntsInput(1);
  const int64_t axis = op.Axis(SingleIntInput(op, 2), x.rank());
  Dims sizes = wanted;
  auto* const unknown = std::ranges::find(sizes, -1);
  int64_t rest = x.dim(axis);
  bool fits = !sizes.empty() && sizes.size() == op.num_outputs();
  for (const int64_t& size : sizes) {
    if (&size == unknown) continue;
    fits = fits && size >= 0 && size <= rest;
    if (fits) rest -= size;
  }
  // A lone size may not be left open.
  if (unknown != sizes.end() && sizes.size() > 1) *unknown = std::exchange(rest, 0);
  if (!fits || rest != 0 || sizes[0] < 0) {
    return op.Invalid("expected %d sizes that add up to axis %d of %s, got %s", op.num_outputs(),
                      axis, Print(x.type()), Print(wanted));
  }
  OutputParts(op, x, axis, sizes);
}

void LowerUnpack(OpContext& op) {
  const Value x = op.Input(0);
  const int64_t axis = op.Axis(op.Int("axis"), x.rank());
  if (x.dim(axis) != op.num_outputs()) {
    return op.Invalid("expected axis %d to have extent %d, got %s", axis, op.num_outputs(),
                      Print(x.type()));
  }
  for (int i = 0; i < op.num_outputs(); ++i) op.Output(i, IndexAxis(x, axis, i));
}

void LowerReverse(OpContext& op) {
  Value x = op.Input(0);
  if (x.rank() == 0) return op.Output(0, x);
  const Dims flags = op.IntsInput(1);
  if (flags.size() != x.rank()) {
    return op.Invalid("expected a flag per axis of %s, got %d", Print(x.type()), flags.size());
  }
  for (int axis = 0; axis < flags.size(); ++axis) {
    if (flags[axis] != 0) x = Reverse(x, {axis});
  }
  op.Output(0, x);
}

void LowerReverseV2(OpContext& op) {
  const Value x = op.Input(0);
  Dims axes = op.IntsInput(1);
  for (int64_t& axis : axes) axis = op.Axis(axis, x.rank());
  if (OtherAxes(x.rank(), axes).size() + axes.size() != x.rank()) {
    return op.Invalid("expected distinct axes, got %s", Print(axes));
  }
  op.Output(0, Reverse(x, axes));
}

void LowerReverseSequence(OpContext& op) {
  const Value x = op.Input(0, MinRank(2));
  const Value lengths = op.Input(1, Rank(1));
  const Dims axes = {op.Int("batch_dim"), op.Int("seq_dim")};
  const Dims others = OtherAxes(x.rank(), axes);
  if (others.size() + 2 != x.rank()) {
    return op.Invalid("expected batch_dim and seq_dim to be two axes of %s, got %s",
                      Print(x.type()), Print(axes));
  }
  const Dims grid = Pick(x.dims(), axes);
  if (lengths.size() != grid[0]) {
    return op.Invalid("expected %d seq_lengths, got %d", grid[0], lengths.size());
  }
  CheckInRange(op, lengths, grid[1] + 1, "seq_lengths");

  const Value step = Coordinates(op.builder(), grid, 1);
  const Value length = ExpandDims(Convert(lengths, step.dtype()), 1);
  const Dims order = Join(axes, others);
  const Value reversed =
      Gather(Transpose(x, order),
             {Coordinates(op.builder(), grid, 0), Select(step < length, length - 1 - step, step)});
  Dims back(order.size());
  for (int i = 0; i < order.size(); ++i) back[order[i]] = i;
  op.Output(0, Transpose(reversed, back));
}

constexpr char kSubscriptAttrs[] =
    "T: {any}; Index: {int16, index}; begin_mask: int = 0; end_mask: int = 0; "
    "ellipsis_mask: int = 0; new_axis_mask: int = 0; shrink_axis_mask: int = 0";

constexpr OpDef kOps[] = {
    {"Slice", "input: T, const begin: Index, const size: Index -> output: T",
     "T: {any}; Index: {index}", LowerSlice},
    {"StridedSlice",
     "input: T, const begin: Index, const end: Index, const strides: Index -> output: T",
     kSubscriptAttrs, LowerStridedSlice},
    // These two are made by compiler/partition/move_slices.cc.
    {"_SliceAt", "input: T, const begin: Index, const size: Index, start: Index -> output: T",
     "T: {any}; Index: {index}; moving: ints", LowerSliceAt},
    {"_StridedSliceAt",
     "input: T, const begin: Index, const end: Index, const strides: Index, start: Index, "
     "shape stop: Index -> output: T",
     "T: {any}; Index: {int16, index}; begin_mask: int = 0; end_mask: int = 0; "
     "ellipsis_mask: int = 0; new_axis_mask: int = 0; shrink_axis_mask: int = 0; moving: ints",
     LowerStridedSliceAt},
    {"TensorStridedSliceUpdate",
     "input: T, const begin: Index, const end: Index, const strides: Index, value: T -> output: T",
     kSubscriptAttrs, LowerTensorStridedSliceUpdate},
    {"Split", "const split_dim: int32, value: T -> output: num_split*T", "T: {any}; num_split: int",
     LowerSplit},
    {"SplitV", "value: T, const size_splits: Tlen, const split_dim: int32 -> output: num_split*T",
     "T: {any}; Tlen: {int8, index} = int64; num_split: int", LowerSplitV},
    {"Unpack", "value: T -> output: num*T", "T: {any}; num: int; axis: int = 0", LowerUnpack},
    {"Reverse", "tensor: T, const dims: bool -> output: T", "T: {any}", LowerReverse},
    {"ReverseV2", "tensor: T, const axis: Tidx -> output: T", "T: {any}; Tidx: {index} = int32",
     LowerReverseV2},
    {"ReverseSequence", "input: T, seq_lengths: Tlen -> output: T",
     "T: {any}; Tlen: {index} = int64; seq_dim: int; batch_dim: int = 0", LowerReverseSequence},
};

}  // namespace

OpTable SliceOps() { return kOps; }

}  // namespace kiln
