// Static shapes and tensor types.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "base/dtype.h"

namespace kiln {

// One integer per axis: extents, strides or axis numbers.
using Dims = absl::InlinedVector<int64_t, 5>;
using DimSpan = absl::Span<const int64_t>;

inline constexpr int kMaxRank = 64;

// Refuses negative extents, ranks over kMaxRank, and sizes whose byte offsets could overflow.
// Everything below assumes dims that passed.
absl::Status ValidateDims(DimSpan dims);

int64_t NumElements(DimSpan dims);
Dims RowMajorStrides(DimSpan dims);

// {begin, ..., end - 1}.
Dims AxisRange(int64_t begin, int64_t end);
// The axes of a tensor of `rank` that are not among `axes`, in order.
Dims OtherAxes(int64_t rank, DimSpan axes);
// {values[axes[0]], values[axes[1]], ...}.
Dims Pick(DimSpan values, DimSpan axes);
Dims Join(DimSpan first, DimSpan second);

// Steps `index` to the next position in row-major order. Returns false once it has wrapped.
bool NextIndex(DimSpan dims, Dims& index);

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

struct TensorType {
  DType dtype = DType::kInvalid;
  Dims dims;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t size() const { return NumElements(dims); }
  int64_t bytes() const { return size() * SizeOf(dtype); }

  bool operator==(const TensorType&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const TensorType& type) {
    return H::combine(std::move(state), type.dtype, type.dims);
  }
};

std::string Print(DimSpan dims);            // "[8,64]"
std::string Print(const TensorType& type);  // "f32[8,64]"

}  // namespace kiln
