// Files opened on a graph's behalf. Every path goes through FileAccess, and errors name it.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/file_access.h"

namespace kiln {

// A regular file, open for reading. Thread-safe.
class InputFile {
 public:
  static absl::StatusOr<std::unique_ptr<InputFile>> Open(const std::string& path,
                                                         const FileAccess& files);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  int64_t size() const { return size_; }
  // DATA_LOSS if the file ends first.
  absl::Status Read(int64_t offset, int64_t count, void* into) const;
  // RESOURCE_EXHAUSTED if the file has more than `limit` bytes.
  absl::StatusOr<std::string> ReadAll(int64_t limit) const;

 private:
  InputFile(std::string path, int descriptor) : path_(std::move(path)), descriptor_(descriptor) {}

  const std::string path_;
  const int descriptor_;
  int64_t size_ = 0;
};

// A file that is written beside its path under another name, and is deleted unless it is moved.
class DraftFile {
 public:
  // Makes the folders that are missing.
  static absl::StatusOr<std::unique_ptr<DraftFile>> Create(const std::string& path,
                                                           const FileAccess& files);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  const std::filesystem::path& draft_path() const { return draft_; }

  absl::Status Append(absl::string_view bytes);
  // Waits until the bytes are on the disk.
  absl::Status Sync();
  // Syncs, and replaces whatever is at the path in one step.
  absl::Status Commit();

 private:
  DraftFile(std::filesystem::path path, std::filesystem::path draft, std::FILE* stream)
      : path_(std::move(path)), draft_(std::move(draft)), stream_(stream) {}

  const std::filesystem::path path_;
  const std::filesystem::path draft_;
  std::FILE* const stream_;
};

// Renames a file, and waits until the new name is on the disk. Both paths must be resolved ones.
absl::Status MoveFile(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace kiln
