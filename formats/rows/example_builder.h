// Rows as tf.Examples, for a model that parses them.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/rows/column_names.h"
#include "formats/rows/conversion.h"
#include "formats/rows/rows.h"

namespace kiln {

// Features that the model is known to parse find their columns as fields do, and get their dtype.
// If none is known, every column is a feature, of the type that each cell shows. An empty cell or a
// null leaves its feature out, and is a fault unless that is optional. Thread-safe.
class ExampleBuilder {
 public:
  // NOT_FOUND if a feature that is not optional has no column.
  static absl::StatusOr<ExampleBuilder> Create(const Field& field, const ColumnNames& names);

  // Whether a column fills a known feature, and so does not pass through.
  bool Consumes(int column) const;

  // The field's tensor. `columns` are those of the names, in order, and of any kind but kFeature.
  // `decimal` is the mark in numbers of kText.
  Tensor Build(int64_t count, absl::Span<const Column> columns, char decimal,
               RowFaults& faults) const;

 private:
  struct Source {
    Field feature;
    std::vector<int> columns;
  };

  Dims row_dims_;
  bool features_known_ = false;
  std::vector<Source> sources_;
};

}  // namespace kiln
