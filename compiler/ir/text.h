// The IR as text, one node a line:
//
//   x = param f32[2,3]
//   one = constant f32[] {1}
//   ones = broadcast f32[2,3] one
//   y = add x ones                      # A type that can be inferred may be left out.
//   s = reduce y axes=[1] combiner=add
//   return s
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "compiler/ir/graph.h"

namespace kiln {

// Prints the params and the live nodes in an order that depends on structure alone, so that equal
// graphs print alike. Large constants print as "{...}", and parse back as zeros.
std::string Print(const Graph& graph);

// Errors name the line.
absl::StatusOr<Graph> ParseGraph(absl::string_view text);

}  // namespace kiln
