#include "formats/rows/row_writer.h"

#include "base/status.h"

namespace kiln {

absl::StatusOr<EncodedRows> EncodeRows(const WriteOptions& options, [[maybe_unused]] int64_t count,
                                       [[maybe_unused]] absl::Span<const Column> columns) {
  switch (options.format) {
    case RowFormat::kNpy:
    case RowFormat::kTfRecord:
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

std::string FileHeader(RowFormat format, const Piece& first, [[maybe_unused]] int64_t count) {
  return format == RowFormat::kCsv ? first.layout : "";
}

}  // namespace kiln
