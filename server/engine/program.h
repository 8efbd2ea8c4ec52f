#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "base/tensor.h"
#include "compiler/graph/op_graph.h"
#include "compiler/partition/partition.h"
#include "compiler/partition/placement_rule.h"
#include "server/engine/engine.h"
#include "server/engine/run_observer.h"

namespace kiln {

class Linker;
class Routine;
class RowSplit;

// What to compute from what. A tensor is named "node" or "node:1".
struct ProgramSpec {
  std::vector<std::string> feeds;    // None may repeat, or be fetched.
  std::vector<std::string> fetches;  // These may repeat.
  std::vector<std::string> targets;  // Nodes to run for their effects alone.
  std::vector<PlacementRule> place;  // Where several match a node, the last wins.
  bool soft_placement = false;       // Ignore those of the graph's pins that cannot be obeyed.
  bool late_feeds = false;           // For a PartialRun.
  // If more than 1, the first so many devices each take a share of the feeds' rows. A run then
  // fails unless the rows are shown to be independent.
  int replicas = 1;

  bool operator==(const ProgramSpec&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const ProgramSpec& spec) {
    return H::combine(std::move(state), spec.feeds, spec.fetches, spec.targets, spec.place,
                      spec.soft_placement, spec.late_feeds, spec.replicas);
  }
};

// A graph partitioned for one ProgramSpec, with the plans compiled so far for each of its clusters.
// Thread-safe: runs may overlap. It needs its engine, and may outlive its session.
class Program {
 public:
  // Session::Prepare is the cached way to call this. Fails with NOT_FOUND on an unknown name,
  // UNIMPLEMENTED if an unsupported op is needed, and INVALID_ARGUMENT on a bad spec or placement.
  static absl::StatusOr<std::shared_ptr<const Program>> Create(
      Engine& engine, std::shared_ptr<const OpGraph> graph, const ProgramSpec& spec,
      std::shared_ptr<SessionState> session = nullptr);
  ~Program();

  // `feeds` are in the spec's order. Their dtypes are checked, and their shapes are free. They may
  // be on a device. Returns when all work has ended. An error that comes from a node names it: see
  // BlamedNode.
  absl::Status Run(absl::Span<const Tensor> feeds, const RunObserver& observer) const;
  // The same, but collects the fetches in the spec's order. `observer.on_fetch` is not used.
  absl::StatusOr<std::vector<Tensor>> Fetch(absl::Span<const Tensor> feeds,
                                            RunObserver observer = {}) const;

  // With calls inlined and loops closed: the graph that the partition and traces refer to.
  const OpGraph& graph() const;
  // The reference lasts as long as the program. Where devices have cores of their own, the first
  // run's shapes may move unpinned work; the partition is final from then on.
  const Partition& partition() const;
  // Makes the partition final as a first run with `feeds` would, without running anything.
  absl::Status Settle(absl::Span<const Tensor> feeds) const;

  Routine& routine() const { return *routine_; }

 private:
  Program(std::unique_ptr<Linker> linker, std::unique_ptr<Routine> routine,
          std::unique_ptr<RowSplit> split);

  const std::unique_ptr<Linker> linker_;
  const std::unique_ptr<Routine> routine_;
  const std::unique_ptr<RowSplit> split_;  // Null without replicas.
  // Why a fetch cannot leave the process, if so. As in TensorFlow, the run's own errors come first.
  const absl::Status unfetchable_;
};

}  // namespace kiln
