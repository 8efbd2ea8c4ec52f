#include "server/rpc/address.h"

#include <arpa/inet.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace kiln {

namespace fs = std::filesystem;

absl::StatusOr<HostPort> ParseHostPort(absl::string_view address) {
  const size_t colon = address.rfind(':');
  const bool has_host = colon != absl::string_view::npos;
  HostPort parsed{has_host ? std::string(address.substr(0, colon)) : "127.0.0.1"};
  if (parsed.host.empty() ||
      !absl::SimpleAtoi(address.substr(has_host ? colon + 1 : 0), &parsed.port) ||
      !std::in_range<uint16_t>(parsed.port)) {
    return Invalid("expected HOST:PORT or PORT, as in 127.0.0.1:8470, got \"%s\"", address);
  }
  return parsed;
}

bool IsExposed(const std::string& address) {
  if (address.empty() || UnixSocketPath(address)) return false;
  const std::string host = ParseHostPort(address).value_or(HostPort()).host;
  if (in_addr ip{}; inet_pton(AF_INET, host.c_str(), &ip) == 1) {
    return ntohl(ip.s_addr) >> IN_CLASSA_NSHIFT != IN_LOOPBACKNET;
  }
  return host != "localhost" && host != "[::1]";
}

std::optional<std::string> UnixSocketPath(const std::string& address) {
  absl::string_view path = address;
  if (!absl::ConsumePrefix(&path, "unix:")) return std::nullopt;
  return std::string(path);
}

absl::Status CheckSocketIsFree(const std::string& path) {
  sockaddr_un name{.sun_family = AF_UNIX};
  // A gRPC client reads the address as a URI.
  if (path.empty() || path.size() >= sizeof(name.sun_path) ||
      path.find_first_of("%?#") != std::string::npos) {
    return Invalid("expected a socket's path to have 1 to %d bytes, and none of %%?#, got \"%s\"",
                   sizeof(name.sun_path) - 1, path);
  }
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return absl::OkStatus();
  const std::string failure = absl::StrCat("cannot listen on unix:", path);
  if (!fs::is_socket(path, ignored)) {
    return absl::UnavailableError(failure + ": another kind of file is there");
  }
  path.copy(name.sun_path, path.size());
  const int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  const bool is_dead =
      connect(probe, reinterpret_cast<const sockaddr*>(&name), sizeof(name)) != 0 &&
      errno == ECONNREFUSED;
  close(probe);
  return is_dead ? absl::OkStatus() : absl::UnavailableError(failure + ": the socket is taken");
}

void RemoveSocketAndFolder(const std::string& address) {
  const std::optional<std::string> path = UnixSocketPath(address);
  if (!path) return;
  unlink(path->c_str());
  rmdir(fs::path(*path).parent_path().c_str());
}

}  // namespace kiln
