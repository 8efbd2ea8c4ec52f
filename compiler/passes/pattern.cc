#include "compiler/passes/pattern.h"

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace kiln {
namespace {

Pattern Consume(absl::string_view& text) {
  const absl::string_view word = text.substr(0, text.find_first_of("(,)"));
  text.remove_prefix(word.size());
  Pattern pattern;
  if (absl::ConsumePrefix(&text, "(")) {
    pattern.prim = ParsePrim(word);
    do {
      pattern.operands.push_back(Consume(text));
    } while (absl::ConsumePrefix(&text, ", "));
    KILN_CHECK(pattern.prim && absl::ConsumePrefix(&text, ")"));
  } else if (word.size() == 1 && absl::ascii_islower(word[0])) {
    pattern.variable = word[0];
  } else {
    KILN_CHECK(absl::SimpleAtod(word, &pattern.number));
  }
  return pattern;
}

// Pointers are never matched by value.
const Tensor* Splat(Value value) {
  if (IsBoxed(value.dtype())) return nullptr;
  return SplatValue(value.builder().graph(), value.id());
}

}  // namespace

Pattern ParsePattern(absl::string_view text) {
  Pattern pattern = Consume(text);
  KILN_CHECK(text.empty());
  return pattern;
}

std::optional<Match> Match::Try(const Pattern& pattern, Value root) {
  if (pattern.prim != root.node().prim) return std::nullopt;
  Match match;
  match.root_ = root;
  return match.Bind(pattern, root) ? std::optional(match) : std::nullopt;
}

const Tensor& Match::Constant(char variable) const { return *Splat((*this)[variable]); }

bool Match::Bind(const Pattern& pattern, Value value) {
  if (pattern.prim) {
    const Node& node = value.node();
    if (node.prim != pattern.prim || node.inputs.size() != pattern.operands.size()) return false;
    return BindOperands(pattern, value, /*swapped=*/false) ||
           (InfoOf(node.prim).commutative && BindOperands(pattern, value, /*swapped=*/true));
  }
  if (pattern.variable == 0) {
    const Tensor* splat = Splat(value);
    return splat != nullptr && splat->DoubleAt(0) == pattern.number;
  }
  Value& bound = bound_.at(pattern.variable - 'a');
  if (bound.is_set()) return bound.id() == value.id();
  bound = value;
  return !pattern.is_constant_variable() || Splat(value) != nullptr;
}

bool Match::BindOperands(const Pattern& pattern, Value value, bool swapped) {
  const auto before = bound_;
  for (int i = 0; i < pattern.operands.size(); ++i) {
    if (Bind(pattern.operands[i], value.input(swapped ? 1 - i : i))) continue;
    bound_ = before;
    return false;
  }
  return true;
}

Value Match::Instantiate(const Pattern& pattern) const {
  if (pattern.variable != 0) return (*this)[pattern.variable];
  if (!pattern.prim) return root_.builder().Full(root_.type(), pattern.number);
  std::vector<Value> operands;
  for (const Pattern& operand : pattern.operands) operands.push_back(Instantiate(operand));
  return root_.builder().Emit(*pattern.prim, operands);
}

}  // namespace kiln
