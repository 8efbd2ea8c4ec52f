// An edge is a *barrier* if it crosses devices, or brings a value computed from run-time data to an
// input that decides a shape. An op's *wait set* holds the clusters behind all the barriers on the
// paths that lead to it, and a cluster is all the ops with one device and one wait set:
//
//     Device0   a = [MatMul0]  waits for {} ────┐ barrier
//                                               ▼
//     Device1   b = [MatMul1]  waits for {} ──▶ c = [MatMulCombined]  waits for {a}
//
// Along an edge between clusters the wait set grows strictly, so they form no cycle. And since all
// ops of a cluster wait for the same things, none is held up on behalf of another.
//
// Two more things must be equal within a cluster, and never decrease along an edge either. One is
// the condition under which an op is live. The other is its *stage*: the most times that a path to
// it returns from a host op. Stages are coarser than wait sets on purpose. A model reads hundreds
// of variables, and should be one cluster after all of them, not one after each.
//
// A host op, and a cluster that `_cluster` forces, is *closed*: nothing else joins it. A path that
// returns from a forced cluster gains a stage too.
//
// A graph that changes device n times has wait sets of up to n clusters, so they are kept as vector
// clocks. Clusters are dealt into chains, in which each waits for the one before it. A wait set
// then holds a prefix of every chain, and is the list of those prefixes' lengths.
#include "compiler/partition/cluster.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "compiler/partition/liveness.h"

namespace kiln {
namespace {

constexpr int kNone = -1;

class WaitSet {
 public:
  int Prefix(int chain) const { return chain < prefixes_.size() ? prefixes_[chain] : 0; }
  int size() const { return std::accumulate(prefixes_.begin(), prefixes_.end(), 0); }

  void Add(int chain, int length) {
    if (chain >= prefixes_.size()) prefixes_.resize(chain + 1);
    prefixes_[chain] = std::max(prefixes_[chain], length);
  }
  void Add(const WaitSet& other) {
    for (int chain = 0; chain < other.prefixes_.size(); ++chain) Add(chain, other.prefixes_[chain]);
  }

  bool operator==(const WaitSet&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const WaitSet& set) {
    return H::combine(std::move(state), set.prefixes_);
  }

 private:
  absl::InlinedVector<int, 4> prefixes_;  // By chain. The last is never 0.
};

// The ops of one cluster, before constants are copied in.
struct Group {
  int device;
  WaitSet waits;
  int stage;
  size_t facts;  // In its condition.
  bool is_host;
  bool is_closed;
  int chain = 0;
  int length = 0;  // Of its chain, up to and including it.
  std::vector<int> ops;
};

// Decides which cluster computes each op.
class Grouping {
 public:
  Grouping(const PrunedGraph& graph, const Placement& placement, bool late_feeds)
      : ops_(graph.ops),
        placement_(placement),
        conditions_(FindConditions(graph, late_feeds)),
        owners_(graph.ops.size(), kNone),
        from_data_(graph.ops.size()) {
    for (int op = 0, end = 0; op < ops_.size(); op = end) {
      end = op + 1;
      while (end < ops_.size() && IsForced(op) && ops_[end].forced == ops_[op].forced) ++end;
      if (!placement[op].is_constant()) Assign(op, end);
    }
    for (const Edge& demand : graph.demands) EnsureOwner(demand.producer);
    SortGroups();
  }

  // Each comes after those it depends on.
  const std::vector<Group>& groups() const { return groups_; }
  int OwnerOf(int op) const { return owners_[op]; }

  // Whether `user` gets its own copy of what `edge` comes from.
  bool Copies(int user, const Edge& edge) const {
    return !ops_[user].is_host && placement_[edge.producer].CopiesTo(placement_[user].device);
  }

  Boundary::Reason ReasonFor(const Edge& edge, int user) const {
    using enum Boundary::Reason;
    if (ops_[edge.producer].is_host || ops_[user].is_host) return kHostOp;
    if (placement_[edge.producer].device != placement_[user].device) return kOtherDevice;
    if (edge.use == InputUse::kConstant && from_data_[edge.producer]) return kShapeFromData;
    if (IsForced(edge.producer) || IsForced(user)) return kForced;
    return conditions_[edge.producer] != conditions_[user] ? kOtherCondition : kLongerWait;
  }

 private:
  bool IsForced(int op) const { return ops_[op].forced != kNone; }

  // Puts the ops from `first` up to `end` in one cluster.
  void Assign(int first, int end) {
    WaitSet waits;
    int stage = 0;
    const bool is_closed = ops_[first].is_host || IsForced(first);
    for (int op = first; op < end; ++op) {
      from_data_[op] = ops_[op].is_host;
      for (const Edge& edge : ops_[op].inputs) {
        if (edge.carries_data() && (edge.is_fed() || from_data_[edge.producer])) {
          from_data_[op] = true;
        }
        if (edge.is_fed() || edge.producer >= first || Copies(op, edge)) continue;
        EnsureOwner(edge.producer);
        const Group& source = groups_[owners_[edge.producer]];
        waits.Add(source.waits);
        stage = std::max(stage, source.stage + (source.is_closed && !is_closed ? 1 : 0));
        using enum Boundary::Reason;
        const Boundary::Reason reason = ReasonFor(edge, op);
        if (reason == kOtherDevice || reason == kShapeFromData) {
          waits.Add(source.chain, source.length);
        }
      }
    }
    Join(first, waits, stage);
    for (int op = first + 1; op < end; ++op)
      groups_[owners_[op] = owners_[first]].ops.push_back(op);
  }

  // A constant has no cluster of its own until something needs it that cannot copy it.
  void EnsureOwner(int op) {
    if (owners_[op] == kNone) Join(op, {}, 0);
  }

  void Join(int op, const WaitSet& waits, int stage) {
    const int device = placement_[op].device;
    const bool is_host = ops_[op].is_host;
    const bool is_closed = is_host || IsForced(op);
    const auto next = static_cast<int>(groups_.size());
    owners_[op] =
        is_closed
            ? next
            : positions_.try_emplace({device, waits, stage, conditions_[op]}, next).first->second;
    if (owners_[op] == next) {
      Group& group = groups_.emplace_back(
          Group{device, waits, stage, conditions_[op].size(), is_host, is_closed});
      if (!is_host) group.length = ++chain_lengths_[group.chain = ChainEndingIn(waits)];
    }
    groups_[owners_[op]].ops.push_back(op);
  }

  // A chain whose last cluster is in `waits`, or else a new one.
  int ChainEndingIn(const WaitSet& waits) {
    int chain = 0;
    while (chain < chain_lengths_.size() && waits.Prefix(chain) != chain_lengths_[chain]) ++chain;
    if (chain == chain_lengths_.size()) chain_lengths_.push_back(0);
    return chain;
  }

  void SortGroups() {
    std::ranges::stable_sort(groups_, {}, [](const Group& group) {
      // The closed groups of a stage come last, and keep the graph's order.
      if (group.is_closed) return std::tuple(group.stage, true, 0, size_t{0}, 0);
      return std::tuple(group.stage, false, group.waits.size(), group.facts, group.device);
    });
    for (int i = 0; i < groups_.size(); ++i) {
      for (int op : groups_[i].ops) owners_[op] = i;
    }
  }

  const std::vector<NeededOp>& ops_;
  const Placement& placement_;
  const std::vector<Condition> conditions_;
  std::vector<Group> groups_;
  absl::flat_hash_map<std::tuple<int, WaitSet, int, Condition>, int>
      positions_;  // In `groups_`, until it is sorted.
  std::vector<int> chain_lengths_;
  std::vector<int> owners_;      // By op.
  std::vector<bool> from_data_;  // By op: whether constants and shapes do not determine its value.
};

// Turns groups into clusters, with their arguments and results.
class Wiring {
 public:
  Wiring(const PrunedGraph& graph, const Placement& placement, bool late_feeds)
      : graph_(graph),
        grouping_(graph, placement, late_feeds),
        last_cluster_(graph.ops.size(), kNone),
        shapes_cluster_(graph.ops.size(), kNone) {}

  Partition Run() && {
    for (const Group& group : grouping_.groups()) AddCluster(group);
    for (const Edge& demand : graph_.demands) {
      if (!demand.is_control()) Export(demand);
    }
    return std::move(partition_);
  }

 private:
  int current() const { return static_cast<int>(partition_.clusters.size()) - 1; }
  Cluster& cluster() { return partition_.clusters.back(); }
  bool IsInside(const Edge& edge) const {
    return !edge.is_fed() && last_cluster_[edge.producer] == current();
  }

  void AddCluster(const Group& group) {
    partition_.clusters.push_back({.device = group.device, .is_host = group.is_host});
    arg_positions_.clear();
    boundary_positions_.clear();
    const std::vector<int> ops = WithCopies(group);
    for (int op : ops) {
      cluster().subgraph.nodes.push_back(graph_.ops[op].id);
      for (const Edge& edge : graph_.ops[op].inputs) {
        if (!IsInside(edge)) Import(edge, op);
      }
    }
    std::vector<int>& after = cluster().after;
    std::ranges::sort(after);
    after.erase(std::unique(after.begin(), after.end()), after.end());
    MarkNeededValues(ops);
    for (int port = 0; group.is_host && port < graph_.ops[ops[0]].num_outputs; ++port) {
      Export({{graph_.ops[ops[0]].id, port}, ops[0]});
    }
  }

  // The group's ops and the constants that they copy, in graph order.
  std::vector<int> WithCopies(const Group& group) {
    std::vector<int> ops = group.ops;
    for (int op : ops) last_cluster_[op] = current();
    for (size_t i = 0; i < ops.size(); ++i) {
      for (const Edge& edge : graph_.ops[ops[i]].inputs) {
        if (edge.is_fed() || IsInside(edge)) continue;
        if (!grouping_.Copies(group.ops[0], edge)) continue;
        last_cluster_[edge.producer] = current();
        ops.push_back(edge.producer);
      }
    }
    std::ranges::sort(ops);
    return ops;
  }

  void Import(const Edge& edge, int consumer) {
    if (!edge.is_fed()) RecordBoundary(edge, consumer);
    if (edge.is_control()) return cluster().after.push_back(grouping_.OwnerOf(edge.producer));
    std::vector<Endpoint>& args = cluster().subgraph.args;
    const bool is_new = arg_positions_.try_emplace(edge.source, args.size()).second;
    if (is_new || cluster().is_host) args.push_back(edge.source);
    if (!edge.is_fed()) Export(edge);
  }

  void Export(const Edge& edge) {
    if (!exported_.insert(edge.source).second) return;
    partition_.clusters[grouping_.OwnerOf(edge.producer)].subgraph.results.push_back(edge.source);
  }

  // Of the edges from one cluster, keeps the first with the most direct reason.
  void RecordBoundary(const Edge& edge, int consumer) {
    const Boundary boundary{grouping_.OwnerOf(edge.producer), grouping_.ReasonFor(edge, consumer),
                            edge.source, graph_.ops[consumer].id};
    std::vector<Boundary>& boundaries = cluster().boundaries;
    const auto [it, is_new] = boundary_positions_.try_emplace(boundary.from, boundaries.size());
    if (is_new) boundaries.push_back(boundary);
    if (boundary.reason < boundaries[it->second].reason) boundaries[it->second] = boundary;
  }

  // Walks back from the inputs that decide shapes to the arguments that they are computed from.
  void MarkNeededValues(const std::vector<int>& ops) {
    cluster().needs_value.resize(cluster().subgraph.args.size());
    for (int op : std::views::reverse(ops)) {
      const bool decides_shape = shapes_cluster_[op] == current();
      for (const Edge& edge : graph_.ops[op].inputs) {
        if (edge.use != InputUse::kConstant && !(decides_shape && edge.carries_data())) continue;
        if (IsInside(edge)) {
          shapes_cluster_[edge.producer] = current();
        } else {
          cluster().needs_value[arg_positions_.at(edge.source)] = true;
        }
      }
    }
  }

  const PrunedGraph& graph_;
  const Grouping grouping_;
  Partition partition_;
  std::vector<int> last_cluster_;    // By op: the latest cluster that holds it.
  std::vector<int> shapes_cluster_;  // By op: the latest in which its value decides a shape.
  absl::flat_hash_set<Endpoint> exported_;
  absl::flat_hash_map<Endpoint, int> arg_positions_;  // In the current cluster.
  absl::flat_hash_map<int, int> boundary_positions_;  // Likewise, by earlier cluster.
};

}  // namespace

Partition FormClusters(const PrunedGraph& graph, const Placement& placement, bool late_feeds) {
  return Wiring(graph, placement, late_feeds).Run();
}

}  // namespace kiln
