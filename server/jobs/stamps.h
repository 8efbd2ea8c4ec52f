// How a job notices that something has changed. The hashes are stored, so they must stay the same.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "base/file_access.h"

namespace kiln {

// A hash of a sequence of values.
class Digest {
 public:
  Digest& Add(absl::string_view text);
  Digest& Add(uint64_t number);
  uint64_t value() const { return value_; }

 private:
  uint64_t value_ = 0;
};

// Of a file's size, its time of modification and its two ends: cheap at any size, and the same
// under another name. The ends tell apart files that came with one time, as from an archive.
absl::StatusOr<uint64_t> StampFile(const std::filesystem::path& resolved);

// Past this many, files are stamped by size and time alone.
inline constexpr size_t kFewFiles = 16;

struct Stamped {
  uint64_t stamp;  // Covers the names too.
  int64_t bytes;
};
absl::StatusOr<Stamped> StampFiles(absl::Span<const std::string> paths, const FileAccess& files);

// The graph, variables and assets of the model at `path`.
absl::StatusOr<std::vector<std::string>> ListModelFiles(const std::string& path,
                                                        const FileAccess& files);
// Of all their bytes, so that a model may be moved or exported again.
absl::StatusOr<uint64_t> HashFiles(absl::Span<const std::string> paths, const FileAccess& files);

}  // namespace kiln
