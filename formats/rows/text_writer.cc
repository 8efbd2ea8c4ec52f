#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "formats/rows/column_names.h"
#include "formats/rows/conversion.h"
#include "formats/rows/csv_cells.h"
#include "formats/rows/example_wire.h"
#include "formats/rows/json_row.h"
#include "formats/rows/text_rows.h"

namespace kiln {
namespace {

// The shortest text that reads back as the same element of a bool or numeric tensor.
class NumberText {
 public:
  NumberText(const Tensor& values, int64_t index, char decimal) {
    const DType dtype = values.dtype();
    if (dtype == DType::kF32) {
      SetFloat(reinterpret_cast<const float*>(values.data())[index], decimal);
    } else if (dtype == DType::kF64) {
      SetFloat(values.DoubleAt(index), decimal);
    } else if (IsHalf(dtype)) {
      SetFloat(static_cast<float>(values.DoubleAt(index)), decimal);
    } else if (dtype == DType::kBool) {
      text = values.IntAt(index) != 0 ? "true" : "false";
    } else if (dtype == DType::kU64) {
      Set(static_cast<uint64_t>(values.IntAt(index)));
    } else {
      Set(values.IntAt(index));
    }
  }

  absl::string_view text;
  bool is_finite = true;

 private:
  template <typename T>
  void Set(T value) {
    text = {digits_,
            static_cast<size_t>(std::to_chars(digits_, std::end(digits_), value).ptr - digits_)};
  }

  template <typename T>
  void SetFloat(T value, char decimal) {
    is_finite = std::isfinite(value);
    if (is_finite) {
      Set(value);
      if (decimal != '.') std::replace(digits_, digits_ + text.size(), '.', decimal);
    } else if (std::isnan(value)) {
      text = "NaN";
    } else {
      text = value < 0 ? "-Infinity" : "Infinity";
    }
  }

  char digits_[32];
};

int64_t RowSize(const Tensor& values) { return NumElements(DimSpan(values.dims()).subspan(1)); }

// Appends nested lists of `dims`, from element `next` on.
void AppendJson(const Tensor& values, DimSpan dims, int64_t& next, std::string& out) {
  if (!dims.empty()) {
    out += '[';
    for (int64_t i = 0; i < dims[0]; ++i) {
      if (i > 0) out += ',';
      AppendJson(values, dims.subspan(1), next, out);
    }
    out += ']';
  } else if (values.dtype() != DType::kString) {
    const NumberText number(values, next++, '.');
    if (!number.is_finite) return AppendJsonString(number.text, out);
    out.append(number.text.data(), number.text.size());
  } else if (const absl::string_view text = values.StringAt(next++); IsUtf8(text)) {
    AppendJsonString(text, out);
  } else {
    out += JsonOfBytes(text);
  }
}

std::string JsonList(const Tensor& values) {
  std::string json;
  int64_t next = 0;
  AppendJson(values, values.dims(), next, json);
  return json;
}

absl::Status CheckTypes(absl::Span<const Column> columns) {
  for (const Column& column : columns) {
    if (column.kind != Column::Kind::kTensor) continue;
    const DType dtype = column.values.dtype();
    if (IsNumeric(dtype) || dtype == DType::kBool || dtype == DType::kString) continue;
    return absl::UnimplementedError(
        absl::StrFormat("text files cannot hold \"%s\", which is %s; give --output-format npy",
                        column.name, Name(dtype)));
  }
  return absl::OkStatus();
}

// Every cell is followed by a separator, and EndRow turns the last one into a line end.
class CsvWriter {
 public:
  explicit CsvWriter(const WriteOptions& options) : options_(options) {}

  // A reader finds the separator in the header, so no other may stand there outside quotes.
  void AddName(absl::string_view name) {
    AddText(name, IsFormula(name), name.find_first_of(kCsvSeparators) != name.npos);
  }

  absl::Status AddCells(const Column& column, int64_t row) {
    if (column.kind == Column::Kind::kTensor) {
      const int64_t size = RowSize(column.values);
      for (int64_t i = 0; i < size; ++i) AddElement(column.values, row * size + i);
      return absl::OkStatus();
    }
    const absl::string_view cell = column.cells[row];
    if (column.kind == Column::Kind::kText || cell.data() == nullptr) {
      AddText(cell);
    } else if (column.kind == Column::Kind::kJson) {
      AddJson(cell);
    } else {
      KILN_ASSIGN_OR_RETURN(const Tensor values, features_.Parse(cell));
      values.size() == 1 ? AddElement(values, 0) : AddText(JsonList(values));
    }
    return absl::OkStatus();
  }

  void EndRow() {
    if (out_.size() > row_start_) out_.pop_back();
    if (out_.size() == row_start_) out_ += R"("")";  // A blank line would be skipped.
    out_ += '\n';
    row_start_ = out_.size();
  }

  std::string Take() {
    row_start_ = 0;
    return std::exchange(out_, {});
  }
  int64_t escaped_cells() const { return escaped_cells_; }

 private:
  void AddJson(absl::string_view json) {
    if (absl::StartsWith(json, "\"")) return AddText(TextOfJson(json));
    AddText(json == "null" ? "" : json);
  }

  void AddElement(const Tensor& values, int64_t index) {
    if (values.dtype() != DType::kString) {
      const NumberText number(values, index, options_.style.decimal);
      if (options_.style.decimal == options_.style.separator) return AddText(number.text);
      out_.append(number.text.data(), number.text.size()).push_back(options_.style.separator);
      return;
    }
    // What merely looks escaped or encoded is so again, in order that it reads back as it was.
    const absl::string_view text = values.StringAt(index);
    if (!IsUtf8(text) || BytesOfJson(text)) return AddText(JsonOfBytes(text));
    AddText(text, IsFormula(text) || IsEscapedFormula(text), false);
  }

  void AddText(absl::string_view text) { AddText(text, IsFormula(text), false); }

  void AddText(absl::string_view text, bool escape, bool quote) {
    const char separator = options_.style.separator;
    quote = quote || absl::StripAsciiWhitespace(text).size() != text.size() ||
            std::ranges::any_of(
                text, [&](char c) { return c == separator || c == '"' || c == '\n' || c == '\r'; });
    if (quote) out_ += '"';
    if (escape && !options_.verbatim) {
      out_ += '\'';
      ++escaped_cells_;
    }
    for (size_t end; quote && (end = text.find('"')) != text.npos; text.remove_prefix(end + 1)) {
      out_.append(text.data(), end + 1).push_back('"');
    }
    out_.append(text.data(), text.size());
    if (quote) out_ += '"';
    out_ += separator;
  }

  const WriteOptions& options_;
  FeatureParser features_;
  std::string out_;
  size_t row_start_ = 0;
  int64_t escaped_cells_ = 0;
};

absl::Status AppendJsonCell(const Column& column, int64_t row, FeatureParser& features,
                            std::string& out) {
  if (column.kind == Column::Kind::kTensor) {
    int64_t next = row * RowSize(column.values);
    AppendJson(column.values, DimSpan(column.values.dims()).subspan(1), next, out);
  } else if (column.kind == Column::Kind::kText) {
    AppendJsonString(column.cells[row], out);
  } else if (column.kind == Column::Kind::kJson) {
    absl::StrAppend(&out, column.cells[row]);
  } else {
    KILN_ASSIGN_OR_RETURN(const Tensor values, features.Parse(column.cells[row]));
    out += JsonList(values);
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<EncodedRows> EncodeCsvRows(const WriteOptions& options, int64_t count,
                                          absl::Span<const Column> columns) {
  KILN_RETURN_IF_ERROR(CheckTypes(columns));
  CsvWriter writer(options);
  const std::vector<std::string> names = OutputNames(columns);
  int64_t width = 0;
  for (size_t i = 0; i < columns.size(); ++i) {
    const int64_t size = columns[i].kind == Column::Kind::kTensor ? RowSize(columns[i].values) : 1;
    if ((width += size) > kMaxCsvColumns) {
      return Invalid("\"%s\" takes CSV past its limit of %d columns; give --output-format npy",
                     columns[i].name, kMaxCsvColumns);
    }
    for (int64_t j = 0; j < size; ++j) {
      writer.AddName(size == 1 ? names[i] : absl::StrCat(names[i], "_", j));
    }
  }
  writer.EndRow();
  Piece piece{options.style.separator == '\t' ? ".tsv" : ".csv", writer.Take()};
  const int64_t escaped_names = writer.escaped_cells();
  for (int64_t row = 0; row < count; ++row) {
    for (const Column& column : columns) {
      KILN_RETURN_IF_ERROR(InColumn(column.name, writer.AddCells(column, row)));
    }
    writer.EndRow();
  }
  piece.body = writer.Take();
  piece.escaped_names = escaped_names;
  EncodedRows encoded{count, writer.escaped_cells() - escaped_names};
  encoded.pieces.push_back(std::move(piece));
  return encoded;
}

absl::StatusOr<EncodedRows> EncodeJsonRows(int64_t count, absl::Span<const Column> columns) {
  KILN_RETURN_IF_ERROR(CheckTypes(columns));
  std::vector<std::string> keys;
  for (const std::string& name : OutputNames(columns)) {
    AppendJsonString(name, keys.emplace_back());
    keys.back() += ':';
  }
  EncodedRows encoded{.count = count, .pieces = {{".jsonl"}}};
  FeatureParser features;
  std::string& out = encoded.pieces[0].body;
  for (int64_t row = 0; row < count; ++row) {
    out += '{';
    const size_t start = out.size();
    for (size_t i = 0; i < columns.size(); ++i) {
      const Column& column = columns[i];
      if (column.kind != Column::Kind::kTensor && column.cells[row].data() == nullptr) continue;
      if (out.size() > start) out += ',';
      out += keys[i];
      KILN_RETURN_IF_ERROR(InColumn(column.name, AppendJsonCell(column, row, features, out)));
    }
    out += "}\n";
  }
  return encoded;
}

}  // namespace kiln
