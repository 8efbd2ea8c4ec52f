#include "server/http/socket_watch.h"

#include <poll.h>
#include <sys/socket.h>

#include "absl/time/clock.h"

namespace kiln {

SocketWatch::Socket& SocketWatch::Add(int descriptor) {
  absl::MutexLock lock(&mu_);
  return sockets_[descriptor];
}

void SocketWatch::Remove(int descriptor) {
  absl::MutexLock lock(&mu_);
  sockets_.erase(descriptor);
}

void SocketWatch::Look() {
  const int64_t now = absl::GetCurrentTimeNanos();
  absl::MutexLock lock(&mu_);
  for (auto& [descriptor, socket] : sockets_) {
    if (socket.cut_off_nanos_ < now) shutdown(descriptor, SHUT_RDWR);
    pollfd state{.fd = descriptor, .events = POLLRDHUP};
    if (poll(&state, 1, 0) > 0) socket.has_hung_up_ = true;
  }
}

}  // namespace kiln
