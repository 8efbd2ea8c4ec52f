#include "formats/rows/example_builder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/status.h"
#include "formats/rows/example_wire.h"

namespace kiln {
namespace {

// The one of a Feature's three lists that takes `dtype`.
DType ListKind(DType dtype) {
  if (dtype == DType::kString) return dtype;
  return IsFloat(dtype) ? DType::kF32 : DType::kI64;
}

absl::Status AddRow(const Tensor& values, int64_t row, DType kind, ExampleWriter& writer) {
  const int64_t width = values.size() / values.dims()[0];
  for (int64_t i = row * width; i < (row + 1) * width; ++i) {
    if (kind == DType::kString) {
      writer.AddBytes(values.StringAt(i));
      continue;
    }
    std::byte number[sizeof(int64_t)];
    KILN_RETURN_IF_ERROR(ConvertElements(values, i, 1, kind, number));
    writer.AddNumber(kind, number);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ExampleBuilder> ExampleBuilder::Create(const Field& field, const ColumnNames& names,
                                                      absl::Span<const TensorType> rows) {
  ExampleBuilder builder;
  KILN_ASSIGN_OR_RETURN(builder.row_dims_, FlatRowDims(field, 1));
  builder.features_known_ = !field.features.empty();
  for (const Field& feature : field.features) {
    KILN_ASSIGN_OR_RETURN(const std::vector<int> columns, names.Bind(feature));
    if (!columns.empty()) KILN_RETURN_IF_ERROR(builder.AddFeature(feature, columns, names, rows));
  }
  if (builder.features_known_ && builder.features_.empty()) {
    // Every row would get the model's defaults, and so the same answer.
    return absl::NotFoundError(
        absl::StrFormat(R"(no column is named after a feature of input "%s", such as "%s")",
                        field.name, field.features.front().name));
  }
  for (int i = 0; !builder.features_known_ && i < rows.size(); ++i) {
    KILN_RETURN_IF_ERROR(builder.AddFeature({names.names()[i], rows[i].dtype}, {i}, names, rows));
  }
  return builder;
}

absl::Status ExampleBuilder::AddFeature(const Field& feature, const std::vector<int>& columns,
                                        const ColumnNames& names,
                                        absl::Span<const TensorType> rows) {
  const DType kind = ListKind(feature.dtype);
  int64_t width = 0;
  for (const int i : columns) {
    KILN_RETURN_IF_ERROR(InColumn(names.names()[i], CheckConvertible(rows[i].dtype, kind)));
    width += rows[i].size();
  }
  features_.push_back({feature.name, kind, columns});
  return FlatRowDims(feature, width).status();
}

bool ExampleBuilder::Consumes(int column) const {
  return features_known_ && std::ranges::any_of(features_, [&](const Feature& feature) {
           return std::ranges::count(feature.columns, column) > 0;
         });
}

Tensor ExampleBuilder::Build(int64_t count, absl::Span<const Column> columns,
                             RowFaults& faults) const {
  std::vector<std::string> examples(count);
  ExampleWriter writer;
  for (int64_t row = 0; row < count; ++row) {
    for (const Feature& feature : features_) {
      for (const int i : feature.columns) {
        const absl::Status status = AddRow(columns[i].values, row, feature.kind, writer);
        if (!status.ok()) faults.try_emplace(row, InColumn(columns[i].name, status).message());
      }
      writer.EndFeature(feature.name, feature.kind);
    }
    writer.Finish(examples[row]);
  }
  return Tensor::FromStrings(Join({count}, row_dims_), std::move(examples));
}

}  // namespace kiln
