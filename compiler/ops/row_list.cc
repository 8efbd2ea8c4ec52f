#include "compiler/ops/row_list.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "compiler/ops/host_rows.h"

namespace kiln {

absl::StatusOr<RowList> RowList::OfIndices(const Tensor& indices, DimSpan dims) {
  if (dims.empty()) return Invalid("expected a variable with an axis to index, got a scalar");
  RowList list{NumElements(dims.subspan(1)), indices.ToInts()};
  KILN_RETURN_IF_ERROR(CheckAllInRange(list.rows, dims[0], "indices"));
  return list;
}

absl::StatusOr<Tensor> RowList::Take(const Tensor& x, int64_t height) const {
  KILN_ASSIGN_OR_RETURN(Tensor taken, Tensor::Allocate({x.dtype(), {height, width}}));
  const int64_t bytes = width * SizeOf(x.dtype());
  std::byte* to = taken.mutable_data();
  for (const int64_t row : rows) to = std::copy_n(x.data() + row * bytes, bytes, to);
  std::memset(to, 0, (height - size()) * bytes);
  return taken;
}

void RowList::Put(const Tensor& values, Tensor& x) const {
  const int64_t bytes = width * SizeOf(x.dtype());
  for (int64_t i = 0; i < size(); ++i) {
    std::copy_n(values.data() + i * bytes, bytes, x.mutable_data() + rows[i] * bytes);
  }
}

DistinctRows::DistinctRows(const RowList& list) : firsts{list.width} {
  absl::flat_hash_map<int64_t, int64_t> seen(list.size());
  places.reserve(list.size());
  for (const int64_t row : list.rows) {
    const auto [entry, is_new] = seen.try_emplace(row, firsts.size());
    if (is_new) firsts.rows.push_back(row);
    places.push_back(entry->second);
  }
}

int64_t PlannedHeight(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

}  // namespace kiln
