// Runs a node whose op a plugin defines.
#pragma once

#include "absl/status/status.h"
#include "compiler/ops/op_def.h"
#include "include/graphkiln/plugin.h"

namespace kiln {

// Its body is RunPluginOp.
struct PluginOpDef : OpDef {
  KilnOp functions;
};

absl::Status RunPluginOp(HostContext& op);

}  // namespace kiln
