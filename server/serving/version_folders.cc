#include "server/serving/version_folders.h"

#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "absl/hash/hash.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"

namespace kiln {

namespace fs = std::filesystem;

absl::StatusOr<VersionFolders> ListVersions(const std::string& base_path) {
  VersionFolders folders;
  std::error_code error;
  for (fs::directory_iterator entry(base_path, error), end; entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename();
    int64_t number = 0;
    if (std::error_code ignored; std::ranges::all_of(name, absl::ascii_isdigit) &&
                                 absl::SimpleAtoi(name, &number) && entry->is_directory(ignored)) {
      folders[number] = std::max(folders[number], entry->path().string());  // "1" before "01".
    }
  }
  if (error) return absl::ErrnoToStatus(error.value(), "cannot list " + base_path);
  return folders;
}

FolderStamp StampFolder(const std::string& folder) {
  constexpr int kDeepest = 4;  // Links may form a cycle.
  const std::string assets = folder + "/assets/";
  FolderStamp stamp;
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::follow_directory_symlink, error),
       end;
       entry != end; entry.increment(error)) {
    if (entry.depth() == kDeepest) entry.disable_recursion_pending();
    const std::string& path = entry->path().native();
    struct stat file{};
    if (stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode)) continue;
    // A copy may keep its original's time of modification, but not this one.
    const absl::Time changed = absl::TimeFromTimespec(file.st_ctim);
    stamp.hash += absl::HashOf(path, file.st_size, changed);
    stamp.last_change = std::max(stamp.last_change, changed);
    if (path.starts_with(assets)) stamp.asset_bytes += file.st_size;
  }
  return stamp;
}

}  // namespace kiln
