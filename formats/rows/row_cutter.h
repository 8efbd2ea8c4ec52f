// The serial step of reading text: finding where rows end.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "formats/rows/byte_stream.h"
#include "formats/rows/row_reader.h"

namespace kiln {

inline constexpr int64_t kMaxTextRowBytes = 64 << 20;

// Rows of text, without their line ends.
struct TextBlock {
  // This much may be read past the end of any row.
  static constexpr int kPadding = 64;

  struct Row {
    size_t begin;
    size_t size;
    int64_t line;     // Its first, from 1.
    RowCursor after;  // Where the next row may begin.
  };

  absl::string_view operator[](size_t row) const {
    return {text.data() + rows[row].begin, rows[row].size};
  }

  std::string text;
  std::vector<Row> rows;
  bool ends_file = false;
  std::deque<std::string> unescaped;  // For cells that are not spelt out in `text`.
};

// Rows end at LF, CRLF or CR. Not thread-safe.
class RowCutter {
 public:
  struct Syntax {
    // If there are any, line ends inside a quoted cell belong to the cell. A quote that is never
    // properly closed holds no line end, so that it spoils one row and swallows none.
    std::string separators;
    // Whether to drop byte-order marks, and rows of nothing but spaces and empty cells.
    bool tidy = true;
  };

  RowCutter(std::unique_ptr<ByteStream> stream, Syntax syntax);

  // `count` rows, or fewer at the end or once they hold `enough_bytes`. Errors name the file.
  absl::StatusOr<TextBlock> Cut(int64_t count,
                                size_t enough_bytes = std::numeric_limits<size_t>::max());
  // The first rows, from which all that is not declared must be inferred.
  absl::StatusOr<TextBlock> CutSample() { return Cut(1000, 1 << 20); }
  absl::Status Restart(RowCursor at, Syntax syntax);

  RowCursor cursor() const;
  double fraction() const;

 private:
  struct Extent {
    size_t size = 0;  // Without the line end.
    size_t taken = 0;
    int64_t lines = 1;
  };

  absl::string_view pending() const { return absl::string_view(buffer_).substr(position_); }
  bool IsSeparator(char c) const { return syntax_.separators.find(c) != std::string::npos; }
  bool IsBlank(absl::string_view row) const;
  bool OpensCell(size_t quote) const;
  std::optional<size_t> SkipQuoted(size_t quote) const;
  std::optional<Extent> Measure() const;
  absl::StatusOr<std::optional<Extent>> Peek();
  absl::Status Refill();

  std::unique_ptr<ByteStream> stream_;
  Syntax syntax_;
  std::string buffer_;
  size_t position_ = 0;  // In `buffer_`, of the next row.
  int64_t line_ = 0;
  bool exhausted_ = false;
  size_t last_block_bytes_ = 0;
};

// A reader whose chunks call `parse`, on any thread. It sets the storage of what that returns.
std::unique_ptr<RowReader> NewTextReader(RowCutter cutter,
                                         std::function<absl::StatusOr<Rows>(TextBlock&)> parse);

}  // namespace kiln
