// Addresses of the form "unix:PATH".
#pragma once

#include <optional>
#include <string>

#include "absl/status/status.h"

namespace kiln {

std::optional<std::string> UnixSocketPath(const std::string& address);

// Fails unless `path` is vacant, or a socket that a dead process left. gRPC would replace a live
// one too, and silently take all of its new connections.
absl::Status CheckSocketIsFree(const std::string& path);

// Leaves a folder that holds anything else, and does nothing for another kind of address.
void RemoveSocketAndFolder(const std::string& address);

}  // namespace kiln
