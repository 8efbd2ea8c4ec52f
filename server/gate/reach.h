#pragma once

#include <string>

#include "absl/status/status.h"
#include "server/engine/engine.h"

namespace kiln {

// Fails if a submitted graph could get at `path`, which errors call `what`.
absl::Status CheckOutOfReach(const Engine& engine, absl::string_view what, const std::string& path);

}  // namespace kiln
