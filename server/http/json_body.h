#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "absl/status/statusor.h"
#include "base/memory.h"

namespace kiln {

// Parses JSON in which NaN, Infinity and -Infinity are numbers too. It spoils `text`, and charges
// `memory` for the result.
absl::StatusOr<nlohmann::json> ParseJsonBody(std::string& text, MemoryCharge& memory);

}  // namespace kiln
