// Addresses to listen on: "HOST:PORT", a bare port on loopback, or "unix:PATH".
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace kiln {

struct HostPort {
  std::string host;  // An IPv6 address is in brackets.
  int port = 0;

  std::string ToString() const { return host + ":" + std::to_string(port); }
};

// Stricter than the libraries, for which no host means every interface, and no port means 443.
absl::StatusOr<HostPort> ParseHostPort(absl::string_view address);

// Whether another machine might reach it. A name other than "localhost" is taken to be public.
bool IsExposed(const std::string& address);

std::optional<std::string> UnixSocketPath(const std::string& address);

// Fails unless `path` is vacant, or a socket that a dead process left. gRPC would replace a live
// one too, and silently take all of its new connections.
absl::Status CheckSocketIsFree(const std::string& path);

// Leaves a folder that holds anything else, and does nothing for another kind of address.
void RemoveSocketAndFolder(const std::string& address);

}  // namespace kiln
