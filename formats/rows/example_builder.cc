#include "formats/rows/example_builder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/status.h"
#include "formats/rows/example_wire.h"
#include "formats/rows/json_cell.h"

namespace kiln {
namespace {

// The one of a Feature's three lists that takes `dtype`.
DType ListKind(DType dtype) {
  if (dtype == DType::kString || dtype == DType::kInvalid) return dtype;
  return IsFloat(dtype) ? DType::kF32 : DType::kI64;
}

// Writes the features of one row after another.
class RowEncoder {
 public:
  RowEncoder(absl::Span<const Column> columns, char decimal)
      : columns_(columns), decimal_(decimal) {}

  absl::Status Add(const Field& feature, absl::Span<const int> sources, int64_t row) {
    kind_ = ListKind(feature.dtype);
    count_ = 0;
    for (const int source : sources) {
      const Column& column = columns_[source];
      if (IsMissing(column, row, feature)) {
        if (feature.optional && AllMissing(sources, row, feature)) return absl::OkStatus();
        return InColumn(column.name, Invalid("the model needs a value"));
      }
      KILN_RETURN_IF_ERROR(InColumn(column.name, column.kind == Column::Kind::kTensor
                                                     ? AddElements(column.values, row)
                                                     : AddCell(column, column.cells[row])));
    }
    if (kind_ == DType::kInvalid) return absl::OkStatus();  // An empty list, of who knows what.
    const auto& dims = feature.shape.dims;
    if (dims && std::ranges::count(*dims, -1) == 0 && NumElements(*dims) != count_) {
      return InColumn(feature.name,
                      Invalid("expected %d values, got %d", NumElements(*dims), count_));
    }
    writer_.EndFeature(feature.name, kind_);
    return absl::OkStatus();
  }

  void Finish(std::string& out) { writer_.Finish(out); }

 private:
  static bool IsMissing(const Column& column, int64_t row, const Field& feature) {
    if (column.kind == Column::Kind::kTensor) return false;
    const absl::string_view cell = column.cells[row];
    if (cell.data() == nullptr) return true;
    if (column.kind == Column::Kind::kJson) return cell == "null";
    if (feature.dtype == DType::kString) return cell.empty() && feature.optional;
    return absl::StripAsciiWhitespace(cell).empty();
  }

  bool AllMissing(absl::Span<const int> sources, int64_t row, const Field& feature) const {
    return std::ranges::all_of(sources,
                               [&](int i) { return IsMissing(columns_[i], row, feature); });
  }

  absl::Status AddElements(const Tensor& values, int64_t row) {
    if (kind_ == DType::kInvalid) kind_ = ListKind(values.dtype());
    KILN_RETURN_IF_ERROR(CheckConvertible(values.dtype(), kind_));
    const int64_t width = values.size() / values.dims()[0];
    for (int64_t i = row * width; i < (row + 1) * width; ++i, ++count_) {
      if (kind_ == DType::kString) {
        writer_.AddBytes(values.StringAt(i));
        continue;
      }
      KILN_RETURN_IF_ERROR(ConvertElements(values, i, 1, kind_, number_));
      writer_.AddNumber(kind_, number_);
    }
    return absl::OkStatus();
  }

  absl::Status AddCell(const Column& column, absl::string_view cell) {
    const bool wants_numbers = kind_ == DType::kF32 || kind_ == DType::kI64;
    if (column.kind == Column::Kind::kText && !(wants_numbers && absl::StartsWith(cell, "["))) {
      const absl::string_view number = WithDecimalPoint(cell);
      if (kind_ == DType::kInvalid) kind_ = KindShownBy({number});
      return AddText(kind_ == DType::kString ? cell : number);
    }
    items_.clear();
    if (!FlattenJsonCell(cell, items_)) return Invalid("a feature can only hold values or lists");
    if (kind_ == DType::kInvalid && !items_.empty()) kind_ = KindShownBy(items_);
    for (const absl::string_view item : items_) {
      if (item == "null") return Invalid("a feature cannot hold a null");
      KILN_RETURN_IF_ERROR(AddText(JsonCellText(item, scratch_)));
    }
    return absl::OkStatus();
  }

  absl::Status AddText(absl::string_view text) {
    ++count_;
    if (kind_ == DType::kString) {
      writer_.AddBytes(text);
      return absl::OkStatus();
    }
    KILN_RETURN_IF_ERROR(ParseElement(text, kind_, number_));
    writer_.AddNumber(kind_, number_);
    return absl::OkStatus();
  }

  // The marks trade places, so that the other one is never taken for a decimal point.
  absl::string_view WithDecimalPoint(absl::string_view cell) {
    if (decimal_ == '.') return cell;
    scratch_ = std::string(cell);
    for (char& c : scratch_) c = c == decimal_ ? '.' : c == '.' ? decimal_ : c;
    return scratch_;
  }

  static DType KindShownBy(absl::Span<const absl::string_view> items) {
    DType kind = DType::kI64;
    for (const absl::string_view item : items) {
      int64_t integer = 0;
      if (item == "true" || item == "false" || absl::SimpleAtoi(item, &integer)) continue;
      if (double real = 0; !absl::SimpleAtod(item, &real)) return DType::kString;
      kind = DType::kF32;
    }
    return kind;
  }

  const absl::Span<const Column> columns_;
  const char decimal_;
  ExampleWriter writer_;
  DType kind_ = DType::kInvalid;  // Of the current feature.
  int64_t count_ = 0;             // Of its values.
  std::byte number_[sizeof(int64_t)] = {};
  std::vector<absl::string_view> items_;
  std::string scratch_;
};

}  // namespace

absl::StatusOr<ExampleBuilder> ExampleBuilder::Create(const Field& field,
                                                      const ColumnNames& names) {
  ExampleBuilder builder;
  KILN_ASSIGN_OR_RETURN(builder.row_dims_, FlatRowDims(field, 1));
  builder.features_known_ = !field.features.empty();
  for (const Field& feature : field.features) {
    KILN_ASSIGN_OR_RETURN(std::vector<int> columns, names.Bind(feature));
    if (!columns.empty()) builder.sources_.push_back({feature, std::move(columns)});
  }
  if (builder.features_known_ && builder.sources_.empty()) {
    // Every row would get the model's defaults, and so the same answer.
    return absl::NotFoundError(
        absl::StrFormat(R"(no column is named after a feature of input "%s", such as "%s")",
                        field.name, field.features.front().name));
  }
  for (int i = 0; !builder.features_known_ && i < names.names().size(); ++i) {
    builder.sources_.push_back({{.name = names.names()[i], .optional = true}, {i}});
  }
  return builder;
}

bool ExampleBuilder::Consumes(int column) const {
  return features_known_ && std::ranges::any_of(sources_, [&](const Source& source) {
           return std::ranges::count(source.columns, column) > 0;
         });
}

Tensor ExampleBuilder::Build(int64_t count, absl::Span<const Column> columns, char decimal,
                             RowFaults& faults) const {
  std::vector<std::string> examples(count);
  RowEncoder encoder(columns, decimal);
  for (int64_t row = 0; row < count; ++row) {
    for (const Source& source : sources_) {
      const absl::Status status = encoder.Add(source.feature, source.columns, row);
      if (status.ok()) continue;
      faults.try_emplace(row, status.message());
      break;
    }
    encoder.Finish(examples[row]);
  }
  return Tensor::FromStrings(Join({count}, row_dims_), std::move(examples));
}

}  // namespace kiln
