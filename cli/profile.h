// What `kiln profile` reports.
#pragma once

#include <string>
#include <vector>

#include "devices/device.h"
#include "server/engine/profiler.h"

namespace kiln {

struct Profile {
  std::vector<ProfileRow> rows;  // In the order in which they first ended.
  int runs = 0;
  double seconds = 0;         // Of a run that is not traced.
  double traced_seconds = 0;  // Of one that is.
  double boundary_bytes = 0;  // Of the feeds and the fetches.
  PeakRates peaks;
};

// Slowest first. Unless `all` is set, long lists of kernels and of nodes are cut short.
std::string ProfileText(const Profile& profile, bool all);
std::string ProfileJson(const Profile& profile);

}  // namespace kiln
