// Everything outside itself that generated code may call.
#pragma once

#include "absl/types/span.h"

namespace kiln {

struct RuntimeSymbol {
  const char* name;
  const void* address;
};

absl::Span<const RuntimeSymbol> RuntimeSymbols();

}  // namespace kiln
