#include "server/jobs/concat_rows.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "base/status.h"
#include "base/tensor_rows.h"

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
