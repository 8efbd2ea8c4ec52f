// Rows as .npy files, one for each column.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "formats/rows/row_writer.h"

namespace kiln {

// Text becomes Unicode strings (U) and a tensor's strings become bytes (S), both padded to a power
// of two. A feature keeps its type where all rows have as many values, and is text otherwise.
absl::StatusOr<EncodedRows> EncodeNpyRows(int64_t count, absl::Span<const Column> columns);

// Pads the strings of `piece` to the width of `layout`, if that is all the difference.
void WidenNpyPiece(const std::string& layout, Piece& piece);

// What stands for each name in a file's name: safe and all different, even in letter case. A name's
// stem does not depend on the names before it.
std::vector<std::string> NpyFileStems(absl::Span<const std::string> names);

}  // namespace kiln
