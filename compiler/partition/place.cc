#include "compiler/partition/place.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace kiln {
namespace {

constexpr int kUndecided = -1;

// Estimates are rough, so a split must promise at most this share of the unsplit time.
constexpr double kWorthwhileShare = 0.8;

int FirstOf(DeviceSet devices) { return std::countr_zero(devices); }

DeviceSet CopiesOf(const NeededOp& op, DeviceSet allowed, const Placement& placement) {
  if (op.is_host || (op.traits & kHeavy) != 0) return 0;
  if (op.inputs.empty()) return ~DeviceSet{0};  // A literal is no work, wherever it is pinned.
  for (const Edge& edge : op.inputs) allowed &= edge.is_fed() ? 0 : placement[edge.producer].copies;
  return allowed;
}

// Devices spread from the pinned colocation groups along data edges.
class NeighbourPlacer {
 public:
  NeighbourPlacer(const PrunedGraph& graph, const Pins& pins, int home)
      : ops_(graph.ops),
        pins_(pins),
        home_(OnlyDevice(home)),
        devices_(pins.allowed.size(), kUndecided) {
    for (int i = 0; i < ops_.size(); ++i) {
      placement_.push_back({CopiesOf(ops_[i], Allowed(i), placement_)});
      if (std::has_single_bit(Allowed(i))) DeviceOf(i) = FirstOf(Allowed(i));
    }
  }

  Placement Place() && {
    FollowInputs();
    FollowUsers();
    FollowInputs();
    for (int i = 0; i < ops_.size(); ++i) {
      PlacedOp& placed = placement_[i];
      Choose(i, Nearest(Allowed(i)));
      placed.device =
          placed.is_constant() ? FirstOf(Nearest(placed.copies & Allowed(i))) : DeviceOf(i);
    }
    return std::move(placement_);
  }

 private:
  DeviceSet Allowed(int op) const { return pins_.allowed[pins_.group[ops_[op].id]]; }
  int& DeviceOf(int op) { return devices_[pins_.group[ops_[op].id]]; }
  DeviceSet Nearest(DeviceSet devices) const { return (devices & home_) != 0 ? home_ : devices; }

  // Where the op is bound to be, if that is known yet.
  DeviceSet Whereabouts(int op) {
    if (const DeviceSet copies = placement_[op].copies) {
      return std::has_single_bit(copies) ? copies : 0;
    }
    return DeviceOf(op) == kUndecided ? 0 : OnlyDevice(DeviceOf(op));
  }

  void Choose(int op, DeviceSet wanted) {
    wanted &= Allowed(op);
    if (wanted != 0 && DeviceOf(op) == kUndecided && !placement_[op].is_constant()) {
      DeviceOf(op) = FirstOf(wanted);
    }
  }

  void FollowInputs() {
    for (int i = 0; i < ops_.size(); ++i) {
      DeviceSet inputs = 0;
      for (const Edge& edge : ops_[i].inputs) {
        if (edge.is_computed()) inputs |= Whereabouts(edge.producer);
      }
      Choose(i, inputs);
    }
  }

  void FollowUsers() {
    std::vector<DeviceSet> users(ops_.size());
    for (int i = static_cast<int>(ops_.size()) - 1; i >= 0; --i) {
      Choose(i, users[i]);
      for (const Edge& edge : ops_[i].inputs) {
        if (edge.is_computed()) users[edge.producer] |= Whereabouts(i);
      }
    }
  }

  const std::vector<NeededOp>& ops_;
  const Pins& pins_;
  const DeviceSet home_;
  std::vector<int> devices_;  // By colocation group.
  Placement placement_;
};

// Simulates a run in which each set of cores does its ops one at a time, in graph order.
class Timeline {
 public:
  Timeline(const PrunedGraph& graph, const Costs& costs)
      : ops_(graph.ops), costs_(costs), runs_(ops_.size()), free_from_(costs.cores_of.size()) {}

  double EndOn(int op, int device) const {
    double start = free_from_[costs_.cores_of[device]];
    for (const Edge& edge : ops_[op].inputs) {
      if (edge.is_fed() || runs_[edge.producer].device == kUndecided) continue;
      const Run& input = runs_[edge.producer];
      const double transfer = input.device == device ? 0 : costs_.transfer(edge.source.node);
      start = std::max(start, input.end + transfer);
    }
    return start + costs_.compute(ops_[op].id, device);
  }

  void Add(int op, int device) {
    runs_[op] = {device, EndOn(op, device)};
    free_from_[costs_.cores_of[device]] = runs_[op].end;
  }

  double length() const { return std::ranges::max(free_from_); }

 private:
  struct Run {
    int device = kUndecided;  // Stays so for constants, which are folded.
    double end = 0;
  };

  const std::vector<NeededOp>& ops_;
  const Costs& costs_;
  std::vector<Run> runs_;
  std::vector<double> free_from_;  // By set of cores.
};

int SoonestDevice(const Timeline& timeline, int op, DeviceSet allowed, int preferred) {
  int best = preferred;
  for (; allowed != 0; allowed &= allowed - 1) {
    if (timeline.EndOn(op, FirstOf(allowed)) < timeline.EndOn(op, best)) best = FirstOf(allowed);
  }
  return best;
}

}  // namespace

Placement PlaceBesideNeighbours(const PrunedGraph& graph, const Pins& pins, int home) {
  return NeighbourPlacer(graph, pins, home).Place();
}

// List scheduling: each op goes where it would end soonest. That is short-sighted, so the outcome
// is judged as a whole against the placement it started from.
Placement Spread(const PrunedGraph& graph, const Pins& pins, Placement placement,
                 const Costs& costs) {
  Timeline before(graph, costs);
  Timeline after(graph, costs);
  Placement spread = placement;
  std::vector<int> devices(pins.allowed.size(), kUndecided);  // By colocation group.
  for (int i = 0; i < graph.ops.size(); ++i) {
    if (placement[i].is_constant()) continue;
    const int group = pins.group[graph.ops[i].id];
    if (devices[group] == kUndecided) {
      devices[group] = SoonestDevice(after, i, pins.allowed[group], placement[i].device);
    }
    spread[i].device = devices[group];
    before.Add(i, placement[i].device);
    after.Add(i, spread[i].device);
  }
  const bool wins = after.length() + costs.overhead < kWorthwhileShare * before.length();
  return wins ? spread : placement;
}

}  // namespace kiln
