#include "compiler/partition/force_clusters.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/partition/liveness.h"

namespace kiln {
namespace {

constexpr char kAttribute[] = "_cluster";

// A *unit* is a forced cluster or an op outside them, and is numbered by its first op.
class Forcing {
 public:
  Forcing(const OpGraph& graph, PrunedGraph& pruned)
      : graph_(graph), pruned_(pruned), ops_(pruned.ops), members_(ops_.size()) {}

  absl::Status Run(Pins& pins) {
    KILN_RETURN_IF_ERROR(Label());
    KILN_ASSIGN_OR_RETURN(const std::vector<int> order, Sort());
    KILN_RETURN_IF_ERROR(CheckMembers());
    KILN_RETURN_IF_ERROR(Colocate(pins));
    Reorder(order);
    return absl::OkStatus();
  }

 private:
  const OpNode& NodeOf(int op) const { return graph_.node(ops_[op].id); }
  std::string Quoted(int op) const {
    return absl::StrCat("\"", absl::CEscape(NodeOf(op).name), "\"");
  }
  int UnitOf(int op) const { return ops_[op].forced >= 0 ? ops_[op].forced : op; }

  absl::Status Refuse(int op, absl::string_view reason) const {
    const auto& name = std::get<std::string>(NodeOf(op).attrs.at(kAttribute));
    return Blame(NodeOf(op), Invalid("_cluster \"%s\" %s", absl::CEscape(name), reason));
  }

  absl::Status Label() {
    absl::flat_hash_map<absl::string_view, int> units;
    std::vector<bool> is_constant(ops_.size());
    for (int op = 0; op < ops_.size(); ++op) {
      is_constant[op] = !ops_[op].is_host && (ops_[op].traits & kHeavy) == 0 &&
                        std::ranges::all_of(ops_[op].inputs, [&](const Edge& edge) {
                          return !edge.is_fed() && is_constant[edge.producer];
                        });
      const AttrMap& attrs = NodeOf(op).attrs;
      if (const auto attr = attrs.find(kAttribute); attr != attrs.end()) {
        const auto* name = std::get_if<std::string>(&attr->second);
        if (name == nullptr) return Blame(NodeOf(op), Invalid("expected _cluster to be a string"));
        if (!name->empty() && !is_constant[op] && !ops_[op].is_host) {
          ops_[op].forced = units.try_emplace(*name, op).first->second;
        }
      }
      members_[UnitOf(op)].push_back(op);
    }
    return absl::OkStatus();
  }

  // The ops, unit by unit, each after its inputs and otherwise as they were.
  absl::StatusOr<std::vector<int>> Sort() const {
    std::vector<int> waits(ops_.size());
    std::vector<std::vector<int>> users(ops_.size());
    for (int op = 0; op < ops_.size(); ++op) {
      for (const Edge& edge : ops_[op].inputs) {
        if (edge.is_fed() || UnitOf(edge.producer) == UnitOf(op)) continue;
        users[UnitOf(edge.producer)].push_back(UnitOf(op));
        ++waits[UnitOf(op)];
      }
    }
    std::priority_queue<int, std::vector<int>, std::greater<>> ready;
    for (int unit = 0; unit < ops_.size(); ++unit) {
      if (waits[unit] == 0) ready.push(unit);
    }
    std::vector<int> order;
    while (!ready.empty()) {
      const int unit = ready.top();
      ready.pop();
      order.insert(order.end(), members_[unit].begin(), members_[unit].end());
      for (const int user : users[unit]) {
        if (--waits[user] == 0) ready.push(user);
      }
    }
    if (order.size() < ops_.size()) return Cycle(waits);
    return order;
  }

  // Every unit that still waits does so for another such unit, so a walk back must go round. And
  // since the ops alone have no cycle, it passes a forced cluster on the way.
  absl::Status Cycle(const std::vector<int>& waits) const {
    const auto blocked_edge = [&](int unit) -> std::pair<int, int> {
      for (const int op : members_[unit]) {
        for (const Edge& edge : ops_[op].inputs) {
          if (edge.is_fed() || UnitOf(edge.producer) == unit) continue;
          if (waits[UnitOf(edge.producer)] > 0) return {op, edge.producer};
        }
      }
      Die(__FILE__, __LINE__, "a unit waits for nothing");
    };
    auto unit = static_cast<int>(std::ranges::max_element(waits) - waits.begin());
    std::vector<bool> seen(ops_.size());
    for (; !seen[unit] || ops_[unit].forced < 0; unit = UnitOf(blocked_edge(unit).second)) {
      seen[unit] = true;
    }
    const auto [op, source] = blocked_edge(unit);
    return Refuse(op, absl::StrCat("forms a cycle: it needs ", Quoted(source),
                                   ops_[source].is_host ? ", a host op," : "",
                                   " which is outside it and waits for it"));
  }

  absl::Status CheckMembers() const {
    const std::vector<Condition> conditions = FindConditions(pruned_, /*late_feeds=*/false);
    std::vector<bool> from_data(ops_.size());
    for (int op = 0; op < ops_.size(); ++op) {
      if (conditions[op] != conditions[UnitOf(op)]) {
        return Refuse(op, absl::StrCat("also holds ", Quoted(UnitOf(op)), ", of another branch"));
      }
      from_data[op] = ops_[op].is_host;
      for (const Edge& edge : ops_[op].inputs) {
        if (!edge.is_fed() && !from_data[edge.producer]) continue;
        if (edge.carries_data()) from_data[op] = true;
        if (edge.use == InputUse::kConstant && !edge.is_fed() &&
            UnitOf(edge.producer) == UnitOf(op)) {
          return Refuse(op, absl::StrCat("also holds ", Quoted(edge.producer),
                                         ", whose run-time value decides a shape here"));
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status Colocate(Pins& pins) const {
    std::vector<int> parents(pins.allowed.size());
    std::iota(parents.begin(), parents.end(), 0);
    const auto root = [&](int group) {
      while (parents[group] != group) group = parents[group] = parents[parents[group]];
      return group;
    };
    for (int op = 0; op < ops_.size(); ++op) {
      const int group = root(pins.group[ops_[op].id]);
      const int leader = parents[group] = root(pins.group[ops_[UnitOf(op)].id]);
      pins.allowed[leader] &= pins.allowed[group];
      if (pins.allowed[leader] == 0) return Refuse(op, "holds nodes pinned to different devices");
    }
    for (int& group : pins.group) group = root(group);
    return absl::OkStatus();
  }

  void Reorder(const std::vector<int>& order) {
    std::vector<int> positions(order.size());
    std::vector<NeededOp> sorted;
    const auto renumber = [&](auto& edges) {
      for (Edge& edge : edges) {
        if (!edge.is_fed()) edge.producer = positions[edge.producer];
      }
    };
    for (const int op : order) {
      positions[op] = static_cast<int>(sorted.size());
      renumber(sorted.emplace_back(std::move(ops_[op])).inputs);
    }
    renumber(pruned_.demands);
    ops_ = std::move(sorted);
  }

  const OpGraph& graph_;
  PrunedGraph& pruned_;
  std::vector<NeededOp>& ops_;
  std::vector<std::vector<int>> members_;  // By unit.
};

}  // namespace

absl::Status ForceClusters(const OpGraph& graph, PrunedGraph& pruned, Pins& pins) {
  const auto labelled = [&](const NeededOp& op) {
    return graph.node(op.id).attrs.contains(kAttribute);
  };
  if (std::ranges::none_of(pruned.ops, labelled)) return absl::OkStatus();
  return Forcing(graph, pruned).Run(pins);
}

}  // namespace kiln
