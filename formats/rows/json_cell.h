// The plain values within a cell of JSON.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace kiln {

// A string's characters, or else the value as it was typed. Null has no text, as an absent cell.
// The result is a view of `json` or of `scratch`.
absl::string_view JsonCellText(absl::string_view json, std::string& scratch);

// Appends the strings, numbers and words of a value or of nested lists, as typed. False if there is
// an object or an open string among them.
bool FlattenJsonCell(absl::string_view json, std::vector<absl::string_view>& items);

}  // namespace kiln
