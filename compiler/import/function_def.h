#pragma once

#include "absl/status/status.h"
#include "compiler/graph/op_graph.h"
#include "proto/graph.pb.h"
#include "proto/tensor_codec.h"

namespace kiln {

// Adds to the library of `graph`. A function that is there already is kept, as clients send all of
// theirs with every extension. A body is checked only when a run needs it.
absl::Status ImportLibrary(proto::FunctionDefLibrary&& library, TensorDecoder& tensors,
                           OpGraph& graph);

}  // namespace kiln
