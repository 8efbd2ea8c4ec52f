// Deadness analysis: under what condition each op runs.
#pragma once

#include <vector>

#include "absl/container/inlined_vector.h"
#include "compiler/partition/prune.h"

namespace kiln {

// A conjunction of numbered facts, in order. Ops with equal conditions are dead together, and one
// that reads another, other than through a Merge, has all of its facts.
using Condition = absl::InlinedVector<int, 2>;

// By op. With `late_feeds`, as in a partial run, that a feed has arrived is a fact too.
std::vector<Condition> FindConditions(const PrunedGraph& graph, bool late_feeds);

}  // namespace kiln
