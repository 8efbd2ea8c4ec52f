#pragma once

#include <cstdio>

#include "absl/strings/str_format.h"

namespace kiln {

// Tells the user something on stderr, which leaves stdout to the results.
template <typename... Args>
void Notice(const absl::FormatSpec<Args...>& format, const Args&... args) {
  absl::FPrintF(stderr, "kiln: %s\n", absl::StrFormat(format, args...));
}

}  // namespace kiln
