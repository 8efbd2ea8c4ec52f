#include "base/tensor_rows.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text_size.h"

namespace kiln {

TensorType RowType(const Tensor& rows) {
  return {rows.dtype(), Dims(rows.dims().begin() + 1, rows.dims().end())};
}

Tensor SliceRows(const Tensor& rows, int64_t first, int64_t count) {
  Dims dims = rows.dims();
  dims[0] = count;
  const int64_t width = NumElements(DimSpan(dims).subspan(1));
  return rows.Part(first * width, std::move(dims));
}

absl::StatusOr<Tensor> RepeatRows(const Tensor& rows, int64_t count) {
  if (count <= rows.dims()[0]) return SliceRows(rows, 0, count);
  const TensorType row = RowType(rows);
  KILN_ASSIGN_OR_RETURN(Tensor all, Tensor::Allocate({row.dtype, Join({count}, row.dims)}));
  for (int64_t done = 0; done < all.bytes(); done += rows.bytes()) {
    std::copy_n(rows.data(), std::min(rows.bytes(), all.bytes() - done), all.mutable_data() + done);
  }
  return OwnWithinLimit(all);
}

absl::StatusOr<Tensor> ConcatRows(absl::Span<const Tensor> pieces) {
  if (pieces.size() == 1) return pieces[0];
  const TensorType row = RowType(pieces[0]);
  int64_t count = 0;
  for (const Tensor& piece : pieces) {
    if (RowType(piece) != row) {
      return Invalid("expected rows of one shape, got %s and %s", Print(row),
                     Print(RowType(piece)));
    }
    count += piece.dims()[0];
  }
  KILN_ASSIGN_OR_RETURN(Tensor all, Tensor::Allocate({row.dtype, Join({count}, row.dims)}));
  std::byte* next = all.mutable_data();
  for (const Tensor& piece : pieces) next = std::copy_n(piece.data(), piece.bytes(), next);
  return OwnWithinLimit(all);
}

}  // namespace kiln
