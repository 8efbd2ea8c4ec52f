#include <array>
#include <vector>

#include "absl/strings/str_split.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"
#include "compiler/passes/rules.h"

namespace kiln {
namespace {

using RulesByPrim = std::array<std::vector<ParsedRule>, kNumPrims>;

const std::vector<ParsedRule>& RulesFor(Prim prim) {
  static const RulesByPrim* const kRules = [] {
    auto* rules = new RulesByPrim;
    for (const Rule& rule : AllRules()) {
      const ParsedRule parsed(rule);
      (*rules)[static_cast<int>(*parsed.left().prim)].push_back(parsed);
    }
    return rules;
  }();
  return (*kRules)[static_cast<int>(prim)];
}

Value Simplified(Value x, NodeId original) {
  for (const ParsedRule& rule : RulesFor(x.node().prim)) {
    if (const std::optional<Value> simpler = rule.Apply(x)) return Simplified(*simpler, original);
  }
  return x;
}

}  // namespace

ParsedRule::ParsedRule(const Rule& rule) : rule_(&rule) {
  const std::vector<absl::string_view> sides = absl::StrSplit(rule.text, " -> ");
  left_ = ParsePattern(sides[0]);
  if (rule.build == nullptr) right_ = ParsePattern(sides.at(1));
}

std::optional<Value> ParsedRule::Apply(Value value) const {
  const std::optional<Match> match = Match::Try(left_, value);
  if (!match || (rule_->when != nullptr && !rule_->when(*match))) return std::nullopt;
  return rule_->build != nullptr ? rule_->build(*match) : match->Instantiate(right_);
}

absl::StatusOr<Graph> Simplify(const Graph& graph, const PassContext& /*context*/) {
  return Rewrite(graph, Simplified);
}

}  // namespace kiln
