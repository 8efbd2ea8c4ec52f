// The C++ client of kilnd. It links neither the compiler nor LLVM.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/graph.h"
#include "client/pipeline.h"
#include "client/run.h"

namespace kiln::client {

// Each string is PEM text.
struct TlsOptions {
  bool enabled = false;
  std::string ca;           // Who signed the daemon's certificate. By default, the system's roots.
  std::string certificate;  // These two are for a daemon that asks its clients for one.
  std::string key;
};

struct ClientOptions {
  // How long a call waits for a daemon that is not up, before it fails with UNAVAILABLE.
  absl::Duration connect_timeout = absl::Seconds(5);
  // How often a run is repeated when its connection breaks. Only a run of a stateless graph is, and
  // only if none of its results has arrived.
  int max_retries = 2;
  // Larger graphs and tensors travel in pieces of this size, which is at most 64 MiB.
  size_t chunk_bytes = size_t{1} << 20;
  // Sends requests with gzip, which pays only on a slow network.
  bool compress = false;
  std::string token;  // A bearer token. Without TLS, it crosses the network as it is.
  TlsOptions tls;
};

class Connection;

// Connects on first use, and again whenever the connection is lost. Thread-safe. Copies share the
// connection, and streams and pipelines may outlive their client.
class Client {
 public:
  explicit Client(const std::string& address, const ClientOptions& options = {});  // "host:port".

  // OK if the daemon answers that it is serving.
  absl::Status CheckHealth(absl::Duration timeout = absl::Seconds(5)) const;

  // Sends `graph`, unless the daemon has it. Run does this itself, so call it only to pay for the
  // upload, or learn of a fault in the graph, ahead of time.
  absl::Status Register(const Graph& graph,
                        absl::Duration timeout = absl::InfiniteDuration()) const;

  // Returns once the request is sent. A daemon that lacks the graph, or has lost it, is sent it.
  ResultStream Run(const Graph& graph, RunSpec spec) const;

  // Registers `graph`, and opens one stream for many runs of it.
  absl::StatusOr<Pipeline> OpenPipeline(const Graph& graph) const;

 private:
  std::shared_ptr<Connection> connection_;
};

}  // namespace kiln::client
