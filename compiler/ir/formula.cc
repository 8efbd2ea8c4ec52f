#include "compiler/ir/formula.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/status.h"

namespace kiln {
namespace {

Dims Copy(DimSpan values) { return {values.begin(), values.end()}; }

// Makes `axis` non-negative. Returns false if the builder has failed, for this or another reason.
bool Resolve(Value x, int64_t& axis) {
  x.dim(axis);
  if (axis < 0) axis += x.rank();
  return x.builder().ok();
}

bool Resolve(Value x, Dims& axes) {
  for (int64_t& axis : axes) Resolve(x, axis);
  return x.builder().ok();
}

bool HasOnePerAxis(Value x, DimSpan values) {
  if (values.size() != x.rank()) {
    x.builder().Fail(Invalid("expected one of %s per axis of %s", Print(values), Print(x.type())));
  }
  return x.builder().ok();
}

Value Incompatible(Value a, Value b) {
  return a.builder().Fail(Invalid("expected shapes that broadcast together, got %s and %s",
                                  Print(a.type()), Print(b.type())));
}

std::vector<Value> BroadcastTogether(absl::Span<const Value> values) {
  Dims dims;
  for (Value value : values) {
    std::optional<Dims> joined = BroadcastDims(dims, value.dims());
    if (!joined) return std::vector(values.size(), Incompatible(values[0], value));
    dims = *std::move(joined);
  }
  std::vector<Value> stretched;
  for (Value value : values) stretched.push_back(BroadcastTo(value, dims));
  return stretched;
}

}  // namespace

Value Operand::Beside(const Operand& other) const {
  if (value_.is_set()) return value_;
  KILN_CHECK(other.value_.is_set());
  Builder& builder = other.value_.builder();
  const DType dtype = other.value_.dtype();
  return integer_ ? builder.IntScalar(dtype, *integer_) : builder.Scalar(dtype, number_);
}

Value Unary(Prim prim, Value x) { return x.builder().Emit(prim, {x}); }

Value Binary(Prim prim, Operand a, Operand b) {
  const std::vector<Value> operands = BroadcastTogether({a.Beside(b), b.Beside(a)});
  return operands[0].builder().Emit(prim, operands);
}

Value Select(Value condition, Operand if_true, Operand if_false) {
  return condition.builder().Emit(
      Prim::kSelect,
      BroadcastTogether({condition, if_true.Beside(if_false), if_false.Beside(if_true)}));
}

Value Convert(Value x, DType dtype) {
  return x.dtype() == dtype ? x : x.builder().Emit(Prim::kConvert, {x}, {}, {dtype});
}

Value Bitcast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : x.builder().Emit(Prim::kBitcast, {x}, {}, {dtype});
}

std::optional<Dims> BroadcastDims(DimSpan a, DimSpan b) {
  if (a.size() < b.size()) std::swap(a, b);
  Dims dims = Copy(a);
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& extent = dims[a.size() - b.size() + i];
    if (extent == 1) extent = b[i];
    if (b[i] != 1 && b[i] != extent) return std::nullopt;
  }
  return dims;
}

Value BroadcastTo(Value x, DimSpan dims) {
  const auto rank = static_cast<int64_t>(dims.size());
  return BroadcastAlong(x, dims, AxisRange(rank - x.rank(), rank));
}

Value BroadcastAlong(Value x, DimSpan dims, DimSpan axes) {
  if (DimSpan(x.dims()) == dims) return x;
  return x.builder().Emit(Prim::kBroadcast, {x}, {.axes = Copy(axes)}, {x.dtype(), Copy(dims)});
}

Value Reshape(Value x, DimSpan dims) {
  if (DimSpan(x.dims()) == dims) return x;
  return x.builder().Emit(Prim::kReshape, {x}, {}, {x.dtype(), Copy(dims)});
}

Value ExpandDims(Value x, int64_t axis) {
  if (axis < -x.rank() - 1 || axis > x.rank()) {
    return x.builder().Fail(Invalid("cannot add an axis %d to %s", axis, Print(x.type())));
  }
  Dims dims = x.dims();
  dims.insert(dims.begin() + (axis < 0 ? axis + x.rank() + 1 : axis), 1);
  return Reshape(x, dims);
}

Value Transpose(Value x, DimSpan permutation) {
  return x.builder().Emit(Prim::kTranspose, {x}, {.axes = Copy(permutation)});
}

Value MoveAxis(Value x, int64_t from, int64_t to) {
  if (!Resolve(x, from) || !Resolve(x, to) || from == to) return x;
  Dims permutation = OtherAxes(x.rank(), {from});
  permutation.insert(permutation.begin() + to, from);
  return Transpose(x, permutation);
}

Value SwapLastAxes(Value x) { return MoveAxis(x, -1, -2); }

Value Slice(Value x, DimSpan start, DimSpan dims, DimSpan stride) {
  Attrs attrs{.start = Copy(start), .stride = stride.empty() ? Dims(dims.size(), 1) : Copy(stride)};
  // A stride that is never stepped may be huge, and would overflow once scaled to bytes.
  for (size_t i = 0; i < std::min(dims.size(), attrs.stride.size()); ++i) {
    if (dims[i] <= 1) attrs.stride[i] = 1;
  }
  return x.builder().Emit(Prim::kSlice, {x}, std::move(attrs), {x.dtype(), Copy(dims)});
}

Value SliceAxis(Value x, int64_t axis, int64_t start, int64_t extent, int64_t stride) {
  if (!Resolve(x, axis)) return x;
  Dims starts(x.rank(), 0);
  Dims dims = x.dims();
  Dims strides(x.rank(), 1);
  starts[axis] = start;
  dims[axis] = extent;
  strides[axis] = stride;
  return Slice(x, starts, dims, strides);
}

Value Reverse(Value x, DimSpan axes) {
  for (int64_t axis : axes) x = SliceAxis(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
  return x;
}

Value Windows(Value x, DimSpan axes, DimSpan window, DimSpan stride, DimSpan dilation) {
  KILN_CHECK(window.size() == axes.size() && stride.size() == axes.size() &&
             dilation.size() == axes.size());
  Attrs attrs{.axes = Copy(axes), .stride = Copy(stride), .dilation = Copy(dilation)};
  if (!Resolve(x, attrs.axes)) return x;
  Dims dims = Join(x.dims(), window);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (window[i] <= 0 || stride[i] <= 0 || dilation[i] <= 0) {
      return x.builder().Fail(Invalid("expected positive windows, strides and dilations"));
    }
    int64_t& extent = dims[attrs.axes[i]];
    const __int128 slack = extent - 1 - __int128{window[i] - 1} * dilation[i];
    extent = slack < 0 ? 0 : static_cast<int64_t>(slack / stride[i]) + 1;
    if (extent <= 1) attrs.stride[i] = 1;
    if (window[i] == 1) attrs.dilation[i] = 1;
  }
  return x.builder().Emit(Prim::kWindow, {x}, std::move(attrs), {x.dtype(), dims});
}

Value Concat(absl::Span<const Value> parts, int64_t axis) {
  KILN_CHECK(!parts.empty());
  if (!Resolve(parts[0], axis) || parts.size() == 1) return parts[0];
  return parts[0].builder().Emit(Prim::kConcat, parts, {.axes = {axis}});
}

Value Pad(Value x, Operand filler, DimSpan low, DimSpan high, DimSpan stride) {
  const Dims steps = stride.empty() ? Dims(x.rank(), 1) : Copy(stride);
  if (!HasOnePerAxis(x, low) || !HasOnePerAxis(x, high) || !HasOnePerAxis(x, steps)) return x;
  Dims grown;    // With only the positive amounts applied.
  Dims cropped;  // With all of them.
  Dims place;
  Dims skip;
  for (int i = 0; i < x.rank(); ++i) {
    constexpr int64_t kLimit = int64_t{1} << 56;
    const __int128 spread = x.dim(i) == 0 ? 0 : __int128{x.dim(i) - 1} * steps[i] + 1;
    if (steps[i] <= 0 || spread > kLimit || std::min(low[i], high[i]) < -kLimit ||
        std::max(low[i], high[i]) > kLimit) {
      return x.builder().Fail(
          Invalid("cannot pad %s by %s and %s", Print(x.type()), Print(low), Print(high)));
    }
    place.push_back(std::max<int64_t>(low[i], 0));
    skip.push_back(place[i] - low[i]);
    grown.push_back(place[i] + static_cast<int64_t>(spread) + std::max<int64_t>(high[i], 0));
    cropped.push_back(low[i] + static_cast<int64_t>(spread) + high[i]);
  }
  if (grown != x.dims()) {
    x = x.builder().Emit(Prim::kPad, {x, filler.Beside(x)}, {.start = place, .stride = steps},
                         {x.dtype(), grown});
  }
  return cropped == grown ? x : Slice(x, skip, cropped);
}

Value Gather(Value x, absl::Span<const Value> indices) {
  if (indices.empty()) return x;
  std::vector<Value> operands = BroadcastTogether(indices);
  operands.insert(operands.begin(), x);
  return x.builder().Emit(Prim::kGather, operands);
}

Value GatherAxis(Value x, int64_t axis, Value indices) {
  if (!Resolve(x, axis)) return x;
  const Value gathered = Gather(MoveAxis(x, axis, 0), {indices});
  const int64_t n = indices.rank();
  if (axis == 0 || n == 0) return gathered;
  return Transpose(gathered, Join(Join(AxisRange(n, n + axis), AxisRange(0, n)),
                                  AxisRange(n + axis, gathered.rank())));
}

Value Scatter(Value x, Value updates, absl::Span<const Value> indices, Prim combiner) {
  std::vector<Value> operands = BroadcastTogether(indices);
  operands.insert(operands.begin(), {x, updates});
  return x.builder().Emit(Prim::kScatter, operands, {.combiner = combiner});
}

Value Reduce(Prim combiner, Value x, DimSpan axes, KeepDims keep) {
  Dims sorted = Copy(axes);
  if (!Resolve(x, sorted) || sorted.empty()) return x;
  std::ranges::sort(sorted);
  const Value reduced =
      x.builder().Emit(Prim::kReduce, {x}, {.axes = sorted, .combiner = combiner});
  if (!keep) return reduced;
  Dims dims = x.dims();
  for (int64_t axis : sorted) dims[axis] = 1;
  return Reshape(reduced, dims);
}

Value ReduceAll(Prim combiner, Value x) { return Reduce(combiner, x, AxisRange(0, x.rank())); }

Value Scan(Prim combiner, Value x, int64_t axis) {
  if (!Resolve(x, axis)) return x;
  return x.builder().Emit(Prim::kScan, {x}, {.axes = {axis}, .combiner = combiner});
}

Value Dot(Value a, Value b) {
  if (a.rank() < 2 || b.rank() < 2) return a.builder().Emit(Prim::kDot, {a, b});
  const DimSpan left = a.dims();
  const DimSpan right = b.dims();
  const std::optional<Dims> batch =
      BroadcastDims(left.first(left.size() - 2), right.first(right.size() - 2));
  if (!batch) return Incompatible(a, b);
  return a.builder().Emit(Prim::kDot, {BroadcastTo(a, Join(*batch, left.last(2))),
                                       BroadcastTo(b, Join(*batch, right.last(2)))});
}

Value Conv(Value image, Value filter, DimSpan stride, DimSpan dilation) {
  return image.builder().Emit(Prim::kConv, {image, filter},
                              {.stride = Copy(stride), .dilation = Copy(dilation)});
}

}  // namespace kiln
