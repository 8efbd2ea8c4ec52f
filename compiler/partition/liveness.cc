// A fact is "this selector chose that port", shared by all Switches with the same selector. A Merge
// of the two sides of one selector is live when what they have in common is. Any other Merge is a
// fact of its own, which is always safe and at worst splits a cluster.
#include "compiler/partition/liveness.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace kiln {
namespace {

void Include(Condition& condition, const Condition& more) {
  Condition both;
  std::ranges::set_union(condition, more, std::back_inserter(both));
  condition = std::move(both);
}

class Analysis {
 public:
  Analysis(const PrunedGraph& graph, bool late_feeds) : ops_(graph.ops), late_feeds_(late_feeds) {}

  std::vector<Condition> Run() && {
    for (const NeededOp& op : ops_) {
      Condition condition;
      for (const Edge& edge : op.inputs) Include(condition, ConditionOf(edge));
      if ((op.traits & kSurvivesDeadness) != 0) {
        condition.erase(std::ranges::lower_bound(condition, 0), condition.end());
        Include(condition, Merged(op));
      }
      conditions_.push_back(std::move(condition));
    }
    return std::move(conditions_);
  }

 private:
  // Facts about feeds are negative. Those of one selector are consecutive from an even number.
  Condition ConditionOf(const Edge& edge) {
    if (edge.is_fed()) {
      if (!late_feeds_) return {};
      return {feeds_.try_emplace(edge.source, -1 - static_cast<int>(feeds_.size())).first->second};
    }
    Condition condition = conditions_[edge.producer];
    const NeededOp& source = ops_[edge.producer];
    if (!edge.is_control() &&
        (source.traits & (kRoutesDeadness | kSurvivesDeadness)) == kRoutesDeadness) {
      const auto [it, is_new] =
          selectors_.try_emplace({source.inputs[1].source, source.num_outputs});
      if (is_new) it->second = NewFacts(source.num_outputs);
      Include(condition, {it->second + edge.source.port});
    }
    return condition;
  }

  int NewFacts(int count) {
    is_binary_.resize(is_binary_.size() + count + count % 2, count == 2);
    return static_cast<int>(is_binary_.size()) - count - count % 2;
  }

  Condition Merged(const NeededOp& op) {
    std::vector<Condition> sides;
    for (const Edge& edge : op.inputs) {
      if (!edge.is_control()) sides.push_back(ConditionOf(edge));
    }
    if (sides.empty() || std::ranges::any_of(sides, &Condition::empty)) return {};
    if (sides.size() == 2) {
      Condition common;
      Condition differing;
      std::ranges::set_intersection(sides[0], sides[1], std::back_inserter(common));
      std::ranges::set_symmetric_difference(sides[0], sides[1], std::back_inserter(differing));
      const bool complementary = differing.size() == 2 && sides[0].size() == sides[1].size() &&
                                 differing[0] >= 0 && (differing[0] ^ 1) == differing[1] &&
                                 is_binary_[differing[0]];
      if (complementary) return common;
    }
    return {NewFacts(1)};
  }

  const std::vector<NeededOp>& ops_;
  const bool late_feeds_;
  std::vector<Condition> conditions_;
  absl::flat_hash_map<Endpoint, int> feeds_;
  absl::flat_hash_map<std::pair<Endpoint, int>, int> selectors_;  // With their number of ports.
  std::vector<bool> is_binary_;                                   // By fact.
};

}  // namespace

std::vector<Condition> FindConditions(const PrunedGraph& graph, bool late_feeds) {
  return Analysis(graph, late_feeds).Run();
}

}  // namespace kiln
