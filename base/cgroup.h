// How much processor time and memory a container allows.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace kiln {

// Each is the tightest quota of this process's control group and of those above it, in cgroup v1 or
// v2. `root` holds proc/ and sys/.
std::optional<double> CpuQuota(const std::filesystem::path& root = "/");      // In cores.
std::optional<int64_t> MemoryQuota(const std::filesystem::path& root = "/");  // In bytes.

// How many threads `cores` of the `available` cores can keep busy with their part of `quota`.
int ThreadsWithin(std::optional<double> quota, int cores, int available);

}  // namespace kiln
