#include "compiler/partition/placement_rule.h"

#include "absl/strings/escaping.h"
#include "base/status.h"

namespace kiln {

absl::StatusOr<PlacementRule> ParsePlacementRule(absl::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == absl::string_view::npos || equals == 0 || equals + 1 == text.size()) {
    return Invalid("expected a placement such as encoder/*=Device0, got \"%s\"",
                   absl::CEscape(text));
  }
  return PlacementRule{std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

}  // namespace kiln
