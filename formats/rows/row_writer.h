// Writing rows has two steps, so that one output is formatted in parallel: any thread encodes some
// rows, and one thread at a time appends them to a part. Nothing here touches a file.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/rows/rows.h"

namespace kiln {

struct WriteOptions {
  RowFormat format;       // kNpy, kTfRecord, kCsv or kJsonLines.
  bool verbatim = false;  // Do not escape what a spreadsheet would run.
  // Rows::style. A CSV output keeps it, so that its numbers match those that pass through.
  CsvStyle style;
};

// Some rows' share of one of a part's files. Only .npy has more than one: a file for each column.
struct Piece {
  std::string suffix;  // Of the file's name: ".csv", ".scores.npy".
  // Pieces can share a file only if this is the same: a CSV file's header, an array's row type.
  std::string layout;
  std::string body;
  int64_t escaped_names = 0;  // In the header, and so to be counted once for each file.
};

struct EncodedRows {
  int64_t count = 0;
  int64_t escaped_cells = 0;
  std::vector<Piece> pieces;
};

// `columns` are those that pass through, and then the model's outputs as tensors. If names clash,
// the outputs keep theirs. The bytes depend on the arguments alone. Thread-safe.
absl::StatusOr<EncodedRows> EncodeRows(const WriteOptions& options, int64_t count,
                                       absl::Span<const Column> columns);

// What precedes the bodies in a file of `count` rows. Its length does not depend on `count`, so it
// can be written first and corrected last.
std::string FileHeader(RowFormat format, const Piece& first, int64_t count);

// Gives `piece` the `layout` of an open file, if that only takes padding its strings. Call it
// before comparing layouts, or strings of varying length start a new part every few batches.
void AdaptPiece(RowFormat format, const std::string& layout, Piece& piece);

}  // namespace kiln
