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
// A graph that changes device n times has wait sets of up to n clusters, so they are kept as vector
// clocks. Clusters are dealt into chains, in which each waits for the one before it. A wait set
// then holds a prefix of every chain, and is the list of those prefixes' lengths.
#include "compiler/partition/cluster.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"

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
  int chain;
  int length;  // Of its chain, up to and including it.
  std::vector<int> ops;
};

// Decides which cluster computes each op.
class Grouping {
 public:
  Grouping(const PrunedGraph& graph, const Placement& placement)
      : placement_(placement), owners_(graph.ops.size(), kNone), from_data_(graph.ops.size()) {
    for (int op = 0; op < graph.ops.size(); ++op) {
      if (!placement[op].is_constant()) Assign(op, graph.ops[op].inputs);
    }
    for (const Edge& demand : graph.demands) EnsureOwner(demand.producer);
    SortGroups();
  }

  // Each comes after those it depends on.
  const std::vector<Group>& groups() const { return groups_; }
  int OwnerOf(int op) const { return owners_[op]; }

  Boundary::Reason ReasonFor(const Edge& edge, int user_device) const {
    if (placement_[edge.producer].device != user_device) return Boundary::Reason::kOtherDevice;
    return edge.use == InputUse::kConstant && from_data_[edge.producer]
               ? Boundary::Reason::kShapeFromData
               : Boundary::Reason::kLongerWait;
  }

 private:
  void Assign(int op, absl::Span<const Edge> inputs) {
    const int device = placement_[op].device;
    WaitSet waits;
    for (const Edge& edge : inputs) {
      if (edge.carries_data() && (edge.is_fed() || from_data_[edge.producer])) {
        from_data_[op] = true;
      }
      if (edge.is_fed() || placement_[edge.producer].CopiesTo(device)) continue;
      EnsureOwner(edge.producer);
      const Group& source = groups_[owners_[edge.producer]];
      waits.Add(source.waits);
      const bool is_barrier = ReasonFor(edge, device) != Boundary::Reason::kLongerWait;
      if (is_barrier) waits.Add(source.chain, source.length);
    }
    Join(op, waits);
  }

  // A constant has no cluster of its own until something needs it that cannot copy it.
  void EnsureOwner(int op) {
    if (owners_[op] == kNone) Join(op, {});
  }

  void Join(int op, const WaitSet& waits) {
    const int device = placement_[op].device;
    const auto [it, is_new] = positions_.try_emplace({device, waits}, groups_.size());
    if (is_new) {
      const int chain = ChainEndingIn(waits);
      groups_.push_back({device, waits, chain, ++chain_lengths_[chain]});
    }
    owners_[op] = it->second;
    groups_[it->second].ops.push_back(op);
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
      return std::pair(group.waits.size(), group.device);
    });
    for (int i = 0; i < groups_.size(); ++i) {
      for (int op : groups_[i].ops) owners_[op] = i;
    }
  }

  const Placement& placement_;
  std::vector<Group> groups_;
  absl::flat_hash_map<std::pair<int, WaitSet>, int>
      positions_;  // In `groups_`, until it is sorted.
  std::vector<int> chain_lengths_;
  std::vector<int> owners_;      // By op.
  std::vector<bool> from_data_;  // By op: whether constants and shapes do not determine its value.
};

// Turns groups into clusters, with their arguments and results.
class Wiring {
 public:
  Wiring(const PrunedGraph& graph, const Placement& placement)
      : graph_(graph),
        placement_(placement),
        grouping_(graph, placement),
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
    partition_.clusters.push_back({.device = group.device});
    arg_positions_.clear();
    boundary_positions_.clear();
    const std::vector<int> ops = WithCopies(group);
    for (int op : ops) {
      cluster().subgraph.nodes.push_back(graph_.ops[op].id);
      for (const Edge& edge : graph_.ops[op].inputs) {
        if (!IsInside(edge)) Import(edge, graph_.ops[op].id);
      }
    }
    std::vector<int>& after = cluster().after;
    std::ranges::sort(after);
    after.erase(std::unique(after.begin(), after.end()), after.end());
    MarkNeededValues(ops);
  }

  // The group's ops and the constants that they copy, in graph order.
  std::vector<int> WithCopies(const Group& group) {
    std::vector<int> ops = group.ops;
    for (int op : ops) last_cluster_[op] = current();
    for (size_t i = 0; i < ops.size(); ++i) {
      for (const Edge& edge : graph_.ops[ops[i]].inputs) {
        if (edge.is_fed() || IsInside(edge)) continue;
        if (!placement_[edge.producer].CopiesTo(group.device)) continue;
        last_cluster_[edge.producer] = current();
        ops.push_back(edge.producer);
      }
    }
    std::ranges::sort(ops);
    return ops;
  }

  void Import(const Edge& edge, OpId consumer) {
    if (!edge.is_fed()) RecordBoundary(edge, consumer);
    if (edge.is_control()) return cluster().after.push_back(grouping_.OwnerOf(edge.producer));
    std::vector<Endpoint>& args = cluster().subgraph.args;
    if (arg_positions_.try_emplace(edge.source, args.size()).second) args.push_back(edge.source);
    if (!edge.is_fed()) Export(edge);
  }

  void Export(const Edge& edge) {
    if (!exported_.insert(edge.source).second) return;
    partition_.clusters[grouping_.OwnerOf(edge.producer)].subgraph.results.push_back(edge.source);
  }

  // Of the edges from one cluster, keeps the first with the most direct reason.
  void RecordBoundary(const Edge& edge, OpId consumer) {
    const Boundary boundary{grouping_.OwnerOf(edge.producer),
                            grouping_.ReasonFor(edge, cluster().device), edge.source, consumer};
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
  const Placement& placement_;
  const Grouping grouping_;
  Partition partition_;
  std::vector<int> last_cluster_;    // By op: the latest cluster that holds it.
  std::vector<int> shapes_cluster_;  // By op: the latest in which its value decides a shape.
  absl::flat_hash_set<Endpoint> exported_;
  absl::flat_hash_map<Endpoint, int> arg_positions_;  // In the current cluster.
  absl::flat_hash_map<int, int> boundary_positions_;  // Likewise, by earlier cluster.
};

}  // namespace

Partition FormClusters(const PrunedGraph& graph, const Placement& placement) {
  return Wiring(graph, placement).Run();
}

}  // namespace kiln
