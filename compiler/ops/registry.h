// Every supported op. Nothing registers itself: families.h lists the tables.
#pragma once

#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "compiler/ops/op_def.h"
#include "compiler/ops/signature.h"

namespace kiln {

struct OpInfo {
  const OpDef* def;
  const char* family;  // A heading of the supported-ops page.
  OpSignature signature;
  const OpInfo* alternative = nullptr;  // The row to try next, for other dtypes.
};

// The built-in ones: by family, in table order.
absl::Span<const OpInfo> AllOps();

// The op's first row; null if it is not supported.
const OpInfo* FindOp(absl::string_view name);

// For plugins. The name must be new, and no other thread may be using the registry.
void AddOp(OpInfo op);

}  // namespace kiln
