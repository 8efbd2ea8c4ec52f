#include "server/engine/row_split.h"

#include "base/status.h"
#include "base/tensor_rows.h"
#include "compiler/batching/independence.h"

namespace kiln {

absl::StatusOr<bool> RowSplit::Admits(absl::Span<const Tensor> feeds) {
  std::vector<TensorType> rows;
  for (const Tensor& feed : feeds) {
    if (feed.rank() == 0 || feed.dims()[0] != feeds[0].dims()[0]) {
      return Invalid("with replicas, expected feeds with as many rows each, got %s and %s",
                     Print(feeds[0].type()), Print(feed.type()));
    }
    rows.push_back(RowType(feed));
  }
  const auto show = [&]() -> absl::StatusOr<std::shared_ptr<const bool>> {
    KILN_RETURN_IF_ERROR(
        Annotate(ShowRowsIndependent(whole_->graph(), whole_->cut(), rows, BatchChecks::kRefuse),
                 "the rows cannot be shared among replicas"));
    return std::make_shared<const bool>(true);
  };
  KILN_RETURN_IF_ERROR(independent_.GetOrMake(rows, show).status());
  // A Squeeze that names no axes would drop that of a lone row.
  return !feeds.empty() && feeds[0].dims()[0] >= int64_t{2} * replicas_;
}

}  // namespace kiln
