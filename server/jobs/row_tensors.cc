#include "server/jobs/row_tensors.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "base/status.h"

namespace kiln {
namespace {

// Gives the columns their names, kinds and cells, and returns the pieces of each one's tensor.
std::vector<std::vector<Tensor>> GatherColumns(absl::Span<const Rows> pieces, Rows& all) {
  std::vector<std::vector<Tensor>> tensors;
  std::map<std::pair<std::string, int>, size_t> places;  // A header may repeat a name.
  int64_t before = 0;
  for (const Rows& piece : pieces) {
    std::map<std::string, int> repeats;
    for (const Column& column : piece.others) {
      const auto [place, is_new] =
          places.try_emplace({column.name, repeats[column.name]++}, places.size());
      if (is_new) {
        all.others.push_back({column.name, column.kind});
        tensors.emplace_back();
      }
      if (column.kind == Column::Kind::kTensor) {
        tensors[place->second].push_back(column.values);
      } else {
        std::vector<absl::string_view>& cells = all.others[place->second].cells;
        cells.resize(all.count);
        std::ranges::copy(column.cells, cells.begin() + before);
      }
    }
    before += piece.count;
  }
  return tensors;
}

}  // namespace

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
  std::vector<Tensor> pieces;
  for (int64_t left = count; left > 0; left -= rows.dims()[0]) {
    pieces.push_back(SliceRows(rows, 0, std::min(left, rows.dims()[0])));
  }
  return ConcatRows(pieces);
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
  return all.OwningElements();
}

absl::StatusOr<Rows> ConcatRows(std::vector<Rows> pieces) {
  if (pieces.size() == 1) return std::move(pieces[0]);
  Rows all;
  for (Rows& piece : pieces) {
    all.count += piece.count;
    all.numbers.insert(all.numbers.end(), piece.numbers.begin(), piece.numbers.end());
    std::ranges::move(piece.rejects, std::back_inserter(all.rejects));
  }
  std::erase_if(pieces, [](const Rows& piece) { return piece.count == 0; });
  if (pieces.empty()) return all;
  all.style = pieces[0].style;
  for (size_t field = 0; field < pieces[0].fields.size(); ++field) {
    std::vector<Tensor> tensors;
    for (const Rows& piece : pieces) {
      if (piece.fields[field].has_value()) tensors.push_back(piece.fields[field]);
    }
    Tensor& joined = all.fields.emplace_back();
    if (tensors.empty()) continue;
    if (tensors.size() < pieces.size()) return Invalid("only some rows have an optional input");
    KILN_ASSIGN_OR_RETURN(joined, ConcatRows(tensors));
  }
  const std::vector<std::vector<Tensor>> tensors = GatherColumns(pieces, all);
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].empty()) continue;
    KILN_ASSIGN_OR_RETURN(all.others[i].values, ConcatRows(tensors[i]));
  }
  all.storage = std::make_shared<std::vector<Rows>>(std::move(pieces));
  return all;
}

}  // namespace kiln
