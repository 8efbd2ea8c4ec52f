// What CSV and JSON Lines share once a row is split: which cells go to which field.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "formats/rows/cell_values.h"
#include "formats/rows/column_names.h"
#include "formats/rows/example_wire.h"
#include "formats/rows/rows.h"

namespace kiln {

struct BoundField {
  const Field* field;
  std::vector<int> columns;
  std::vector<BoundField> features;  // If it is an Example that is built from the row.

  bool builds_example() const { return field->is_example && columns.empty(); }
  bool is_absent() const { return field->optional && !field->is_example && columns.empty(); }
};

struct RowBinding {
  std::vector<BoundField> fields;
  std::vector<int> others;  // The columns that pass through.
};

// An Example whose features are not known gets `guessed`, whose columns also pass through. The
// result points into both lists.
absl::StatusOr<RowBinding> BindRow(const ColumnNames& names, absl::Span<const Field> fields,
                                   absl::Span<const Field> guessed = {});

// Everything may be optional, but with none of it every row would get the same answer. NOT_FOUND.
absl::Status CheckUsesAColumn(const ColumnNames& names, const RowBinding& binding);

// Makes a feature of each column of a sample, of the first type that holds all its values: int64,
// float32 or string.
class FeatureGuesser {
 public:
  void See(absl::string_view column, absl::string_view value, bool is_text, DecimalMark mark);
  std::vector<Field> Finish() &&;

 private:
  absl::flat_hash_map<std::string, DType> types_;
};

absl::Status AddTextFeature(const Field& feature, absl::Span<const absl::string_view> values,
                            DecimalMark mark, ExampleWriter& example);

absl::Status NotUtf8();

}  // namespace kiln
