#include "server/jobs/stamps.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "base/status.h"
#include "compiler/import/model_file.h"
#include "formats/granted_file.h"
#include "server/jobs/disk.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kEndBytes = 4096;
constexpr int64_t kBlockBytes = 256 << 10;

absl::Status Unreadable(const fs::path& path) {
  const int number = errno;
  return absl::ErrnoToStatus(number, "cannot read " + path.string());
}

// Adds a file's stamp to `digest`, and gives its size.
absl::StatusOr<int64_t> AddStamp(const fs::path& path, bool with_ends, Digest& digest) {
  struct stat facts{};
  if (lstat(path.c_str(), &facts) != 0) return Unreadable(path);
  digest.Add(facts.st_size).Add(facts.st_mtim.tv_sec).Add(facts.st_mtim.tv_nsec);
  if (!with_ends || !S_ISREG(facts.st_mode)) return facts.st_size;
  const OpenFile file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW));
  if (file.descriptor() < 0) return Unreadable(path);
  for (const int64_t offset : {int64_t{0}, std::max(facts.st_size - kEndBytes, kEndBytes)}) {
    std::array<char, kEndBytes> end;
    const ssize_t got = pread(file.descriptor(), end.data(), end.size(), offset);
    if (got < 0) return Unreadable(path);
    digest.Add(absl::string_view(end.data(), got));
  }
  return facts.st_size;
}

// Those directly in `folder` whose names start with `prefix`, and all below such folders.
absl::Status AddFiles(const fs::path& folder, const std::string& prefix, const FileAccess& files,
                      std::vector<std::string>& found) {
  std::error_code error;
  if (!fs::is_directory(folder, error)) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(files.Resolve(folder.string(), FileAccess::kRead).status());
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (!entry->path().filename().string().starts_with(prefix)) continue;
    std::error_code ignored;
    if (entry->is_regular_file(ignored)) found.push_back(entry->path());
    if (prefix.empty() && !entry->is_symlink(ignored)) {
      KILN_RETURN_IF_ERROR(AddFiles(entry->path(), "", files, found));
    }
  }
  return absl::ErrnoToStatus(error.value(), "cannot list " + folder.string());
}

}  // namespace

Digest& Digest::Add(absl::string_view text) {
  value_ = XXH3_64bits_withSeed(text.data(), text.size(), value_);
  return *this;
}

Digest& Digest::Add(uint64_t number) {
  return Add(absl::string_view(reinterpret_cast<const char*>(&number), sizeof(number)));
}

absl::StatusOr<uint64_t> StampFile(const fs::path& resolved) {
  Digest digest;
  KILN_RETURN_IF_ERROR(AddStamp(resolved, /*with_ends=*/true, digest).status());
  return digest.value();
}

absl::StatusOr<Stamped> StampFiles(absl::Span<const std::string> paths, const FileAccess& files) {
  Digest digest;
  int64_t bytes = 0;
  for (const std::string& path : paths) {
    KILN_ASSIGN_OR_RETURN(const fs::path resolved, files.Resolve(path, FileAccess::kRead));
    // Two links to one file are two inputs, and a link's name can show in the output.
    digest.Add(fs::path(path).lexically_normal().string()).Add(resolved.string());
    KILN_ASSIGN_OR_RETURN(const int64_t size,
                          AddStamp(resolved, paths.size() <= kFewFiles, digest));
    bytes += size;
  }
  return Stamped{digest.value(), bytes};
}

absl::StatusOr<std::vector<std::string>> ListModelFiles(const std::string& path,
                                                        const FileAccess& files) {
  KILN_RETURN_IF_ERROR(files.Resolve(path, FileAccess::kRead).status());
  fs::path model = path;
  std::error_code ignored;
  const bool is_folder = fs::is_directory(model, ignored);
  const fs::path folder = is_folder ? model : model.parent_path();
  std::vector<std::string> found;
  if (is_folder || model.filename().string().starts_with("saved_model.pb")) {
    for (const char* name : kModelFileNames) {
      if (found.empty()) KILN_RETURN_IF_ERROR(AddFiles(folder, name, files, found));
    }
    KILN_RETURN_IF_ERROR(AddFiles(folder / "variables", "", files, found));
  } else if (model.extension() == ".meta" || !fs::exists(model, ignored)) {
    if (model.extension() == ".meta") model.replace_extension();
    for (const char* kind : {".meta", ".index", ".data-"}) {
      KILN_RETURN_IF_ERROR(AddFiles(folder, model.filename().string() + kind, files, found));
    }
    if (fs::is_regular_file(model, ignored)) found.push_back(model);  // A version 1 checkpoint.
  } else {
    return std::vector{path};
  }
  KILN_RETURN_IF_ERROR(AddFiles(folder / "assets", "", files, found));
  std::ranges::sort(found);
  return found;
}

absl::StatusOr<uint64_t> HashFiles(absl::Span<const std::string> paths, const FileAccess& files) {
  Digest digest;
  std::string block;
  for (const std::string& path : paths) {
    KILN_ASSIGN_OR_RETURN(const auto file, InputFile::Open(path, files));
    digest.Add(file->size());
    for (int64_t offset = 0; offset < file->size(); offset += kBlockBytes) {
      block.resize(std::min(kBlockBytes, file->size() - offset));
      KILN_RETURN_IF_ERROR(file->Read(offset, std::ssize(block), block.data()));
      digest.Add(block);
    }
  }
  return digest.value();
}

}  // namespace kiln
