#include "compiler/ops/sparse_input.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace kiln {
namespace {

absl::Status CheckExtents(DimSpan shape) {
  if (shape.size() > kMaxRank) {
    return Invalid("rank %d is over the limit of %d", shape.size(), kMaxRank);
  }
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    return Invalid("shape %s has a negative extent", Print(shape));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Span<int64_t> IndexList::Append(DimSpan index) {
  ++size_;
  coordinates_.insert(coordinates_.end(), index.begin(), index.end());
  return absl::MakeSpan(coordinates_).last(rank_);
}

std::vector<int64_t> IndexList::Along(int64_t axis) const {
  std::vector<int64_t> column(size_);
  for (int64_t i = 0; i < size_; ++i) column[i] = (*this)[i][axis];
  return column;
}

IndexList IndexList::OnAxes(DimSpan axes) const {
  IndexList projected(std::ssize(axes));
  for (int64_t i = 0; i < size_; ++i) projected.Append(Pick((*this)[i], axes));
  return projected;
}

std::vector<int64_t> IndexList::SortedOrder() const {
  std::vector<int64_t> order(size_);
  std::iota(order.begin(), order.end(), 0);
  const auto before = [&](int64_t a, int64_t b) { return (*this)[a] < (*this)[b]; };
  if (!std::ranges::is_sorted(order, before)) std::ranges::stable_sort(order, before);
  return order;
}

Tensor IndexList::ToTensor() const {
  return Tensor::FromInts({DType::kI64, {size_, rank_}}, coordinates_);
}

absl::Status IndexList::CheckInside(DimSpan shape) const {
  const auto inside = [](int64_t at, int64_t extent) { return at >= 0 && at < extent; };
  for (int64_t i = 0; i < size_; ++i) {
    if (!std::ranges::equal((*this)[i], shape, inside)) {
      return Invalid("expected indices inside %s, got %s", Print(shape), Print((*this)[i]));
    }
  }
  return absl::OkStatus();
}

absl::Status IndexList::CheckOrdered() const {
  for (int64_t i = 1; i < size_; ++i) {
    if ((*this)[i] <= (*this)[i - 1]) {
      return Invalid("expected distinct indices in row-major order, got %s after %s",
                     Print((*this)[i]), Print((*this)[i - 1]));
    }
  }
  return absl::OkStatus();
}

int64_t OffsetOfIndex(DimSpan index, DimSpan shape) {
  uint64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + index[axis];
  return static_cast<int64_t>(offset);
}

void IndexAtOffset(int64_t offset, DimSpan shape, absl::Span<int64_t> index) {
  for (size_t axis = shape.size(); axis-- > 1; offset /= shape[axis]) {
    index[axis] = offset % shape[axis];
  }
  if (!shape.empty()) index[0] = offset;
}

int64_t BroadcastOffset(DimSpan index, DimSpan dims) {
  index = index.last(dims.size());
  int64_t offset = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != 1) offset = offset * dims[axis] + index[axis];
  }
  return offset;
}

absl::StatusOr<int64_t> ResolveAxis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) {
    return Invalid("expected an axis in [%d, %d), got %d", -rank, rank, axis);
  }
  return axis < 0 ? axis + rank : axis;
}

absl::StatusOr<int64_t> SparseSize(DimSpan shape) {
  KILN_RETURN_IF_ERROR(CheckExtents(shape));
  int64_t size = 1;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(size, extent, &size)) {
      return Invalid("shape %s has too many elements", Print(shape));
    }
  }
  return size;
}

absl::StatusOr<SparseInput> SparseInput::From(const Tensor& indices, const Tensor& values,
                                              const Tensor& shape) {
  if (values.rank() != 1 || shape.rank() != 1 ||
      indices.dims() != Dims{values.size(), shape.size()}) {
    return Invalid(
        "expected a sparse tensor of indices [n,rank], values [n] and shape [rank], got %s, %s "
        "and %s",
        Print(indices.dims()), Print(values.dims()), Print(shape.dims()));
  }
  const std::vector<int64_t> extents = shape.ToInts();
  KILN_RETURN_IF_ERROR(CheckExtents(extents));
  return SparseInput{IndexList(indices), values, Dims(extents.begin(), extents.end())};
}

absl::Status CheckAscending(DimSpan numbers, absl::string_view what) {
  if (const auto* drop = std::ranges::is_sorted_until(numbers); drop != numbers.end()) {
    return Invalid("expected sorted %s, got %d after %d", what, drop[0], drop[-1]);
  }
  if (!numbers.empty() && numbers[0] < 0) {
    return Invalid("expected non-negative %s, got %d", what, numbers[0]);
  }
  // One more than the last is a count.
  if (!numbers.empty() && numbers.back() == std::numeric_limits<int64_t>::max()) {
    return Invalid("expected %s below %d", what, numbers.back());
  }
  return absl::OkStatus();
}

absl::StatusOr<RowPartition> RowPartition::FromSplits(const Tensor& splits) {
  if (splits.rank() != 1 || splits.size() == 0 || splits.IntAt(0) != 0) {
    return Invalid("expected a vector of row splits that starts with 0, got %s {%s}",
                   Print(splits.type()), PrintElements(splits, 3));
  }
  RowPartition partition(/*by_splits=*/true, splits);
  KILN_RETURN_IF_ERROR(CheckAscending(partition.numbers_, "row splits"));
  return partition;
}

absl::StatusOr<RowPartition> RowPartition::FromRowIds(const Tensor& row_ids) {
  KILN_RETURN_IF_ERROR(CheckRank("row ids", Rank(1), row_ids.type()));
  RowPartition partition(/*by_splits=*/false, row_ids);
  KILN_RETURN_IF_ERROR(CheckAscending(partition.numbers_, "row ids"));
  return partition;
}

int64_t RowPartition::num_rows() const {
  if (by_splits_) return std::ssize(numbers_) - 1;
  return numbers_.empty() ? 0 : numbers_.back() + 1;
}

int64_t RowPartition::LongestRow() const {
  int64_t longest = 0;
  for (int64_t start = 0; start < num_items();) {
    const int64_t end = RowStart(Locate(start).row + 1);
    longest = std::max(longest, end - start);
    start = end;
  }
  return longest;
}

int64_t RowPartition::RowStart(int64_t row) const {
  return by_splits_ ? numbers_[row] : std::ranges::lower_bound(numbers_, row) - numbers_.begin();
}

RowPartition::Place RowPartition::Locate(int64_t item) const {
  const int64_t row =
      by_splits_ ? std::ranges::upper_bound(numbers_, item) - numbers_.begin() - 1 : numbers_[item];
  return {row, item - RowStart(row)};
}

absl::Status RowPartition::CheckNumItems(int64_t count) const {
  if (num_items() == count) return absl::OkStatus();
  return Invalid("expected rows that hold %d items in all, got %d", count, num_items());
}

}  // namespace kiln
