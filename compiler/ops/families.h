// Each op family is one file that exports one table.
#pragma once

#include "absl/types/span.h"
#include "compiler/ops/op_def.h"

namespace kiln {

using OpTable = absl::Span<const OpDef>;

OpTable BasicOps();

struct OpFamily {
  const char* title;
  OpTable (*table)();
};

inline constexpr OpFamily kOpFamilies[] = {
    {"Sources, identities and assertions", BasicOps},
};

}  // namespace kiln
