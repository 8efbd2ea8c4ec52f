#include <glob.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "formats/rows/array_rows.h"
#include "formats/rows/row_reader.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

struct Extension {
  const char* text;
  RowFormat format;
  bool often_notes = false;  // So it is passed over in a folder, unless the format is given.
};

constexpr Extension kExtensions[] = {
    {"npy", RowFormat::kNpy},
    {"npz", RowFormat::kNpz},
    {"tfrecord", RowFormat::kTfRecord},
    {"tfrecords", RowFormat::kTfRecord},
    {"tfrec", RowFormat::kTfRecord},
    {"csv", RowFormat::kCsv},
    {"tsv", RowFormat::kCsv},
    {"txt", RowFormat::kCsv, true},
    {"jsonl", RowFormat::kJsonLines},
    {"ndjson", RowFormat::kJsonLines},
    {"json", RowFormat::kJsonLines, true},
    {"jpg", RowFormat::kImages},
    {"jpeg", RowFormat::kImages},
    {"png", RowFormat::kImages},
    // These cannot be decoded, but are better reported as bad rows than left out unseen.
    {"bmp", RowFormat::kImages},
    {"gif", RowFormat::kImages},
    {"heic", RowFormat::kImages},
    {"tif", RowFormat::kImages},
    {"tiff", RowFormat::kImages},
    {"webp", RowFormat::kImages},
};

// Such a file is found all the same, so that it is refused and not left out unseen.
bool HasOtherCompression(const fs::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  return extension == ".bz2" || extension == ".xz" || extension == ".lz4";
}

// Looks past compression and shard numbers, as in "train.tfrecord-00003-of-00010.gz".
const Extension* ExtensionOf(const fs::path& path) {
  fs::path name = absl::AsciiStrToLower(path.filename().string());
  if (HasOtherCompression(name)) name = name.stem();
  for (const char* compressed : {".gz", ".gzip", ".zst", ".zstd"}) {
    if (name.extension() == compressed) name = name.stem();
  }
  const std::string extension = name.extension().string();
  const std::string text = extension.substr(0, extension.find('-'));
  for (const Extension& known : kExtensions) {
    if (text == absl::StrCat(".", known.text)) return &known;
  }
  return nullptr;
}

bool IsData(const fs::path& path, std::optional<RowFormat> format) {
  if (const Extension* extension = ExtensionOf(path)) {
    return format ? extension->format == format : !extension->often_notes;
  }
  // Shards often have no extension. Markers such as _SUCCESS have none either.
  const std::string name = path.filename().string();
  const bool compressed = path.extension() == ".gz" || path.extension() == ".zst";
  return format && format != RowFormat::kImages && !absl::StartsWith(name, "_") &&
         !(compressed ? path.stem() : path).has_extension();
}

// What Windows leaves in folders of pictures, where a glob's * finds it.
bool IsLitter(const fs::path& path) {
  const std::string name = absl::AsciiStrToLower(path.filename().string());
  return name == "thumbs.db" || name == "desktop.ini";
}

void SortNaturally(std::vector<std::string>& paths) {
  std::ranges::sort(paths, [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
}

absl::Status AddFolder(const std::string& folder, std::optional<RowFormat> format,
                       const FileAccess& files, std::vector<std::string>& paths) {
  KILN_RETURN_IF_ERROR(files.Resolve(folder, FileAccess::kRead).status());
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (absl::StartsWith(name, ".") || name == "__MACOSX") continue;
    // One job's output may be the input of the next.
    if (name == kRejectsFolder || name == kRemovedFolder) continue;
    std::error_code ignored;  // What cannot be examined fails when it is opened.
    if (!entry->is_directory(ignored)) {
      if (IsData(entry->path(), format)) paths.push_back(entry->path().string());
    } else if (!entry->is_symlink(ignored)) {
      KILN_RETURN_IF_ERROR(AddFolder(entry->path().string(), format, files, paths));
    }
  }
  return error ? absl::ErrnoToStatus(error.value(), "cannot list " + folder) : absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> Glob(const std::string& pattern, const FileAccess& files) {
  KILN_RETURN_IF_ERROR(files.Resolve(pattern, FileAccess::kRead).status());
  std::error_code error;
  if (fs::exists(pattern, error)) return std::vector{pattern};
  glob_t found{};
  glob(pattern.c_str(), GLOB_NOSORT | GLOB_BRACE, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (paths.empty()) return absl::NotFoundError("no file matches " + pattern);
  // The message must not give away a name from outside the granted folders.
  for (const std::string& path : paths) {
    if (files.Resolve(path, FileAccess::kRead).ok()) continue;
    return absl::PermissionDeniedError(
        pattern + " matches a file that is under no folder given to --allow-files");
  }
  return paths;
}

absl::StatusOr<std::vector<std::string>> Expand(const std::string& pattern,
                                                std::optional<RowFormat> format,
                                                const FileAccess& files) {
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> matches, Glob(pattern, files));
  std::vector<std::string> paths;
  for (const std::string& match : matches) {
    std::error_code error;
    if (fs::is_directory(match, error)) {
      KILN_RETURN_IF_ERROR(AddFolder(match, format, files, paths));
    } else if (!IsLitter(match)) {
      paths.push_back(match);
    }
  }
  if (paths.empty()) {
    return absl::NotFoundError(absl::StrCat(
        pattern, " has no ",
        format ? Name(*format) + " files" : "files of a known format; give --input-format"));
  }
  SortNaturally(paths);
  return paths;
}

absl::StatusOr<RowFormat> CommonFormat(absl::Span<const std::string> paths) {
  const Extension* first = ExtensionOf(paths.front());
  for (const std::string& path : paths) {
    const Extension* extension = ExtensionOf(path);
    if (extension == nullptr) {
      return Invalid(
          "the name of %s does not show its format; give --input-format npy, npz, tfrecord, csv, "
          "jsonl or images",
          path);
    }
    if (extension->format != first->format) {
      return Invalid("a job reads one format, but %s is %s and %s is %s; narrow --input",
                     paths.front(), Name(first->format), path, Name(extension->format));
    }
  }
  return first->format;
}

}  // namespace

absl::StatusOr<std::vector<RowInput>> FindInputs(absl::Span<const std::string> patterns,
                                                 std::optional<RowFormat> format,
                                                 const FileAccess& files,
                                                 absl::Span<const Field> fields) {
  std::vector<std::string> paths;
  absl::flat_hash_set<std::string> seen;  // Patterns that overlap must not double rows.
  for (const std::string& pattern : patterns) {
    KILN_ASSIGN_OR_RETURN(std::vector<std::string> found, Expand(pattern, format, files));
    for (std::string& path : found) {
      if (seen.insert(fs::path(path).lexically_normal()).second) paths.push_back(std::move(path));
    }
  }
  if (paths.empty()) return Invalid("a job needs an --input");
  if (const auto other = std::ranges::find_if(paths, HasOtherCompression); other != paths.end()) {
    return Invalid("%s: a job decompresses only gzip and zstd", *other);
  }
  if (!format) {
    KILN_ASSIGN_OR_RETURN(format, CommonFormat(paths));
  }
  if (format == RowFormat::kNpy) return GroupArrayFiles(paths, fields);
  std::vector<RowInput> inputs;
  if (format == RowFormat::kImages) {
    inputs.push_back({absl::StrJoin(patterns, ", "), *format, std::move(paths)});
    return inputs;
  }
  inputs.reserve(paths.size());
  for (const std::string& path : paths) inputs.push_back({path, *format, {path}});
  return inputs;
}

}  // namespace kiln
