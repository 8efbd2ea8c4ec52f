// Which of a file's columns fill a field, and what columns are called in an output.
#pragma once

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "formats/rows/rows.h"

namespace kiln {

// A name as it is compared: without letter case, spaces, underscores and hyphens.
std::string FoldName(absl::string_view name);

// The names of a file's columns. A name finds the column spelt just so, or else the one that folds
// to the same. Thread-safe.
class ColumnNames {
 public:
  explicit ColumnNames(std::vector<std::string> names);

  const std::vector<std::string>& names() const { return names_; }

  // The positions of the columns that fill `field`, in the order of its elements. They are those of
  // its binding; or else the one with its name; or else NAME_0, NAME_1 and so on. A field that is
  // optional, an Example or of no elements may get none. Errors do not name the file, and are
  // NOT_FOUND for a missing column and INVALID_ARGUMENT for an ambiguous one.
  absl::StatusOr<std::vector<int>> Bind(const Field& field) const;

 private:
  using Index = absl::flat_hash_map<std::string, std::vector<int>>;

  const std::vector<int>* Matches(absl::string_view name, bool exactly) const;
  bool Has(absl::string_view name) const { return Matches(name, false) != nullptr; }
  absl::StatusOr<int> Find(absl::string_view name) const;
  absl::Status AddItem(absl::string_view item, std::vector<int>& columns) const;
  std::vector<std::string> DefaultNames(absl::string_view name) const;

  std::vector<std::string> names_;
  Index exact_;
  Index folded_;
};

// The shape of a row of `field` that is given as `count` values in a flat list.
absl::StatusOr<Dims> FlatRowDims(const Field& field, int64_t count);

// A name for each column of an output, all different, and none that reads as another's NAME_0. The
// last tensor with a name keeps it, and the other columns become input_NAME. Repeats among those
// become NAME.1, NAME.2 and so on.
std::vector<std::string> OutputNames(absl::Span<const Column> columns);
// The same for formats that keep a vector whole, where only equal names clash.
std::vector<std::string> DistinctNames(absl::Span<const Column> columns);

}  // namespace kiln
