#include "formats/granted_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

absl::Status Failure(absl::string_view verb, const std::string& path, int number = errno) {
  return absl::ErrnoToStatus(number, absl::StrCat("cannot ", verb, " ", absl::CEscape(path)));
}

}  // namespace

absl::StatusOr<std::unique_ptr<InputFile>> InputFile::Open(const std::string& path,
                                                           const FileAccess& files) {
  KILN_ASSIGN_OR_RETURN(const fs::path resolved, files.Resolve(path, FileAccess::kRead));
  // Opening a pipe would otherwise wait for a writer.
  const int descriptor = open(resolved.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
  if (descriptor < 0) return Failure("open", path);
  std::unique_ptr<InputFile> file(new InputFile(path, descriptor));
  struct stat facts{};
  if (fstat(descriptor, &facts) != 0) return Failure("open", path);
  if (!S_ISREG(facts.st_mode)) {
    return absl::FailedPreconditionError(absl::CEscape(path) + " is not a regular file");
  }
  file->size_ = facts.st_size;
  return file;
}

InputFile::~InputFile() { close(descriptor_); }

absl::Status InputFile::Read(int64_t offset, int64_t count, void* into) const {
  for (int64_t done = 0; done < count;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(into) + done, count - done, offset + done);
    if (got < 0) return Failure("read", path_);
    if (got == 0) return absl::DataLossError(absl::CEscape(path_) + " is truncated");
    done += got;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputFile::ReadAll(int64_t limit) const {
  if (size_ > limit) {
    return absl::ResourceExhaustedError(absl::StrFormat("%s has %d bytes, over the limit of %d",
                                                        absl::CEscape(path_), size_, limit));
  }
  std::string bytes(size_, '\0');
  KILN_RETURN_IF_ERROR(Read(0, size_, bytes.data()));
  return bytes;
}

absl::StatusOr<std::unique_ptr<DraftFile>> DraftFile::Create(const std::string& path,
                                                             const FileAccess& files) {
  KILN_ASSIGN_OR_RETURN(const fs::path resolved, files.Resolve(path, FileAccess::kWrite));
  // Resolved again, as what lies beside a granted folder itself is not granted.
  KILN_ASSIGN_OR_RETURN(
      const fs::path draft,
      files.Resolve(absl::StrCat(resolved.string(), ".tempstate", std::random_device()()),
                    FileAccess::kWrite));
  std::error_code error;
  fs::create_directories(draft.parent_path(), error);
  if (error) return Failure("make the folder of", path, error.value());
  std::FILE* const stream = std::fopen(draft.c_str(), "wbxe");
  if (stream == nullptr) return Failure("write", path);
  return std::unique_ptr<DraftFile>(new DraftFile(resolved, draft, stream));
}

DraftFile::~DraftFile() {
  std::fclose(stream_);
  unlink(draft_.c_str());
}

absl::Status DraftFile::Append(absl::string_view bytes) {
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), stream_) == bytes.size();
  return written ? absl::OkStatus() : Failure("write", path_);
}

absl::Status DraftFile::Sync() {
  const bool synced = std::fflush(stream_) == 0 && fsync(fileno(stream_)) == 0;
  return synced ? absl::OkStatus() : Failure("write", path_);
}

absl::Status DraftFile::Commit() {
  KILN_RETURN_IF_ERROR(Sync());
  return MoveFile(draft_, path_);
}

absl::Status MoveFile(const fs::path& from, const fs::path& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) return Failure("write", to);
  // Not every file system can sync a folder, and the file is in place either way.
  if (const int folder = open(to.parent_path().c_str(), O_RDONLY | O_CLOEXEC); folder >= 0) {
    fsync(folder);
    close(folder);
  }
  return absl::OkStatus();
}

}  // namespace kiln
