// How a run reports to its caller.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "base/tensor.h"
#include "compiler/graph/op_graph.h"

namespace kiln {

struct Fetched {
  int index;  // Into the program's fetches.
  Tensor value;
  int device;
  int cluster;  // Into Partition::clusters.
};

// When a node ran. Nodes that were fused share a time; one that left no code takes none.
struct NodeTiming {
  OpId node;
  int device;
  int cluster;
  absl::Time start;
  absl::Time end;
  std::string kernel;  // The device's description of the last kernel for it, if there was one.
};

// Every member is optional. Callbacks come from the thread that called Run or from workers, and
// never after Run has returned.
struct RunObserver {
  // Receives each fetch once, as soon as it exists and every check that it depends on has passed.
  // Calls do not overlap. The run may still fail afterwards.
  std::function<void(Fetched)> on_fetch;
  // Polled before each cluster and about every millisecond of work, possibly by several threads at
  // once. An error ends the run with it.
  std::function<absl::Status()> interrupted;
  // Gains an entry for each node of each cluster that ran.
  std::vector<NodeTiming>* trace = nullptr;
};

}  // namespace kiln
