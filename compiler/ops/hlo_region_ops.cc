// StableHLO's ops that hold a function of scalars. One that is a primitive becomes the combiner of
// a primitive. Any other is applied to whole tensors, a logarithmic number of times.
#include <algorithm>
#include <bit>
#include <functional>

#include "compiler/ops/array_support.h"
#include "compiler/ops/scalar_region.h"
#include "compiler/ops/xla_indexing.h"

namespace kiln {
namespace {

constexpr int64_t kShortScan = 128;

Values Each(Values values, absl::FunctionRef<Value(Value)> function) {
  for (Value& value : values) value = function(value);
  return values;
}

Values Both(Values first, const Values& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values Alike(OpContext& op, absl::string_view name) {
  const Values values = op.Inputs(name);
  if (values.empty() ||
      std::ranges::count(values, values[0].dims(), &Value::dims) < std::ssize(values)) {
    op.Invalid("expected %s of one shape", name);
  }
  return values;
}

void OutputAll(OpContext& op, const Values& values) {
  for (int i = 0; i < op.num_outputs(); ++i) op.Output(i, Convert(values[i], op.OutputType(i)));
}

// `axes` become one, which comes first.
Value MergeToFront(Value x, DimSpan axes) {
  const Dims kept = OtherAxes(x.rank(), axes);
  const Value ordered = Transpose(x, Join(axes, kept));
  return MergeAxes(ordered, Join({std::ssize(axes)}, Dims(kept.size(), 1)));
}

// Merges neighbours along the first axis, which has elements, until that axis is gone.
Values Tournament(Values rows, absl::FunctionRef<Values(const Values&, const Values&)> merge) {
  for (int64_t n = rows[0].dim(0); n > 1; n = CeilDiv(n, 2)) {
    const auto every_other = [&](int first) {
      return Each(rows, [&](Value x) { return SliceAxis(x, 0, first, n / 2, 2); });
    };
    const Values winners = merge(every_other(0), every_other(1));
    for (size_t i = 0; i < rows.size(); ++i) {
      const Value bye = Convert(SliceAxis(rows[i], 0, n - 1, 1), winners[i].dtype());
      rows[i] = n % 2 == 0 ? winners[i] : Concat({winners[i], bye}, 0);
    }
  }
  return Each(rows, [](Value x) { return IndexAxis(x, 0, 0); });
}

std::optional<Prim> AssociativeCombiner(OpContext& op) {
  if (op.num_outputs() != 1) return std::nullopt;
  const std::optional<Prim> combiner = ScalarRegion(op, "body").AsCombiner(op.Input(0).dtype());
  return combiner && IsAssociative(*combiner) ? combiner : std::nullopt;
}

Value WithInitial(OpContext& op, Prim combiner, Value total) {
  const Value initial = op.Input(1, Rank(0));
  const Tensor* known = op.ok() ? SplatValue(op.builder().graph(), initial.id()) : nullptr;
  const bool is_identity =
      known != nullptr && Identical(*known, IdentityOf(combiner, total.dtype()));
  return is_identity ? total : Binary(combiner, initial, total);
}

void OutputReduced(OpContext& op, const Values& inputs, DimSpan axes) {
  if (!op.ok()) return;
  if (const std::optional<Prim> combiner = AssociativeCombiner(op)) {
    return OutputAll(op, {WithInitial(op, *combiner, Reduce(*combiner, inputs[0], axes))});
  }
  const ScalarRegion body(op, "body");
  const auto merge = [&](const Values& a, const Values& b) {
    return body.Apply(Both(a, b), a.size());
  };
  const Values rows = Each(inputs, [&](Value x) { return MergeToFront(x, axes); });
  if (!op.ok()) return;
  const Values initial = Each(op.Inputs("initial"), [&](Value x) {
    return BroadcastTo(x, DimSpan(rows[0].dims()).subspan(1));
  });
  OutputAll(op, rows[0].dim(0) == 0 ? initial : merge(initial, Tournament(rows, merge)));
}

void LowerReduce(OpContext& op) { OutputReduced(op, Alike(op, "inputs"), op.Ints("axes")); }

// A window that slides along every axis. The last input has its sizes, its strides, the dilations
// of the operand and of the window, and pairs of padding.
class Window {
 public:
  Window(OpContext& op, int rank) : rank_(rank) {
    Dims all = op.IntsInput(op.num_inputs() - 1);
    if (all.size() != size_t{6} * rank) op.Invalid("expected a window of %d axes", rank);
    all.resize(size_t{6} * rank, 1);
    const auto list = [&](size_t index) {
      return Join(DimSpan(all).subspan(index * rank, rank), {});
    };
    sizes_ = list(0);
    stride_ = list(1);
    spread_ = list(2);
    dilation_ = list(3);
    const DimSpan pairs = DimSpan(all).subspan(size_t{4} * rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      low_.push_back(pairs[2 * axis]);
      high_.push_back(pairs[2 * axis + 1]);
      if (sizes_[axis] != 1 || stride_[axis] != 1) moving_.push_back(axis);
    }
  }

  Value Patches(Value x, Operand filler) const {
    return Windows(Pad(x, filler, low_, high_, spread_), moving_, Pick(sizes_, moving_),
                   Pick(stride_, moving_), Pick(dilation_, moving_));
  }
  Dims patch_axes() const { return AxisRange(rank_, rank_ + std::ssize(moving_)); }

  // The running totals of `x`, if each window is all of one axis up to an element, or from it on.
  std::optional<Value> AsScan(Prim combiner, Value x) const {
    const Dims ones(rank_, 1);
    if (moving_.size() != 1 || stride_ != ones || spread_ != ones || dilation_ != ones) return {};
    const int64_t axis = moving_[0];
    const Dims none(rank_, 0);
    Dims all = none;
    all[axis] = x.dim(axis) - 1;
    if (sizes_[axis] != x.dim(axis)) return std::nullopt;
    // XLA adds in a tree, which a long run of narrow sums would stray from.
    if (IsFloat(x.dtype()))
      x = Convert(x,
                  x.dim(axis) > kShortScan || x.dtype() == DType::kF64 ? DType::kF64 : DType::kF32);
    if (low_ == all && high_ == none) return Scan(combiner, x, axis);
    if (low_ != none || high_ != all) return std::nullopt;
    return Reverse(Scan(combiner, Reverse(x, {axis}), axis), {axis});
  }

 private:
  const int rank_;
  Dims sizes_;
  Dims stride_;
  Dims spread_;
  Dims dilation_;
  Dims low_;
  Dims high_;
  Dims moving_;
};

void LowerReduceWindow(OpContext& op) {
  Values inputs = Alike(op, "inputs");
  if (!op.ok()) return;
  const Window window(op, inputs[0].rank());
  if (const std::optional<Prim> combiner = AssociativeCombiner(op)) {
    const bool starts_empty = WithInitial(op, *combiner, inputs[0]).id() == inputs[0].id();
    const std::optional<Value> totals = window.AsScan(*combiner, inputs[0]);
    if (starts_empty && totals) return OutputAll(op, {*totals});
    // XLA skips padding.
    const Value nothing = op.builder().Constant(IdentityOf(*combiner, inputs[0].dtype()));
    return OutputReduced(op, {window.Patches(inputs[0], nothing)}, window.patch_axes());
  }
  const Values initial = op.Inputs("initial");
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = window.Patches(inputs[i], initial[i]);
  OutputReduced(op, inputs, window.patch_axes());
}

Prim CombinerOf(OpContext& op, Value x) {
  const std::optional<Prim> combiner = ScalarRegion(op, "body").AsCombiner(x.dtype());
  if (!combiner) op.Unimplemented("a scatter whose region is not one op on its two arguments");
  return combiner.value_or(Prim::kSecond);
}

// Each window's winner is found by its position. Padding has the one after the last.
void LowerSelectAndScatter(OpContext& op) {
  const Value x = op.Input(0);
  const Window window(op, x.rank());
  const ScalarRegion select(op, "select");
  const int64_t outside = x.size();
  const Value positions = Reshape(op.builder().Iota({DType::kI64, {outside}}, 0), x.dims());
  const Values rows =
      Each({window.Patches(x, 0), window.Patches(positions, outside)},
           [&](Value patches) { return MergeToFront(patches, window.patch_axes()); });
  if (!op.ok()) return;
  const Value chosen = Tournament(rows, [&](const Values& a, const Values& b) {
    const Value first = Eq(b[1], outside) | (Ne(a[1], outside) & select.Apply({a[0], b[0]}, 1)[0]);
    return Values{Select(first, a[0], b[0]), Select(first, a[1], b[1])};
  })[1];
  const Value totals = Scatter(BroadcastTo(op.Input(2, Rank(0)), {outside + 1}), op.Input(1),
                               {chosen}, CombinerOf(op, x));
  op.Output(0, Reshape(SliceAxis(totals, 0, 0, outside), x.dims()));
}

// A window that does not fit changes nothing: it is made of the combiner's identity, or else is
// written beyond the operand's end.
void LowerScatter(OpContext& op) {
  Value x = op.Input(0);
  const Prim combiner = CombinerOf(op, x);
  const Indexing indexing(op, x, op.Input(1));
  if (!op.ok()) return;
  Value updates = indexing.FromUpdates(op.Input(2));
  if (!op.ok()) return;
  const Dims dims = x.dims();
  const DimSpan sizes = DimSpan(updates.dims()).last(dims.size());
  Starts starts = indexing.starts();
  Value fits = op.builder().Full({DType::kBool, indexing.windows()}, 1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (sizes[axis] > dims[axis]) return op.Invalid("expected windows that fit in %s", Print(dims));
    if (!starts[axis].is_set()) continue;
    starts[axis] = Convert(starts[axis], DType::kI64);
    fits = fits & (starts[axis] >= 0) & (starts[axis] <= dims[axis] - sizes[axis]);
  }
  const auto first = std::ranges::find_if(starts, &Value::is_set);
  if (IsAssociative(combiner) || first == starts.end()) {
    const Value each = BroadcastAlong(fits, updates.dims(), AxisRange(0, fits.rank()));
    updates = Select(each, updates, op.builder().Constant(IdentityOf(combiner, x.dtype())));
    return op.Output(0, WriteWindows(x, starts, updates, combiner));
  }
  const int64_t axis = first - starts.begin();
  Dims room(x.rank(), 0);
  room[axis] = sizes[axis];
  *first = Select(fits, *first, dims[axis]);
  x = WriteWindows(Pad(x, 0, Dims(x.rank(), 0), room), starts, updates, combiner);
  op.Output(0, SliceAxis(x, axis, 0, dims[axis]));
}

// A bitonic network, in the form whose exchanges all put the lesser first, so that a row of any
// length is as one that goes on with the greatest values. Positions break ties. An operand that the
// comparator ignores dies unused, and is only gathered at the end.
void LowerSort(OpContext& op) {
  const Values inputs = Alike(op, "inputs");
  const int64_t axis = op.ok() ? op.Axis(op.Int("axis"), inputs[0].rank()) : 0;
  if (!op.ok() || inputs[0].size() == 0) return op.ok() ? OutputAll(op, inputs) : void();
  const int64_t n = inputs[0].dim(axis);
  const Dims dims = {inputs[0].size() / n, n};
  const Values given = Each(inputs, [&](Value x) { return Reshape(MoveAxis(x, axis, -1), dims); });
  const Value column = Coordinates(op.builder(), dims, 1);
  const auto pick = [&](const Values& rows, Value columns) {
    return Each(rows, [&](Value x) {
      return Gather(x, {op.builder().Iota({column.dtype(), dims}, 0), columns});
    });
  };
  const ScalarRegion comparator(op, "comparator");
  const auto less = [&](const Values& a, const Values& b) {
    Values args;
    for (size_t i = 0; i < inputs.size(); ++i) args.insert(args.end(), {a[i], b[i]});
    return comparator.Apply(args, 1)[0];
  };

  Values rows = Both(given, {op.builder().Iota({column.dtype(), dims}, 1)});
  const auto exchange = [&](int64_t mask) {
    const Value partner = column ^ mask;
    const Values others = pick(rows, partner);
    const Value precedes = less(others, rows);
    const Value follows = less(rows, others);
    const Value goes_first = Select(Eq(precedes, follows), others.back() < rows.back(), precedes);
    const Value swaps = (partner < n) & Eq(goes_first, column < partner);
    for (size_t i = 0; i < rows.size(); ++i) rows[i] = Select(swaps, others[i], rows[i]);
  };
  for (int64_t run = 1; run < n && op.ok(); run *= 2) {
    exchange(2 * run - 1);
    for (int64_t gap = run / 2; gap > 0; gap /= 2) exchange(gap);
  }
  const Dims moved = MoveAxis(inputs[0], axis, -1).dims();
  OutputAll(op, Each(pick(given, rows.back()),
                     [&](Value x) { return MoveAxis(Reshape(x, moved), -1, axis); }));
}

void LowerMap(OpContext& op) {
  const Values inputs = Alike(op, "inputs");
  if (op.ok()) OutputAll(op, ScalarRegion(op, "body").Apply(inputs, 1));
}

#define KILN_CAPTURES "Tcaptures: types = []; "
#define KILN_REAL "T: {numeric, bool}; "
#define KILN_REDUCED "inputs: T, initial: T, captures: Tcaptures"

constexpr OpDef kOps[] = {
    {"_HloReduce", KILN_REDUCED " -> outputs: T", KILN_CAPTURES "T: types; body: func; axes: ints",
     LowerReduce},
    {"_HloReduceWindow", KILN_REDUCED ", const window: int64 -> outputs: T",
     KILN_CAPTURES "T: types; body: func", LowerReduceWindow},
    {"_HloSelectAndScatter",
     "input: T, source: T, initial: T, captures: Tcaptures, const window: int64 -> output: T",
     KILN_CAPTURES KILN_REAL "select: func; body: func", LowerSelectAndScatter},
    {"_HloScatter", "input: T, indices: Tindices, updates: T, captures: Tcaptures -> output: T",
     KILN_CAPTURES KILN_REAL "Tindices: {ints}; body: func; dimension_numbers: string",
     LowerScatter},
    {"_HloSort", "inputs: T, captures: Tcaptures -> outputs: T",
     KILN_CAPTURES "T: types; comparator: func; axis: int", LowerSort},
    {"_HloMap", "inputs: T, captures: Tcaptures -> output: Tout",
     KILN_CAPTURES "T: types; Tout: {numeric, bool}; body: func", LowerMap},
};

}  // namespace

OpTable HloRegionOps() { return kOps; }

}  // namespace kiln
