#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/clock.h"
#include "base/memory.h"
#include "server/gate/tls.h"

namespace kiln {

using Query = std::map<std::string, std::string>;
using HttpHeaders = std::map<std::string, std::string>;  // Names are in lower case.

struct HttpRequest {
  std::string verb;
  std::string path;  // As it was sent: see PercentDecoded.
  Query query;
  HttpHeaders headers;
  bool lacks_certificate = false;  // The port asks for one, and it has none that is valid.
  absl::Time arrival = absl::Now();
  std::function<absl::Status()> interrupted;  // An error once the port has closed, or the client.

  absl::Status refusal;  // Why its body was not kept, if it was not.
  std::string body;
  MemoryCharge memory;  // Lasts until the reply has been sent.

  std::string Header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }
};

struct HttpReply {
  int status = 200;
  HttpHeaders headers;
  std::string body;
};

// Thread-safe.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  // Sees a request before its body is read. An error becomes its `refusal`.
  virtual absl::Status Screen(const HttpRequest& request) = 0;
  // Gets every request, refused or not.
  virtual HttpReply Answer(HttpRequest& request) = 0;
};

// An HTTP/1.1 server, with a thread for each connection.
class HttpPort {
 public:
  // Port 0 takes any free one. `handler` must outlive it.
  static absl::StatusOr<std::unique_ptr<HttpPort>> Open(const std::string& host, int port,
                                                        const Tls& tls, HttpHandler& handler);
  virtual ~HttpPort() = default;

  virtual int number() const = 0;
  // Goes on until no request is in progress, or else until `deadline`.
  virtual void Close(absl::Time deadline) = 0;
};

std::string PercentDecoded(std::string text);

}  // namespace kiln
