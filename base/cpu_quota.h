// How much processor time a container allows.
#pragma once

#include <filesystem>
#include <optional>

namespace kiln {

// The cores' worth of time that this process may use: the tightest quota of its control group and
// of those above it, in cgroup v1 or v2. `root` holds proc/ and sys/.
std::optional<double> CpuQuota(const std::filesystem::path& root = "/");

// How many threads `cores` of the `available` cores can keep busy with their part of `quota`.
int ThreadsWithin(std::optional<double> quota, int cores, int available);

}  // namespace kiln
