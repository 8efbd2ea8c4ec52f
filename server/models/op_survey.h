// What can be told of some nodes from their ops alone, looking into the functions that they call.
#pragma once

#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/graph/function.h"

namespace kiln {

// The nodes of one op that are refused with one code.
struct Refusal {
  absl::Status first;
  int count = 0;
};
// By op and code.
using Refusals = std::map<std::pair<std::string, absl::StatusCode>, Refusal>;

struct OpSurvey {
  Refusals refusals;
  bool has_effects = false;       // A run may write state or files, or draw random numbers.
  bool squeezes_blindly = false;  // A Squeeze names no axes, so it would drop that of a lone row.
};

// Of `nodes` of `graph`, and what they need of the functions that they refer to, however deeply.
// A function is counted once.
OpSurvey SurveyOps(const OpGraph& graph, absl::Span<const OpId> nodes);

}  // namespace kiln
