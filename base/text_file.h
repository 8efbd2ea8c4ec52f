#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace kiln {

// A small file of ASCII or UTF-8, such as a key, without its byte order mark. Errors name the path.
absl::StatusOr<std::string> ReadTextFile(const std::string& path);

}  // namespace kiln
