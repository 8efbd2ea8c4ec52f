#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/engine/engine.h"
#include "server/rpc/metrics.h"
#include "server/rpc/registry.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace kiln {

// An address is "HOST:PORT", or a bare port on loopback. Port 0 takes any free one. `listen` may
// also be "unix:PATH".
struct DaemonOptions {
  std::string listen = "127.0.0.1:8470";
  std::string metrics;    // Empty: no HTTP port is opened.
  std::string state_dir;  // Where jobs are kept. Empty: there are none.
  RegistryLimits graphs;
  RegistryLimits sessions;
  std::vector<std::string> allow_models;  // Folders to load models from, besides the engine's.
  bool compress = false;                  // Responses, for the clients that accept that.
};

// An engine behind gRPC: our API, TensorFlow's MasterService, health and reflection, on one port.
class Daemon {
 public:
  // Each call in progress has a thread. Past this many, calls are refused.
  static constexpr int kMaxCalls = 1024;

  // Returns once it is serving. The engine must outlive it.
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(Engine& engine,
                                                       const DaemonOptions& options);
  // Stops, with no grace.
  ~Daemon();

  // Refuses new calls, cancels those still running after `grace`, and waits for them to end.
  void Stop(absl::Duration grace);

  // With the ports that were chosen.
  const std::string& address() const { return address_; }
  const std::string& metrics_address() const { return metrics_address_; }
  const Metrics& metrics() const { return metrics_; }

 private:
  explicit Daemon(const Engine& engine);

  absl::Status ServeMetrics(const std::string& address);
  absl::Status ServeGrpc(const std::string& address, bool compress);

  Metrics metrics_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
  std::string metrics_address_;
};

}  // namespace kiln
