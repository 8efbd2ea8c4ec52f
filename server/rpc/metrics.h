#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "server/engine/engine.h"

namespace kiln {

// The daemon's Prometheus metrics: its requests, and the engine's statistics as they stand at each
// scrape. Thread-safe, but for Listen. The engine must outlive it.
class Metrics {
 public:
  explicit Metrics(const Engine& engine);
  ~Metrics();

  // Serves /metrics over HTTP on "host:port", and returns the port, which is a free one for 0.
  absl::StatusOr<int> Listen(const std::string& address);

  void RecordRequest(absl::string_view method, absl::StatusCode code, absl::Duration latency);

  // What a scrape would get.
  std::string Text() const;

 private:
  struct State;
  const std::unique_ptr<State> state_;
};

}  // namespace kiln
