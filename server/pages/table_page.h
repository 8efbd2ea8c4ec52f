#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace kiln {

// Every string is plain text.
struct PageTable {
  struct Cell {
    std::string text;
    std::string link;  // Optional.
    bool is_fault = false;
  };

  std::string title;
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;
};

std::string TablePage(absl::string_view title, absl::string_view summary,
                      absl::Span<const PageTable> tables);

}  // namespace kiln
