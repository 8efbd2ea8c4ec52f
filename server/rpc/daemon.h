#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "proto/serving_config.pb.h"
#include "server/engine/engine.h"
#include "server/gate/metrics.h"
#include "server/gate/tls.h"
#include "server/http/routes.h"
#include "server/rpc/registry.h"
#include "server/serving/options.h"

namespace kiln {

// Addresses are those of server/rpc/address.h, and an empty one is off. Port 0 takes any free one.
struct DaemonOptions {
  std::string listen = "127.0.0.1:8470";  // gRPC.
  std::string socket;                     // A path at which to serve gRPC as well.
  std::string http;                       // REST, metrics, probes and the status page.
  std::string metrics;                    // Only metrics and probes.
  std::string health;                     // Only gRPC's health service, and never with TLS.

  std::string tokens;  // A file of them.
  Tls grpc_tls;
  Tls http_tls;
  bool insecure = false;  // Take graphs and jobs from whoever can connect.

  std::string state_dir;  // Where jobs are kept. Empty: there are none.
  RegistryLimits graphs;
  std::vector<std::string> allow_models;  // Folders to load models from, besides the engine's.
  bool compress = false;                  // Responses, for the clients that accept that.
  std::vector<std::string> grpc_arguments;

  serving::ModelServerConfig models;
  ServingOptions serving;
  RouteOptions routes;
  absl::Duration slow = absl::InfiniteDuration();  // Requests that take this long are logged.
};

// An engine behind all of our protocols.
class Daemon {
 public:
  // Loads the models, opens the ports, and returns. An error from `interrupted` ends the wait for
  // models with it. The engine must outlive the daemon.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(
      Engine& engine, const DaemonOptions& options,
      const std::function<absl::Status()>& interrupted = absl::OkStatus);
  // Stops, with no grace.
  ~Daemon();

  // Refuses new work, cancels what is still running after `grace`, and waits for it to end.
  void Stop(absl::Duration grace);

  // With the ports that were chosen.
  std::string address() const;
  std::string http_address() const;
  std::string metrics_address() const;

  const Metrics& metrics() const;

 private:
  struct Parts;

  explicit Daemon(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace kiln
