#include "base/cgroup.h"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// No quota is "max" in v2, which reads as 0, and -1 in v1.
std::optional<double> CoresOfGroup(const fs::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

std::optional<int64_t> BytesOfGroup(const fs::path& group) {
  int64_t bytes = 0;
  std::ifstream(group / "memory.max") >> bytes;
  std::ifstream(group / "memory.limit_in_bytes") >> bytes;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

template <typename T>
std::optional<T> Tightest(const fs::path& root, const std::string& controller,
                          std::optional<T> (*quota_of)(const fs::path& group)) {
  std::optional<T> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "4:cpu,cpuacct:/docker/1f" in v1, and "0::/docker/1f" in v2.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    const bool is_v1 = std::ranges::count(controllers, controller) > 0;
    if (!is_v1 && !fields[1].empty()) continue;
    // A container may see its own group at the top of the mount, under the host's name for it.
    const fs::path mount = root / "sys/fs/cgroup" / (is_v1 ? controller : "");
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      const std::optional<T> quota = quota_of(mount / group);
      if (quota && (!tightest || quota < tightest)) tightest = quota;
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace

std::optional<double> CpuQuota(const fs::path& root) { return Tightest(root, "cpu", CoresOfGroup); }

std::optional<int64_t> MemoryQuota(const fs::path& root) {
  return Tightest(root, "memory", BytesOfGroup);
}

int ThreadsWithin(std::optional<double> quota, int cores, int available) {
  if (!quota) return cores;
  return static_cast<int>(std::clamp<double>(std::ceil(*quota * cores / available), 1, cores));
}

}  // namespace kiln
