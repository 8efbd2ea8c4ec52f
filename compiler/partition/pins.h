// Where each node is allowed to run.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/graph/device_name.h"
#include "compiler/graph/op_graph.h"
#include "compiler/partition/placement_rule.h"

namespace kiln {

inline constexpr int kMaxPlacementRules = 4096;

// Every node is in one colocation group, whose members must share a device.
struct Pins {
  std::vector<int> group;          // By OpId.
  std::vector<DeviceSet> allowed;  // By group; never empty.
};

// Combines `rules`, the nodes' devices and their `_class` attributes over the whole graph, since a
// node that a run does not need may still place one that it does. With `soft`, a node's own device
// is ignored if it is missing or contradicts its group. Rules are never ignored, and each must
// match a node.
absl::StatusOr<Pins> ResolvePins(const OpGraph& graph, absl::Span<const DeviceName> devices,
                                 absl::Span<const PlacementRule> rules, bool soft);

}  // namespace kiln
