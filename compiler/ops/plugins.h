// Shared libraries that define ops: see include/graphkiln/plugin.h.
#pragma once

#include <string>

#include "absl/status/status.h"

namespace kiln {

// Adds all of the library's ops, or else none. It stays loaded, and loading it again does nothing.
// Not thread-safe: call it before any graph is in use. Errors start with the path.
absl::Status LoadPlugin(const std::string& path);

}  // namespace kiln
