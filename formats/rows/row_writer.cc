#include "formats/rows/row_writer.h"

#include "base/status.h"
#include "formats/npy_header.h"
#include "formats/rows/npy_writer.h"
#include "formats/rows/record_writer.h"

namespace kiln {

absl::StatusOr<EncodedRows> EncodeRows(const WriteOptions& options, [[maybe_unused]] int64_t count,
                                       [[maybe_unused]] absl::Span<const Column> columns) {
  switch (options.format) {
    case RowFormat::kNpy:
      return EncodeNpyRows(count, columns);
    case RowFormat::kTfRecord:
      return EncodeRecordRows(count, columns);
    case RowFormat::kNpz:
    case RowFormat::kImages:
      break;

    case RowFormat::kCsv:
    case RowFormat::kJsonLines:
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
