// Works out from its first rows how a CSV file was saved.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/rows/cell_values.h"
#include "formats/rows/row_cutter.h"
#include "formats/rows/row_reader.h"

namespace kiln {

// The separator of a file with one column. No row has it outside quotes.
inline constexpr char kNoSeparator = '\n';

struct CsvLayout {
  RowCursor start;  // Of the rows below the header.
  std::string header;
  std::vector<std::string> names;
  // With the empty cells that the header, or most rows, have at the end. Any more may come of a
  // separator that lacks its quotes and has shifted the cells after it.
  size_t max_cells = 0;
  char separator = kNoSeparator;
  bool spaced = false;  // A space follows each separator, and is no part of the cell.
  DecimalMark mark = DecimalMark::kUnknown;
  CsvStyle style;  // For an output.
};

// `sample` is not empty, and was cut with every separator that the options allow. Errors name the
// line, but not the file.
absl::StatusOr<CsvLayout> InferCsvLayout(TextBlock& sample, const ReadOptions& options);

}  // namespace kiln
