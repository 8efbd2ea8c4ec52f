// How a sharding annotation lays a tensor over devices.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/shape.h"

namespace kiln {

struct Tiling {
  Dims counts;               // Of tiles, along each axis. Empty unless it is tiled.
  std::vector<int> devices;  // Of each tile, in row-major order. Empty if it is replicated.
};

// From a serialized OpSharding. Of a tile that several devices hold, the first computes it. Fails
// if it needs more than `devices`.
absl::StatusOr<Tiling> ParseTiling(absl::string_view serialized, int devices);

}  // namespace kiln
