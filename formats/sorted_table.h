// LevelDB's table format, which holds a checkpoint's index.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln {

using SortedTable = std::map<std::string, std::string, std::less<>>;

// The most that a table may take, as a file or unpacked.
inline constexpr int64_t kMaxTableBytes = int64_t{1} << 30;

// Blocks may be plain or in Snappy's format. Any damage is DATA_LOSS.
absl::StatusOr<SortedTable> DecodeTable(absl::string_view file);
std::string EncodeTable(const SortedTable& table);

}  // namespace kiln
