#include "compiler/ops/xla_indexing.h"

#include <algorithm>

#include "compiler/ops/array_support.h"
#include "proto/xla.pb.h"

namespace kiln {
namespace {

Dims ListOf(const google::protobuf::RepeatedField<int64_t>& axes) {
  return {axes.begin(), axes.end()};
}

bool AreAxes(DimSpan axes, int64_t rank) {
  return OtherAxes(rank, axes).size() + axes.size() == rank;
}

}  // namespace

// A window of several elements is a view, and so the gather has one index for all of it.
Value ReadWindows(Value x, const Starts& starts, DimSpan windows, DimSpan sizes) {
  const int rank = x.rank();
  const Dims dims = Join(windows, sizes);
  if (!ValidateDims(dims).ok() || NumElements(dims) == 0)
    return x.builder().Full({x.dtype(), dims}, 0);
  std::vector<Value> indices;
  Dims indexed;
  Dims inside;
  for (int axis = 0; axis < rank; ++axis) {
    if (!starts[axis].is_set() || sizes[axis] == x.dim(axis)) {
      x = SliceAxis(x, axis, 0, sizes[axis]);
      inside.push_back(axis);
      continue;
    }
    indices.push_back(starts[axis]);
    indexed.push_back(axis);
    if (sizes[axis] == 1) continue;
    inside.push_back(x.rank());
    x = Windows(x, {axis}, {sizes[axis]}, {1}, {1});
  }
  if (indices.empty()) return BroadcastTo(x, dims);
  return Reshape(Gather(Transpose(x, Join(indexed, inside)), indices), dims);
}

// The axes that a window covers whole need no index, and go last.
Value WriteWindows(Value x, const Starts& starts, Value updates, Prim combiner) {
  if (!x.builder().ok() || updates.size() == 0) return x;
  const int counted = updates.rank() - x.rank();
  Dims indexed;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (updates.dim(counted + axis) < x.dim(axis)) indexed.push_back(axis);
  }
  if (indexed.empty()) {  // It takes an axis to index.
    const Value only =
        x.builder().Full({DType::kI32, Pick(updates.dims(), AxisRange(0, counted))}, 0);
    return IndexAxis(Scatter(ExpandDims(x, 0), updates, {only}, combiner), 0, 0);
  }
  const Dims order = Join(indexed, OtherAxes(x.rank(), indexed));
  Dims update_order = AxisRange(0, counted);
  for (const int64_t axis : order) update_order.push_back(counted + axis);
  updates = Transpose(updates, update_order);

  const Dims positions = Pick(updates.dims(), AxisRange(0, counted + std::ssize(indexed)));
  std::vector<Value> indices;
  for (int i = 0; i < indexed.size(); ++i) {
    Value index = x.builder().Iota({DType::kI64, positions}, counted + i);
    if (const Value start = starts[indexed[i]]; start.is_set()) {
      index = index + BroadcastAlong(Convert(start, DType::kI64), positions, AxisRange(0, counted));
    }
    indices.push_back(index);
  }
  return Untranspose(Scatter(Transpose(x, order), updates, indices, combiner), order);
}

Indexing::Indexing(OpContext& op, Value operand, Value indices) : op_(op), starts_(operand.rank()) {
  proto::GatherDimensionNumbers numbers;
  const bool parsed = numbers.ParseFromString(op.String("dimension_numbers"));
  const int64_t vector_axis = numbers.index_vector_dim();
  if (vector_axis == indices.rank()) indices = ExpandDims(indices, -1);
  const Dims mapped = ListOf(numbers.start_index_map());
  const Dims shown = ListOf(numbers.offset_dims());
  const Dims batches = ListOf(numbers.operand_batching_dims());
  const Dims index_batches = ListOf(numbers.start_indices_batching_dims());
  const Dims dropped = Join(ListOf(numbers.collapsed_slice_dims()), batches);
  const int64_t rank = indices.rank() - 1 + std::ssize(shown);
  if (!parsed || !AreAxes(Join(index_batches, {vector_axis}), indices.rank()) ||
      !AreAxes(Join(mapped, batches), operand.rank()) || !AreAxes(dropped, operand.rank()) ||
      dropped.size() + shown.size() != operand.rank() || !AreAxes(shown, rank) ||
      mapped.size() != indices.dim(vector_axis) ||
      Pick(operand.dims(), batches) != Pick(indices.dims(), index_batches)) {
    op.Invalid("expected dimension numbers that suit an operand of %s and indices of %s",
               Print(operand.type()), Print(indices.type()));
    return;
  }
  windows_ = Pick(indices.dims(), OtherAxes(indices.rank(), {vector_axis}));
  kept_axes_ = OtherAxes(operand.rank(), dropped);
  result_axes_ = Join(OtherAxes(rank, shown), shown);
  for (int i = 0; i < mapped.size(); ++i) starts_[mapped[i]] = IndexAxis(indices, vector_axis, i);
  for (size_t i = 0; i < batches.size(); ++i) {
    const int64_t axis = index_batches[i] - (index_batches[i] > vector_axis ? 1 : 0);
    starts_[batches[i]] = op.builder().Iota({DType::kI64, windows_}, axis);
  }
}

Value Indexing::ToResult(Value read) const {
  if (!op_.ok()) return read;
  const Dims sizes = Pick(DimSpan(read.dims()).subspan(windows_.size()), kept_axes_);
  return Untranspose(Reshape(read, Join(windows_, sizes)), result_axes_);
}

Value Indexing::FromUpdates(Value updates) const {
  updates = Transpose(updates, result_axes_);
  if (op_.ok() && DimSpan(updates.dims()).first(windows_.size()) != windows_) {
    op_.Invalid("expected an update for each of %s indices", Print(windows_));
  }
  Dims sizes(starts_.size(), 1);
  for (size_t i = 0; op_.ok() && i < kept_axes_.size(); ++i) {
    sizes[kept_axes_[i]] = updates.dims()[windows_.size() + i];
  }
  return Reshape(updates, Join(windows_, sizes));
}

}  // namespace kiln
