// Rewrites that are one line of data each. A test walks the table and interprets both sides of
// every rule, so a new one arrives tested.
#pragma once

#include <optional>

#include "absl/types/span.h"
#include "compiler/passes/pattern.h"

namespace kiln {

struct Rule {
  const char* name;
  // "pattern -> pattern", or the left side alone if `build` makes the replacement.
  const char* text;
  bool (*when)(const Match&) = nullptr;
  Value (*build)(const Match&) = nullptr;
};

absl::Span<const Rule> AllRules();

class ParsedRule {
 public:
  explicit ParsedRule(const Rule& rule);

  const Pattern& left() const { return left_; }
  // The replacement for `value`, if the rule applies to it.
  std::optional<Value> Apply(Value value) const;

 private:
  const Rule* rule_;
  Pattern left_;
  Pattern right_;
};

}  // namespace kiln
