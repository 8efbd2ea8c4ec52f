// A run's timings and placement, in the forms that TensorFlow's tools read.
#pragma once

#include "absl/types/span.h"
#include "proto/master.pb.h"
#include "server/engine/program.h"

namespace kiln {

void AddStepStats(const Program& program, absl::Span<const DeviceName> devices,
                  absl::Span<const NodeTiming> trace, proto::RunMetadata& metadata);

// One graph for each device in use. Nodes have their name, op, inputs and device, but no
// attributes.
void AddPartitionGraphs(const Program& program, absl::Span<const DeviceName> devices,
                        proto::RunMetadata& metadata);

}  // namespace kiln
