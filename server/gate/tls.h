#pragma once

#include <string>

#include "absl/status/status.h"

namespace kiln {

// The identity of a port, as PEM text. Without a key, the port is plain.
struct Tls {
  std::string certificate;  // Followed by those of its issuers.
  std::string key;
  std::string client_ca;  // If there is one, clients need a certificate that it signed.

  bool is_on() const { return !key.empty(); }
  bool verifies_clients() const { return !client_ca.empty(); }
};

// Says what is wrong, where gRPC and the HTTP library would only fail to start.
absl::Status Validate(const Tls& tls);

}  // namespace kiln
