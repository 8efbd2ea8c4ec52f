#include "formats/rows/csv_cells.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "formats/rows/cell_values.h"

namespace kiln {

// Cells vary in length, so a branch at each one's end would often be mispredicted.
void CsvSplitter::SplitUnquoted(absl::string_view row) {
  if (ends_.size() <= row.size()) ends_.resize(row.size() + 1);
  uint32_t* ends = ends_.data();
  const char separator = separator_;
  size_t last = 0;
  for (uint32_t i = 0; i < row.size(); ++i) {
    ends[last] = i;
    last += row[i] == separator;
  }
  ends[last] = row.size();
  cells_.resize(last + 1);
  for (size_t i = 0, begin = 0; i <= last; begin = ends[i++] + 1) {
    cells_[i] = {{row.data() + begin, ends[i] - begin}};
  }
}

// `rest` starts at an opening quote, and is left at the cell's end.
absl::Status CsvSplitter::TakeQuoted(absl::string_view& rest) {
  size_t close = rest.find('"', 1);
  bool doubled = false;
  while (close != absl::string_view::npos && rest.substr(close, 2) == R"("")") {
    doubled = true;
    close = rest.find('"', close + 2);
  }
  if (close == absl::string_view::npos) return Invalid("its quote is never closed");
  absl::string_view text = rest.substr(1, close - 1);
  rest.remove_prefix(close + 1);
  while (separator_ != ' ' && absl::StartsWith(rest, " ")) rest.remove_prefix(1);
  if (!rest.empty() && rest.front() != separator_) {
    return Invalid("text follows its closing quote; a quote within quotes must be doubled");
  }
  if (doubled) text = unescaped_.emplace_back(absl::StrReplaceAll(text, {{R"("")", "\""}}));
  cells_.push_back({text, true});
  return absl::OkStatus();
}

absl::Status CsvSplitter::Split(absl::string_view row) {
  if (!absl::StrContains(row, '"')) {
    SplitUnquoted(row);
    return absl::OkStatus();
  }
  cells_.clear();
  for (;; row.remove_prefix(1)) {
    const size_t start = separator_ == ' ' ? 0 : row.find_first_not_of(' ');
    if (start < row.size() && row[start] == '"') {
      row.remove_prefix(start);
      KILN_RETURN_IF_ERROR(TakeQuoted(row));
    } else {
      cells_.push_back({row.substr(0, row.find(separator_))});
      row.remove_prefix(cells_.back().text.size());
    }
    if (row.empty()) return absl::OkStatus();
  }
}

bool IsFormula(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (text.size() < 2) return false;
  if (text[0] == '=' || text[0] == '@') return true;
  return (text[0] == '-' || text[0] == '+') && !PlainNumber(text, '.') && !PlainNumber(text, ',');
}

bool IsEscapedFormula(absl::string_view text) {
  const size_t apostrophes = std::min(text.find_first_not_of('\''), text.size());
  return apostrophes > 0 && IsFormula(text.substr(apostrophes));
}

}  // namespace kiln
