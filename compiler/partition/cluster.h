#pragma once

#include "compiler/partition/partition.h"
#include "compiler/partition/place.h"
#include "compiler/partition/prune.h"

namespace kiln {

// Makes clusters as large as they can be, given that each is on one device, that every shape in it
// is known when it starts, and that no op waits for another device unless it needs to. With
// `late_feeds`, none waits for a feed that it does not need either.
Partition FormClusters(const PrunedGraph& graph, const Placement& placement,
                       bool late_feeds = false);

}  // namespace kiln
