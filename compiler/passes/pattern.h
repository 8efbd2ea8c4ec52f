// The little language of rewrite rules.
//
// A pattern is a primitive applied to patterns, a number, or a one-letter variable. A number
// matches a constant whose elements all equal it. The variables `c` and `d` match any constant
// whose elements are all alike, and the others match anything; a repeated variable matches the
// same node. A commutative primitive matches its operands in either order.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"
#include "compiler/ir/builder.h"

namespace kiln {

struct Pattern {
  std::optional<Prim> prim;
  std::vector<Pattern> operands;
  char variable = 0;
  double number = 0;  // If there is neither a primitive nor a variable.

  bool is_constant_variable() const { return variable == 'c' || variable == 'd'; }
};

// Aborts on malformed text.
Pattern ParsePattern(absl::string_view text);

class Match {
 public:
  static std::optional<Match> Try(const Pattern& pattern, Value root);

  Value root() const { return root_; }
  Value operator[](char variable) const { return bound_.at(variable - 'a'); }
  // The scalar behind `c` or `d`.
  const Tensor& Constant(char variable) const;

  // Builds an elementwise pattern over the matched values. Numbers have the root's type.
  Value Instantiate(const Pattern& pattern) const;

 private:
  bool Bind(const Pattern& pattern, Value value);
  bool BindOperands(const Pattern& pattern, Value value, bool swapped);

  Value root_;
  std::array<Value, 26> bound_;
};

}  // namespace kiln
