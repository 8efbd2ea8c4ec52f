// A partitioned graph that can be run: a program's own, or a function's.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/call_once.h"
#include "absl/status/statusor.h"
#include "compiler/partition/graph_editor.h"
#include "compiler/partition/partition.h"
#include "compiler/partition/place.h"
#include "server/engine/engine.h"
#include "server/engine/schedule.h"

namespace kiln {

class Linker;

struct RoutineOptions {
  std::string scope;  // Keeps the state of its nodes apart from that of other routines' namesakes.
  absl::Span<const PlacementRule> place;
  bool soft_placement = true;
  int home = 0;                         // The device of the ops that nothing else places.
  DeviceSet preferred = ~DeviceSet{0};  // Ops keep to these, unless they are pinned elsewhere.
  bool late_feeds = false;  // No cluster waits for a feed that some of its ops can do without.
  int replicas = 1;         // If more, so many devices each take a share of the feeds' rows.
  bool obeys_shardings = true;
};

// Thread-safe. It must not outlive its linker.
class Routine {
 public:
  static absl::StatusOr<std::unique_ptr<Routine>> Create(Linker& linker,
                                                         std::shared_ptr<const OpGraph> graph,
                                                         Cut cut, const RoutineOptions& options);

  // The graph after expansion, which the partition refers to.
  const OpGraph& graph() const { return *expanded_.graph; }
  const std::string& scope() const { return scope_; }
  const Cut& cut() const { return expanded_.cut; }
  const Partition& partition() const { return *partition_; }

  absl::Status CheckFeed(size_t index, const Tensor& feed) const;
  // Checks `feeds`. The first call makes the partition final.
  absl::StatusOr<const Schedule*> Settle(absl::Span<const Tensor> feeds);
  // For a run whose feeds are not known yet.
  const Schedule& SettleWithoutFeeds();

 private:
  // What is needed to place the routine again, once shapes are known.
  struct Draft {
    PrunedGraph pruned;
    Placement placement;
  };

  Routine(Linker& linker, CutGraph expanded, Pins pins, std::string scope, Partition partition);
  void MakeSchedule();

  Linker& linker_;
  const CutGraph expanded_;
  const Pins pins_;
  const std::string scope_;
  const Partition initial_;
  std::atomic<const Partition*> partition_ = &initial_;

  absl::once_flag settled_;  // Guards the rest.
  std::optional<Draft> draft_;
  Partition by_cost_;
  Schedule schedule_;
};

}  // namespace kiln
