// Rows of tensors as tf.Examples, for a model that parses them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/rows/column_names.h"
#include "formats/rows/conversion.h"
#include "formats/rows/rows.h"

namespace kiln {

// Features that the model is known to parse find their columns as fields do, and get their dtype.
// If none is known, every column is a feature. Thread-safe.
class ExampleBuilder {
 public:
  // `rows` has the type of one row of each column.
  static absl::StatusOr<ExampleBuilder> Create(const Field& field, const ColumnNames& names,
                                               absl::Span<const TensorType> rows);

  // Whether a column fills a known feature, and so does not pass through.
  bool Consumes(int column) const;

  // The field's tensor. `columns` are those of the names, in order, and all tensors.
  Tensor Build(int64_t count, absl::Span<const Column> columns, RowFaults& faults) const;

 private:
  struct Feature {
    std::string name;
    DType kind;
    std::vector<int> columns;
  };

  absl::Status AddFeature(const Field& feature, const std::vector<int>& columns,
                          const ColumnNames& names, absl::Span<const TensorType> rows);

  Dims row_dims_;
  bool features_known_ = false;
  std::vector<Feature> features_;
};

}  // namespace kiln
