#include "formats/rows/record_writer.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/complex.h"
#include "base/status.h"
#include "formats/rows/column_names.h"
#include "formats/rows/conversion.h"
#include "formats/rows/example_wire.h"
#include "formats/rows/json_row.h"
#include "formats/rows/record_file.h"

namespace kiln {
namespace {

// The same values as float32, int64 or string.
absl::StatusOr<Tensor> ForFeature(const Tensor& tensor) {
  const Tensor values = AsPairs(tensor);
  const DType dtype = values.dtype();
  if (!IsSupported(dtype)) return Invalid("a file cannot hold %s", Name(dtype));
  if (dtype == DType::kString || dtype == DType::kF32 || dtype == DType::kI64) return values;
  if (dtype == DType::kF64 || dtype == DType::kU64) {
    std::vector<std::string> texts(values.size());
    for (size_t i = 0; i < texts.size(); ++i) texts[i] = PrintElement(values, i);
    return Tensor::FromStrings(values.dims(), std::move(texts));
  }
  KILN_ASSIGN_OR_RETURN(
      Tensor wide, Tensor::Allocate({IsFloat(dtype) ? DType::kF32 : DType::kI64, values.dims()}));
  KILN_RETURN_IF_ERROR(
      ConvertElements(values, 0, values.size(), wide.dtype(), wide.mutable_data()));
  return wide;
}

void WriteValues(absl::string_view name, const Tensor& values, int64_t row, ExampleWriter& writer) {
  const DType kind = values.dtype();
  const int64_t width = values.size() / values.dims()[0];
  const int bytes = SizeOf(kind);
  for (int64_t i = row * width; i < (row + 1) * width; ++i) {
    if (kind == DType::kString) {
      writer.AddBytes(values.StringAt(i));
    } else {
      writer.AddNumber(kind, values.data() + i * bytes);
    }
  }
  writer.EndFeature(name, kind);
}

void WriteCell(absl::string_view name, Column::Kind kind, absl::string_view cell,
               ExampleWriter& writer) {
  const bool is_json = kind == Column::Kind::kJson;
  if (cell.data() == nullptr || (is_json && cell == "null")) return;
  if (kind == Column::Kind::kFeature) return writer.AddFeature(name, cell);
  if (is_json && absl::StartsWith(cell, "\"")) {
    writer.AddBytes(TextOfJson(cell));
  } else {
    writer.AddBytes(cell);
  }
  writer.EndFeature(name, DType::kString);
}

}  // namespace

absl::StatusOr<EncodedRows> EncodeRecordRows(int64_t count, absl::Span<const Column> columns) {
  const std::vector<std::string> names = DistinctNames(columns);
  Piece piece{.suffix = ".tfrecord"};
  std::vector<Tensor> tensors(columns.size());
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].kind != Column::Kind::kTensor) continue;
    absl::StatusOr<Tensor> values = ForFeature(columns[i].values);
    if (!values.ok()) return InColumn(columns[i].name, values.status());
    tensors[i] = *std::move(values);
    // A file reads back as tensors only if its rows are of one length.
    absl::StrAppend(&piece.layout, Print(DimSpan(tensors[i].dims()).subspan(1)));
  }
  ExampleWriter writer;
  std::string example;
  for (int64_t row = 0; row < count; ++row) {
    for (size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].kind == Column::Kind::kTensor) {
        WriteValues(names[i], tensors[i], row, writer);
      } else {
        WriteCell(names[i], columns[i].kind, columns[i].cells[row], writer);
      }
    }
    example.clear();
    writer.Finish(example);
    AppendRecord(example, piece.body);
  }
  EncodedRows encoded{.count = count};
  encoded.pieces.push_back(std::move(piece));
  return encoded;
}

}  // namespace kiln
