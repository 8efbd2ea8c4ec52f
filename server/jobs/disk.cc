#include "server/jobs/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace kiln {
namespace {

constexpr char kDiskFull[] = "kiln/disk-full";

absl::Status Check(bool done, absl::string_view verb, const Disk::Path& path) {
  const int number = errno;
  if (done) return absl::OkStatus();
  return DiskError(number, absl::StrCat("cannot ", verb, " ", path.string()));
}

}  // namespace

absl::Status DiskError(int number, absl::string_view message) {
  absl::Status status = absl::ErrnoToStatus(number, message);
  if (number == ENOSPC || number == EDQUOT) status.SetPayload(kDiskFull, absl::Cord());
  return status;
}

bool IsDiskFull(const absl::Status& status) { return status.GetPayload(kDiskFull).has_value(); }

OpenFile& OpenFile::operator=(OpenFile&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status Disk::MakeFolder(const Path& path) {
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    return absl::OkStatus();
  }
  KILN_RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  KILN_RETURN_IF_ERROR(
      Change([&] { return Check(mkdir(path.c_str(), 0777) == 0, "make the folder", path); }));
  return SyncFolder(path.parent_path());
}

absl::Status Disk::SyncFolder(const Path& path) {
  return Change([&] {
    const OpenFile folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    // Not every file system can sync a folder.
    return Check(folder.descriptor() >= 0 && (fsync(folder.descriptor()) == 0 || errno == EINVAL),
                 "sync", path);
  });
}

absl::StatusOr<OpenFile> Disk::Create(const Path& path) {
  OpenFile file;
  KILN_RETURN_IF_ERROR(Change([&] {
    file = OpenFile(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    return Check(file.descriptor() >= 0, "write", path);
  }));
  return file;
}

absl::Status Disk::Write(const OpenFile& file, const Path& path, int64_t offset,
                         absl::string_view bytes) {
  return Change([&] {
    while (!bytes.empty()) {
      const ssize_t written = pwrite(file.descriptor(), bytes.data(), bytes.size(), offset);
      KILN_RETURN_IF_ERROR(Check(written >= 0, "write", path));
      bytes.remove_prefix(written);
      offset += written;
    }
    return absl::OkStatus();
  });
}

absl::Status Disk::Sync(const OpenFile& file, const Path& path) {
  return Change([&] { return Check(fsync(file.descriptor()) == 0, "write", path); });
}

absl::Status Disk::Rename(const Path& from, const Path& to) {
  return Change([&] { return Check(std::rename(from.c_str(), to.c_str()) == 0, "write", to); });
}

absl::Status Disk::Remove(const Path& path) {
  return Change(
      [&] { return Check(unlink(path.c_str()) == 0 || errno == ENOENT, "remove", path); });
}

absl::Status CheckWritable(const std::filesystem::path& folder) {
  return Check(access(folder.c_str(), W_OK | X_OK) == 0, "write to", folder);
}

absl::StatusOr<OpenFile> LockPath(const std::filesystem::path& path, int open_flags) {
  OpenFile file(open(path.c_str(), open_flags | O_CLOEXEC, 0666));
  KILN_RETURN_IF_ERROR(Check(file.descriptor() >= 0, "open", path));
  // Any other error means that the file system has no such locks, as NFS has none for folders.
  if (flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    return absl::AbortedError(absl::StrCat("another process is using ", path.string()));
  }
  return file;
}

}  // namespace kiln
