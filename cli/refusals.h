// Which of a graph's nodes cannot run, looking into the functions that they call.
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

// Among `nodes` of `graph`, and what they need of the functions that they refer to, however deeply.
// A function is counted once.
Refusals FindRefusals(const OpGraph& graph, absl::Span<const OpId> nodes);

}  // namespace kiln
