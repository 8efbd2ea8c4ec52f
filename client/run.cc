#include "client/run.h"

#include <algorithm>

namespace kiln::client {

std::optional<absl::StatusOr<Result>> ResultStream::Next() {
  if (ended_) return std::nullopt;
  absl::StatusOr<std::optional<Result>> item = source_->Read();
  ended_ = !item.ok() || !item->has_value();
  if (!item.ok()) return item.status();
  return *std::move(item);
}

absl::StatusOr<std::vector<Result>> ResultStream::Collect() {
  std::vector<Result> results;
  for (absl::StatusOr<Result>& result : *this) {
    if (!result.ok()) return result.status();
    results.push_back(*std::move(result));
  }
  std::ranges::sort(results, {}, &Result::index);
  return results;
}

}  // namespace kiln::client
