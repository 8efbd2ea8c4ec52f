#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln {

// The folders under which a graph may touch files. By default, there are none.
class FileAccess {
 public:
  enum Mode : bool { kRead, kWrite };

  // Writing includes reading. Fails if there is no such folder.
  absl::Status Grant(const std::string& folder, Mode mode);

  // `path`, absolute and with its links resolved, if that lies under a folder granted for `mode`.
  // Otherwise PERMISSION_DENIED. The file need not exist.
  absl::StatusOr<std::filesystem::path> Resolve(absl::string_view path, Mode mode) const;

  // Whether `path`, or anything under it, may be written.
  bool MayWriteIn(const std::string& path) const;

 private:
  struct Folder {
    std::filesystem::path path;
    Mode mode;
  };
  std::vector<Folder> folders_;
};

}  // namespace kiln
