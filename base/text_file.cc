#include "base/text_file.h"

#include <cerrno>
#include <fstream>
#include <sstream>

#include "absl/strings/strip.h"
#include "base/status.h"

namespace kiln {

absl::StatusOr<std::string> ReadTextFile(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  file.peek();  // A folder opens, and fails here.
  if (file.fail()) return absl::ErrnoToStatus(errno, path + ": cannot read");
  std::ostringstream text;
  text << file.rdbuf();
  const std::string bytes = std::move(text).str();
  if (bytes.find('\0') != std::string::npos) return Invalid("%s: expected text in UTF-8", path);
  return std::string(absl::StripPrefix(bytes, "\xef\xbb\xbf"));
}

}  // namespace kiln
