#include "cli/results.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "formats/npy.h"
#include "formats/npz.h"

namespace kiln {
namespace {

constexpr int64_t kMaxShownWhole = 1024;
constexpr int64_t kShownAtEachEnd = 3;

// `block` numbers the blocks of `axis` and the axes after it, in row-major order.
void AppendBlock(const Tensor& tensor, int axis, int64_t block, std::string& out) {
  if (axis == tensor.rank()) return absl::StrAppend(&out, PrintElement(tensor, block));
  const int64_t extent = tensor.dims()[axis];
  const bool elides = tensor.size() > kMaxShownWhole && extent > 2 * kShownAtEachEnd;
  const std::string separator =
      axis + 1 == tensor.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  out += '[';
  for (int64_t i = 0; i < extent; ++i) {
    if (i > 0) out += separator;
    if (elides && i == kShownAtEachEnd) {
      absl::StrAppend(&out, "...", separator);
      i = extent - kShownAtEachEnd;
    }
    AppendBlock(tensor, axis + 1, block * extent + i, out);
  }
  out += ']';
}

bool IsNpy(const std::string& path) { return absl::EndsWith(path, ".npy"); }

absl::Status ReplaceNpyFile(const std::string& path, const Tensor& value) {
  const std::string partial = absl::StrCat(path, ".", getpid());
  absl::Status status = WriteNpyFile(partial, value);
  if (status.ok() && std::rename(partial.c_str(), path.c_str()) != 0) {
    status = absl::ErrnoToStatus(errno, path + ": cannot write");
  }
  if (!status.ok()) std::remove(partial.c_str());
  return status;
}

}  // namespace

std::string FormatTensor(const Tensor& tensor) {
  if (tensor.size() == 0) return "[]";
  std::string text;
  AppendBlock(tensor, 0, 0, text);
  return text;
}

absl::Status CheckOutPath(const std::string& path, size_t num_results) {
  if (path.empty()) return absl::OkStatus();
  if (num_results == 0) return Invalid("--out: nothing is fetched");
  if (IsNpy(path) && num_results > 1) {
    return Invalid("--out: a .npy file holds one array, not %d: use a .npz", num_results);
  }
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  if (std::error_code ignored; !folder.empty() && !std::filesystem::is_directory(folder, ignored)) {
    return absl::NotFoundError(absl::StrCat("--out: there is no directory ", folder.string()));
  }
  return absl::OkStatus();
}

absl::Status SaveResults(const std::string& path, absl::Span<const std::string> names,
                         absl::Span<const Tensor> values) {
  if (IsNpy(path) && values.size() == 1) return ReplaceNpyFile(path, values[0]);
  std::vector<std::pair<std::string, Tensor>> arrays;
  for (size_t i = 0; i < names.size(); ++i) arrays.emplace_back(names[i], values[i]);
  return WriteNpzFile(path, arrays);
}

}  // namespace kiln
