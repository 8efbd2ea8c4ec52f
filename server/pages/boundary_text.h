#pragma once

#include <string>

#include "compiler/partition/partition.h"

namespace kiln {

// Why two clusters were not merged, in a user's terms.
std::string WhyApart(const OpGraph& graph, const Partition& partition, const Boundary& boundary);

}  // namespace kiln
