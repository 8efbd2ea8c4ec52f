// Turns an expression of the graph into one loop nest.
#pragma once

#include <vector>

#include "compiler/passes/schedule.h"

namespace kiln {

// A kernel to be built: it stores the value of `root` in the buffer of `buffer`.
//
// If the two are the same node, the kernel computes it; for a scatter, it applies the updates to
// what the buffer holds. Otherwise `root` is one part of the buffer, and is copied if it has a
// buffer of its own.
struct KernelSpec {
  NodeId root;
  NodeId buffer;
  Dims dims;         // The root's; or, for a scalar root, those of the region that it fills.
  Affine placement;  // Of each index of `dims` in the buffer.
};

// Inlines every node that `stored` does not give a buffer. Where that proves impossible it marks
// the node, which lies before `spec.buffer` and now needs a kernel too.
Kernel BuildKernel(const Graph& graph, const KernelSpec& spec, std::vector<bool>& stored);

}  // namespace kiln
