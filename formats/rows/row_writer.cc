#include "formats/rows/row_writer.h"

#include "base/status.h"
#include "formats/npy_header.h"
#include "formats/rows/npy_writer.h"
#include "formats/rows/record_writer.h"
#include "formats/rows/text_rows.h"

namespace kiln {

absl::StatusOr<EncodedRows> EncodeRows(const WriteOptions& options, int64_t count,
                                       absl::Span<const Column> columns) {
  switch (options.format) {
    case RowFormat::kNpy:
      return EncodeNpyRows(count, columns);
    case RowFormat::kTfRecord:
      return EncodeRecordRows(count, columns);
    case RowFormat::kCsv:
      return EncodeCsvRows(options, count, columns);
    case RowFormat::kJsonLines:
      return EncodeJsonRows(count, columns);
    case RowFormat::kNpz:
    case RowFormat::kImages:
      break;
  }
  return Invalid("cannot write %s; --output-format takes npy, tfrecord, csv or jsonl",
                 Name(options.format));
}

std::string FileHeader(RowFormat format, const Piece& first, int64_t count) {
  if (format == RowFormat::kNpy) return EncodeGrowingNpyHeader(first.layout, count);
  return format == RowFormat::kCsv ? first.layout : "";
}

void AdaptPiece(RowFormat format, const std::string& layout, Piece& piece) {
  if (format == RowFormat::kNpy) WidenNpyPiece(layout, piece);
}

}  // namespace kiln
