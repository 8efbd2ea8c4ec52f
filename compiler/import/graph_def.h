// GraphDef to OpGraph.
//
// Import checks structure only: names, edges and cycles. Whether an op is supported and its
// attributes are right is asked later, of the nodes that a run needs.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "compiler/graph/op_graph.h"

namespace kiln {

namespace proto {
class GraphDef;
}

// Returns `base` with the nodes of `graph_def` added; they may take inputs from it. Nodes that are
// already in dependency order keep that order. Weights are moved out of `graph_def`, not copied.
absl::StatusOr<OpGraph> ImportGraphDef(proto::GraphDef&& graph_def, OpGraph base = {});

// From a binary or text GraphDef, as proto/graph_codec.h reads them.
absl::StatusOr<OpGraph> ImportGraphBytes(absl::string_view bytes);
absl::StatusOr<OpGraph> ImportGraphFile(const std::string& path);

}  // namespace kiln
