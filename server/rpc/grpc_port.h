#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/gate/tls.h"

namespace kiln {

class Gate;
class Router;

struct GrpcOptions {
  std::vector<std::string> addresses;
  Tls tls;
  bool compress = false;               // Responses, for the clients that accept that.
  std::vector<std::string> arguments;  // gRPC's own settings, as KEY=VALUE.
};

// A gRPC server of a router's methods and of health.
class GrpcPort {
 public:
  // The router and the gate must outlive it.
  static absl::StatusOr<std::unique_ptr<GrpcPort>> Open(const Router& router, Gate& gate,
                                                        const GrpcOptions& options);
  ~GrpcPort();

  // Refuses new calls, cancels those still running at `deadline`, and waits for them to end.
  void Close(absl::Time deadline);

  const std::string& address() const { return address_; }  // The first, with its chosen port.

 private:
  struct Parts;

  GrpcPort();

  std::unique_ptr<Parts> parts_;  // Null once it is closed.
  std::string address_;
};

}  // namespace kiln
