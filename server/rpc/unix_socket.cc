#include "server/rpc/unix_socket.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace kiln {

namespace fs = std::filesystem;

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
