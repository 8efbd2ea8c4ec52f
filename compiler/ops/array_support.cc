#include "compiler/ops/array_support.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"

namespace kiln {
namespace {

int64_t ProductOfPositives(DimSpan extents) {
  int64_t product = 1;
  for (const int64_t extent : extents) {
    if (extent > 0) product = SaturatingProduct(product, extent);
  }
  return product;
}

}  // namespace

int64_t SingleIntInput(OpContext& op, int index) {
  const Dims values = op.IntsInput(index, MaxRank(1));
  if (values.size() == 1) return values[0];
  op.Invalid("expected one integer as input %d, got %s", index, Print(op.Input(index).type()));
  return 0;
}

Margins MarginsInput(OpContext& op, int index, int64_t count) {
  Margins margins{Dims(count, 0), Dims(count, 0)};
  if (const Value matrix = op.Input(index); matrix.dims() != Dims{count, 2}) {
    op.Invalid("expected a [%d,2] matrix of amounts, got %s", count, Print(matrix.type()));
  }
  const Dims amounts = op.IntsInput(index, Rank(2));
  if (std::ranges::any_of(amounts, [](int64_t amount) { return amount < 0; })) {
    op.Invalid("expected non-negative amounts, got %s", Print(amounts));
  }
  for (int64_t axis = 0; op.ok() && axis < count; ++axis) {
    margins.low[axis] = amounts[2 * axis];
    margins.high[axis] = amounts[2 * axis + 1];
  }
  return margins;
}

int64_t SaturatingProduct(int64_t a, int64_t b) {
  int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<int64_t>::max() : product;
}

Value ReshapeAsAsked(OpContext& op, Value x, DimSpan wanted) {
  Dims dims = Join(wanted, {});
  if (auto* unknown = std::ranges::find(dims, -1); unknown != dims.end()) {
    // Beside a zero any extent would fit. It is then inferred as if neither side had its zeros.
    const bool has_zero = std::ranges::count(dims, 0) > 0;
    *unknown = (has_zero ? ProductOfPositives(x.dims()) : x.size()) / ProductOfPositives(dims);
  }
  if (!ValidateDims(dims).ok() || NumElements(dims) != x.size()) {
    op.Invalid("expected a shape for the %d elements of %s, with at most one -1, got %s", x.size(),
               Print(x.type()), Print(wanted));
  }
  return Reshape(x, dims);
}

Value Untranspose(Value x, DimSpan permutation) {
  Dims inverse = AxisRange(0, std::ssize(permutation));
  std::ranges::sort(inverse, {}, [&](int64_t axis) { return permutation[axis]; });
  return Transpose(x, inverse);
}

Value MergeAxes(Value x, DimSpan runs) {
  if (!x.builder().ok()) return x;
  DimSpan rest = x.dims();
  Dims merged;
  for (const int64_t run : runs) {
    merged.push_back(NumElements(rest.first(run)));
    rest.remove_prefix(run);
  }
  return Reshape(x, merged);
}

Value IndexAxis(Value x, int64_t axis, int64_t index) {
  const Dims dims = Pick(x.dims(), OtherAxes(x.rank(), {axis < 0 ? axis + x.rank() : axis}));
  return Reshape(SliceAxis(x, axis, index, 1), dims);
}

Value Coordinates(Builder& builder, DimSpan dims, int64_t axis) {
  if (!builder.ok()) return builder.Fail(builder.status());  // `dims` may be a placeholder's.
  constexpr int64_t kRoomy = std::numeric_limits<int32_t>::max() / 4;
  const bool narrow = std::ranges::all_of(dims, [](int64_t extent) { return extent <= kRoomy; });
  Dims line(dims.size(), 1);
  line[axis] = dims[axis];
  return builder.Iota({narrow ? DType::kI32 : DType::kI64, line}, axis);
}

void CheckInRange(OpContext& op, Value indices, int64_t limit, absl::string_view what) {
  if (indices.size() == 0) return;
  // Read as unsigned, a negative index is huge, so one maximum finds an offender of either kind.
  const Value bits = Bitcast(indices, UnsignedOfSize(SizeOf(indices.dtype())));
  const Value worst = Convert(Bitcast(ReduceAll(Prim::kMax, bits), indices.dtype()), DType::kI64);
  op.Check((worst >= 0) & (worst < limit),
           absl::StrFormat("expected %s in [0, %d), got {}", what, limit), {worst});
}

}  // namespace kiln
