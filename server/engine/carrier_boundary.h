#pragma once

#include <memory>

#include "compiler/ops/lower.h"
#include "devices/device.h"

namespace kiln {

// `plan` was lowered from `subgraph`, so it takes and gives complex and quantized tensors as the IR
// carries them. The result takes and gives them as they are; with none, it is `plan` itself.
std::unique_ptr<Executable> WithCarrierBoundary(std::unique_ptr<Executable> plan,
                                                const OpGraph& graph, const Subgraph& subgraph,
                                                absl::Span<const Argument> args);

}  // namespace kiln
