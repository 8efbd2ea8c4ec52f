// Every change that jobs make to the disk.
#pragma once

#include <cstdint>
#include <filesystem>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace kiln {

// The status for `errno` value `number`, which IsDiskFull recognises if it is for lack of space.
absl::Status DiskError(int number, absl::string_view message);
bool IsDiskFull(const absl::Status& status);

// Owns an open file.
class OpenFile {
 public:
  OpenFile() = default;
  explicit OpenFile(int descriptor) : descriptor_(descriptor) {}
  OpenFile(OpenFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  OpenFile& operator=(OpenFile&& other) noexcept;
  ~OpenFile();

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_ = -1;
};

// Paths are resolved ones, and errors name them. Thread-safe.
class Disk {
 public:
  using Path = std::filesystem::path;

  virtual ~Disk() = default;

  // Each of the methods below, and each transaction of the database, is one call of this. A test
  // overrides it to make some fail.
  virtual absl::Status Change(absl::FunctionRef<absl::Status()> change) { return change(); }

  absl::Status MakeFolder(const Path& path);  // With its parents, durably.
  absl::Status SyncFolder(const Path& path);
  absl::StatusOr<OpenFile> Create(const Path& path);  // Fails if the name is taken.
  absl::Status Write(const OpenFile& file, const Path& path, int64_t offset,
                     absl::string_view bytes);
  absl::Status Sync(const OpenFile& file, const Path& path);
  absl::Status Rename(const Path& from, const Path& to);
  absl::Status Remove(const Path& path);  // It need not exist.
};

absl::Status CheckWritable(const std::filesystem::path& folder);

// Keeps others from locking a file or folder while the result lives; ABORTED if one already has.
absl::StatusOr<OpenFile> LockPath(const std::filesystem::path& path, int open_flags);

}  // namespace kiln
