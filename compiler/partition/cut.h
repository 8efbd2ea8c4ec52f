// Where a program enters and leaves its graph.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/graph/function.h"
#include "compiler/graph/op_graph.h"

namespace kiln {

struct Cut {
  std::vector<Endpoint> feeds;
  std::vector<DType> feed_dtypes;  // kInvalid for the output of an op that is not supported.
  std::vector<Endpoint> fetches;
  std::vector<OpId> targets;
};

// Fails with NOT_FOUND on an unknown node. Fails with INVALID_ARGUMENT if nothing is asked for, or
// a feed repeats, is also fetched, or names a port that its node lacks.
absl::StatusOr<Cut> FindCut(const OpGraph& graph, absl::Span<const std::string> feeds,
                            absl::Span<const std::string> fetches,
                            absl::Span<const std::string> targets);

// From a function's arguments to its results and effects.
absl::StatusOr<Cut> CutOf(const Function& function);

// The error for a use of output `port` of a node that has only `count`.
absl::Status NoSuchOutput(const OpNode& node, int port, size_t count);

}  // namespace kiln
