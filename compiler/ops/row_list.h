// Moves chosen rows out of a variable and back, so that a sparse update costs only its rows.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"

namespace kiln {

// Row numbers, in a tensor that is seen as a matrix of `width` columns. Boxed elements are moved as
// pointers: see Tensor::OwningElements.
struct RowList {
  int64_t width = 0;
  std::vector<int64_t> rows;

  // `indices`, flattened, along the first of `dims`. Refuses one that is out of range.
  static absl::StatusOr<RowList> OfIndices(const Tensor& indices, DimSpan dims);

  int64_t size() const { return static_cast<int64_t>(rows.size()); }

  // The rows of `x`, followed by rows of zeros up to `height`.
  absl::StatusOr<Tensor> Take(const Tensor& x, int64_t height) const;
  // Overwrites the rows of `x`, in order, with the leading rows of `values`.
  void Put(const Tensor& values, Tensor& x) const;
};

// A list without its repeats.
struct DistinctRows {
  explicit DistinctRows(const RowList& list);

  RowList firsts;               // In order of first appearance.
  std::vector<int64_t> places;  // For each row of the list, where it is in `firsts`.
};

// How many rows to give a formula for `count` real ones. Counts differ from step to step, and each
// new height costs a plan, so they are rounded up to a few.
int64_t PlannedHeight(int64_t count);

}  // namespace kiln
