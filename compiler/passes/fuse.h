#pragma once

#include "compiler/passes/schedule.h"

namespace kiln {

enum class Fusion : bool { kOff, kOn };  // Off, every node but the views gets a kernel.

// Groups the nodes of a graph into kernels. It must hold no dot, conv or empty computation.
KernelSchedule Fuse(Graph graph, Fusion fusion);

}  // namespace kiln
