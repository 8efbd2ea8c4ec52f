// Ops that put tensors together, repeat them or give them a border.
#include <algorithm>
#include <vector>

#include "compiler/ops/array_support.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

void LowerPack(OpContext& op) {
  std::vector<Value> parts = op.Inputs("values");
  if (parts.empty()) return op.Invalid("expected at least one value, got none");
  const TensorType type = parts[0].type();
  const int64_t axis = op.Axis(op.Int("axis"), type.rank() + 1);
  for (Value& part : parts) {
    if (part.type() != type) {
      return op.Invalid("expected values of one shape, got %s and %s", Print(type),
                        Print(part.type()));
    }
    part = ExpandDims(part, axis);
  }
  op.Output(0, Concat(parts, axis));
}

void OutputConcat(OpContext& op, int64_t axis) {
  const std::vector<Value> parts = op.Inputs("values");
  if (parts.size() < 2) return op.Invalid("expected at least 2 values, got %d", parts.size());
  op.Output(0, Concat(parts, axis));
}

void LowerConcat(OpContext& op) { OutputConcat(op, SingleIntInput(op, 0)); }
void LowerConcatV2(OpContext& op) { OutputConcat(op, SingleIntInput(op, op.num_inputs() - 1)); }

void LowerParallelConcat(OpContext& op) {
  const std::vector<Value> rows = op.Inputs("values");
  if (rows.empty()) return op.Invalid("expected at least one value, got none");
  const Value all = Concat(rows, 0);
  const auto& shape = op.Get<PartialShape>("shape");
  const auto is_row = [](Value row) { return row.dim(0) == 1; };
  if (!shape.Admits(all.dims()) || !std::ranges::all_of(rows, is_row)) {
    return op.Invalid("expected one value for each row of %s, got %d that make %s", Print(shape),
                      rows.size(), Print(all.type()));
  }
  op.Output(0, all);
}

// A view: each repeated axis gets a broadcast axis before it, and the two are merged.
void LowerTile(OpContext& op) {
  const Value x = op.Input(0);
  const Dims multiples = op.IntsInput(1);
  if (multiples.size() != x.rank()) {
    return op.Invalid("expected a multiple per axis of %s, got %s", Print(x.type()),
                      Print(multiples));
  }
  Dims spread;
  Dims axes;
  Dims runs;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t multiple = multiples[axis];
    if (multiple < 0)
      return op.Invalid("expected non-negative multiples, got %s", Print(multiples));
    const bool stretches = x.dim(axis) == 1 || multiple == 1;
    if (!stretches) spread.push_back(multiple);
    axes.push_back(static_cast<int64_t>(spread.size()));
    spread.push_back(stretches ? x.dim(axis) * multiple : x.dim(axis));
    runs.push_back(stretches ? 1 : 2);
  }
  op.Output(0, MergeAxes(BroadcastAlong(x, spread, axes), runs));
}

void LowerPad(OpContext& op) {
  const Value x = op.Input(0);
  const auto [low, high] = MarginsInput(op, 1, x.rank());
  const Value filler =
      op.num_inputs() > 2 ? op.Input(2, Rank(0)) : op.builder().Scalar(x.dtype(), 0);
  op.Output(0, Pad(x, filler, low, high));
}

void LowerMirrorPad(OpContext& op) {
  Value x = op.Input(0);
  const auto [low, high] = MarginsInput(op, 1, x.rank());
  const int edge = op.String("mode") == "REFLECT" ? 1 : 0;  // Elements that are not repeated.
  for (int axis = 0; axis < low.size(); ++axis) {
    const int64_t n = x.dim(axis);
    if (low[axis] > n - edge || high[axis] > n - edge) {
      return op.Invalid("expected paddings of at most %d for axis %d of %s, got %d and %d",
                        n - edge, axis, Print(op.Input(0).type()), low[axis], high[axis]);
    }
    if (low[axis] == 0 && high[axis] == 0) continue;
    x = Concat({SliceAxis(x, axis, low[axis] - 1 + edge, low[axis], -1), x,
                SliceAxis(x, axis, n - 1 - edge, high[axis], -1)},
               axis);
  }
  op.Output(0, x);
}

void LowerRoll(OpContext& op) {
  Value x = op.Input(0, MinRank(1));
  if (op.Input(1).dims() != op.Input(2).dims()) {
    return op.Invalid("expected a shift per axis, got %s and %s", Print(op.Input(1).type()),
                      Print(op.Input(2).type()));
  }
  const Dims shifts = op.IntsInput(1, MaxRank(1));
  const Dims axes = op.IntsInput(2, MaxRank(1));
  Dims totals(x.rank(), 0);  // An axis may be named several times.
  for (size_t i = 0; op.ok() && i < axes.size(); ++i) {
    const int64_t axis = op.Axis(axes[i], x.rank());
    if (const int64_t n = x.dim(axis); n > 0) totals[axis] = (totals[axis] + shifts[i] % n + n) % n;
  }
  for (int axis = 0; axis < totals.size(); ++axis) {
    if (totals[axis] == 0) continue;
    const int64_t cut = x.dim(axis) - totals[axis];
    x = Concat({SliceAxis(x, axis, cut, totals[axis]), SliceAxis(x, axis, 0, cut)}, axis);
  }
  op.Output(0, x);
}

constexpr char kPadArgs[] = "input: T, const paddings: Tpaddings -> output: T";
constexpr char kPadAttrs[] = "T: {any}; Tpaddings: {index} = int32";

constexpr OpDef kOps[] = {
    {"Pack", "values: N*T -> output: T", "N: int; T: {any}; axis: int = 0", LowerPack},
    {"Concat", "const concat_dim: int32, values: N*T -> output: T", "N: int; T: {any}",
     LowerConcat},
    {"ConcatV2", "values: N*T, const axis: Tidx -> output: T",
     "N: int; T: {any}; Tidx: {index} = int32", LowerConcatV2},
    {"ParallelConcat", "values: N*T -> output: T", "N: int; T: {any}; shape: shape",
     LowerParallelConcat},
    {"Tile", "input: T, const multiples: Tmultiples -> output: T",
     "T: {any}; Tmultiples: {index} = int32", LowerTile},
    {"Pad", kPadArgs, kPadAttrs, LowerPad},
    {"PadV2", "input: T, const paddings: Tpaddings, constant_values: T -> output: T", kPadAttrs,
     LowerPad},
    {"MirrorPad", kPadArgs, "T: {any}; Tpaddings: {index} = int32; mode: 'REFLECT'|'SYMMETRIC'",
     LowerMirrorPad},
    {"Roll", "input: T, const shift: Tshift, const axis: Taxis -> output: T",
     "T: {any}; Tshift: {index}; Taxis: {index}", LowerRoll},
};

}  // namespace

OpTable JoinOps() { return kOps; }

}  // namespace kiln
