// A run's timings and placement, in the forms that TensorFlow's tools read.
#pragma once

#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "base/memory.h"
#include "proto/master.pb.h"
#include "server/engine/program.h"

namespace kiln {

// Collects one entry for each node that ran, those of functions and loops included. It starts with
// the node's first kernel and lasts as long as all of them together, so nodes that were fused share
// a time, and one that left no code takes none. Thread-safe. It must not outlive the program.
class NodeTimes {
 public:
  void Add(const Activity& activity) ABSL_LOCKS_EXCLUDED(mu_);
  // Takes the entries out.
  absl::Status AddStepStats(absl::Span<const DeviceName> devices, proto::RunMetadata& metadata,
                            MemoryCharge& memory) ABSL_LOCKS_EXCLUDED(mu_);

 private:
  struct Entry {
    const OpGraph* graph;
    absl::string_view function;
    OpId node;
    int device;
    absl::Time start;
    absl::Duration elapsed;
  };

  absl::Mutex mu_;
  std::vector<Entry> entries_ ABSL_GUARDED_BY(mu_);
  // By graph, node and device.
  absl::flat_hash_map<std::tuple<const OpGraph*, OpId, int>, size_t> positions_
      ABSL_GUARDED_BY(mu_);
};

// One graph for each device in use. Nodes have their name, op, inputs and device, but no
// attributes.
absl::Status AddPartitionGraphs(const Program& program, absl::Span<const DeviceName> devices,
                                proto::RunMetadata& metadata, MemoryCharge& memory);

}  // namespace kiln
