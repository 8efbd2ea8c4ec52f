// Sparse and ragged tensors as ops receive them: in parts, which nothing has yet checked.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/tensor.h"
#include "compiler/ops/host_context.h"

namespace kiln {

// Positions in a tensor, all of one rank. They compare in row-major order, as spans do.
class IndexList {
 public:
  explicit IndexList(int64_t rank) : rank_(rank) {}
  // From an integer matrix, a position to a row.
  explicit IndexList(const Tensor& matrix)
      : size_(matrix.dims()[0]), rank_(matrix.dims()[1]), coordinates_(matrix.ToInts()) {}

  int64_t size() const { return size_; }
  int64_t rank() const { return rank_; }
  DimSpan operator[](int64_t i) const {
    return {coordinates_.data() + i * rank_, static_cast<size_t>(rank_)};
  }
  // Returns the copy, which may be changed until the next call.
  absl::Span<int64_t> Append(DimSpan index);

  std::vector<int64_t> Along(int64_t axis) const;
  IndexList OnAxes(DimSpan axes) const;
  // The numbers of the positions, in row-major order. Stable.
  std::vector<int64_t> SortedOrder() const;
  Tensor ToTensor() const;

  absl::Status CheckInside(DimSpan shape) const;
  // Refuses repeats too.
  absl::Status CheckOrdered() const;

 private:
  int64_t size_ = 0;
  int64_t rank_;
  std::vector<int64_t> coordinates_;
};

// Where `index` lies in a row-major tensor of `shape`, which may have fewer axes: the others are
// ignored. It wraps if the index is far outside. IndexAtOffset is the inverse.
int64_t OffsetOfIndex(DimSpan index, DimSpan shape);
void IndexAtOffset(int64_t offset, DimSpan shape, absl::Span<int64_t> index);

// Where `index` lies in a tensor of `dims` that is broadcast to the index's rank.
int64_t BroadcastOffset(DimSpan index, DimSpan dims);

// Makes an axis in [-rank, rank) non-negative, and refuses any other.
absl::StatusOr<int64_t> ResolveAxis(int64_t axis, int64_t rank);

// The size of a shape that may be too large for a dense tensor. Refuses overflow and negatives.
absl::StatusOr<int64_t> SparseSize(DimSpan shape);

// Has one value per index, and one non-negative extent per coordinate. Ops differ in whether they
// need the indices inside the shape or in order, so each asks for itself.
struct SparseInput {
  static absl::StatusOr<SparseInput> From(const Tensor& indices, const Tensor& values,
                                          const Tensor& shape);
  // From three inputs in a row.
  static absl::StatusOr<SparseInput> From(const HostContext& op, int first) {
    return From(op.Input(first), op.Input(first + 1), op.Input(first + 2));
  }

  int64_t size() const { return indices.size(); }
  int64_t rank() const { return indices.rank(); }
  absl::Status CheckInside() const { return indices.CheckInside(shape); }

  IndexList indices;
  Tensor values;
  Dims shape;
};

// Divides the items 0, 1, .. of one level of a ragged tensor into consecutive rows.
class RowPartition {
 public:
  struct Place {
    int64_t row;
    int64_t column;
  };

  // From a vector of where each row starts and the last ends, or of each item's row.
  static absl::StatusOr<RowPartition> FromSplits(const Tensor& splits);
  static absl::StatusOr<RowPartition> FromRowIds(const Tensor& row_ids);

  // Row ids say nothing of empty rows at the end.
  int64_t num_rows() const;
  int64_t num_items() const { return by_splits_ ? numbers_.back() : std::ssize(numbers_); }
  int64_t LongestRow() const;

  int64_t RowStart(int64_t row) const;  // Up to num_rows(), whose start is the end.
  Place Locate(int64_t item) const;

  absl::Status CheckNumItems(int64_t count) const;

 private:
  RowPartition(bool by_splits, const Tensor& numbers)
      : by_splits_(by_splits), numbers_(numbers.ToInts()) {}

  bool by_splits_;
  std::vector<int64_t> numbers_;
};

// Refuses numbers that are negative or that decrease. `what` names them.
absl::Status CheckAscending(DimSpan numbers, absl::string_view what);

}  // namespace kiln
