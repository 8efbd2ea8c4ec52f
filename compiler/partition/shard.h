// Rewrites that spread one run over several devices. Each takes an expanded graph, and says where
// its new nodes belong in an attribute that PinShards reads.
#pragma once

#include "absl/status/statusor.h"
#include "compiler/partition/graph_editor.h"
#include "compiler/partition/pins.h"

namespace kiln {

inline constexpr char kShardDeviceAttr[] = "_shard_device";

// Obeys the XlaSharding nodes. A graph with none comes back as it is.
absl::StatusOr<CutGraph> ShardAnnotated(CutGraph graph, int devices);

// Copies the graph to each of the first `replicas` devices, with a share of every feed's rows, and
// joins the rows of the fetches. That changes no result only if the rows are independent.
absl::StatusOr<CutGraph> Replicate(const CutGraph& graph, int replicas);

// Pins each shard to its device, unless the node that it came from may not run there.
void PinShards(const OpGraph& graph, Pins& pins);

}  // namespace kiln
