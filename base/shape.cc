#include "base/shape.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace kiln {

absl::Status ValidateDims(DimSpan dims) {
  constexpr int64_t kMaxElements = int64_t{1} << 56;
  if (dims.size() > kMaxRank) {
    return Invalid("rank %d is over the limit of %d", dims.size(), kMaxRank);
  }
  int64_t product = 1;
  for (int64_t extent : dims) {
    if (extent < 0) return Invalid("shape %s has a negative extent", Print(dims));
    if (__builtin_mul_overflow(product, std::max<int64_t>(extent, 1), &product) ||
        product > kMaxElements) {
      return Invalid("shape %s has too many elements", Print(dims));
    }
  }
  return absl::OkStatus();
}

int64_t NumElements(DimSpan dims) {
  int64_t product = 1;
  for (int64_t extent : dims) product *= extent;
  return product;
}

Dims RowMajorStrides(DimSpan dims) {
  Dims strides(dims.size(), 1);
  for (size_t i = dims.size(); i-- > 1;) strides[i - 1] = strides[i] * dims[i];
  return strides;
}

Dims AxisRange(int64_t begin, int64_t end) {
  Dims axes;
  for (int64_t axis = begin; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

Dims OtherAxes(int64_t rank, DimSpan axes) {
  Dims others;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (std::find(axes.begin(), axes.end(), axis) == axes.end()) others.push_back(axis);
  }
  return others;
}

Dims Pick(DimSpan values, DimSpan axes) {
  Dims picked;
  for (int64_t axis : axes) picked.push_back(values[axis]);
  return picked;
}

Dims Join(DimSpan first, DimSpan second) {
  Dims joined(first.begin(), first.end());
  joined.insert(joined.end(), second.begin(), second.end());
  return joined;
}

bool NextIndex(DimSpan dims, Dims& index) {
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

std::string Print(DimSpan dims) { return absl::StrCat("[", absl::StrJoin(dims, ","), "]"); }

std::string Print(const TensorType& type) { return ShortName(type.dtype) + Print(type.dims); }

}  // namespace kiln
