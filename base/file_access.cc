#include "base/file_access.h"

#include <algorithm>
#include <system_error>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "base/status.h"

namespace kiln {

namespace fs = std::filesystem;

absl::Status FileAccess::Grant(const std::string& folder, Mode mode) {
  std::error_code error;
  const fs::path path = fs::canonical(folder, error);
  if (error || !fs::is_directory(path, error)) return Invalid("%s is not a folder", folder);
  folders_.push_back({path, mode});
  return absl::OkStatus();
}

absl::StatusOr<fs::path> FileAccess::Resolve(absl::string_view path, Mode mode) const {
  // Past a name that does not exist, ".." is dropped by spelling alone and may expose another link.
  // So the path must resolve to itself. A link that is still left then is a dangling one.
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(std::string(path), error), error);
  const bool settled = !error && !absl::StrContains(path, '\0') &&
                       fs::weakly_canonical(resolved, error) == resolved &&
                       !fs::is_symlink(resolved, error);
  const auto covers = [&](const Folder& folder) {
    return folder.mode >= mode &&
           std::ranges::mismatch(folder.path, resolved).in1 == folder.path.end();
  };
  if (settled && std::ranges::any_of(folders_, covers)) return resolved;
  return absl::PermissionDeniedError(
      absl::StrFormat("may not %s \"%s\": it is under no folder given to --allow-files",
                      mode == kRead ? "read" : "write", absl::CEscape(path)));
}

bool FileAccess::MayWriteIn(const std::string& path) const {
  std::error_code error;
  const fs::path outer = fs::canonical(path, error);
  const auto is_inside = [&](const Folder& folder) {
    return folder.mode == kWrite && std::ranges::mismatch(outer, folder.path).in1 == outer.end();
  };
  return Resolve(path, kWrite).ok() || (!error && std::ranges::any_of(folders_, is_inside));
}

}  // namespace kiln
