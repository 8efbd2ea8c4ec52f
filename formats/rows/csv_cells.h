// The cells of one row of CSV.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/string_view.h"

namespace kiln {

// Those that are recognised unasked, the likeliest first.
inline constexpr absl::string_view kCsvSeparators = ",;\t|";

struct CsvCell {
  absl::string_view text;  // Without its quotes.
  bool quoted = false;

  absl::string_view unpadded() const { return quoted ? text : absl::StripAsciiWhitespace(text); }
};

// Keeps its memory from row to row.
class CsvSplitter {
 public:
  // Cells point into their row, or into `unescaped` if they have doubled quotes.
  CsvSplitter(char separator, std::deque<std::string>& unescaped)
      : separator_(separator), unescaped_(unescaped) {}

  // On a misplaced quote it fails, and has the cells before it.
  absl::Status Split(absl::string_view row);
  const std::vector<CsvCell>& cells() const { return cells_; }

 private:
  void SplitUnquoted(absl::string_view row);
  absl::Status TakeQuoted(absl::string_view& rest);

  const char separator_;
  std::deque<std::string>& unescaped_;
  std::vector<CsvCell> cells_;
  std::vector<uint32_t> ends_;
};

// Whether a spreadsheet would run this cell. A number such as -5 is not a formula.
bool IsFormula(absl::string_view text);
// Whether it is one but for the apostrophes before it.
bool IsEscapedFormula(absl::string_view text);

}  // namespace kiln
