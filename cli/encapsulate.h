#pragma once

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "compiler/graph/device_name.h"
#include "compiler/partition/cut.h"
#include "compiler/partition/partition.h"
#include "proto/graph.pb.h"

namespace kiln {

// Rewrites `original` so that each compiled cluster is a function, called on its device. `graph` is
// its import, without calls inlined, and the feeds of `cut` are placeholders.
//
// Nodes keep their attributes. The feeds, fetches, targets and host ops keep their names, and what
// they do not need is dropped.
absl::StatusOr<proto::GraphDef> Encapsulate(proto::GraphDef original, const OpGraph& graph,
                                            const Cut& cut, const Partition& partition,
                                            absl::Span<const DeviceName> devices);

}  // namespace kiln
