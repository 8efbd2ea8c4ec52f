// The `_cluster` attribute: ops that give it the same string are one cluster, with no other op.
#pragma once

#include "absl/status/status.h"
#include "compiler/partition/pins.h"
#include "compiler/partition/prune.h"

namespace kiln {

// Sets NeededOp::forced, makes the ops of each such cluster consecutive, and colocates them. Host
// ops, which always run alone, and constants, which are copied, stay out of it.
//
// Fails with INVALID_ARGUMENT, naming a node, if a cluster would wait for itself, or its ops
// cannot share a device, a branch or a plan.
absl::Status ForceClusters(const OpGraph& graph, PrunedGraph& pruned, Pins& pins);

}  // namespace kiln
