// A model's versions as they lie on disk.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace kiln {

// The folders in `base_path` whose names are numbers, highest first.
using VersionFolders = std::map<int64_t, std::string, std::greater<>>;
absl::StatusOr<VersionFolders> ListVersions(const std::string& base_path);

// Tells whether the files in a folder have changed.
struct FolderStamp {
  size_t hash = 0;  // Of their paths, sizes and times.
  absl::Time last_change = absl::InfinitePast();
  int64_t asset_bytes = 0;
};
FolderStamp StampFolder(const std::string& folder);

}  // namespace kiln
