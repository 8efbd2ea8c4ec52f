#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "server/engine/engine.h"
#include "server/gate/request.h"

namespace kiln {

// The daemon's Prometheus metrics: its requests, and the engine's statistics as they stand at each
// scrape. No label takes a client's text. Thread-safe. The engine must outlive it.
class Metrics {
 public:
  // Models after so many share one label.
  static constexpr size_t kMaxModels = 1000;

  explicit Metrics(const Engine& engine);
  ~Metrics();

  void RecordRequest(const Request& request, absl::StatusCode code, absl::Duration latency);
  // One run of a served model, which answered that many requests.
  void RecordRun(const std::string& model, int device, int64_t requests);
  void RecordLoad(const std::string& model, absl::StatusCode code);

  std::atomic<int64_t>& queue_length() { return queue_length_; }

  // What a scrape gets.
  std::string Text() const;

 private:
  struct State;

  const Engine& engine_;
  const std::unique_ptr<State> state_;
  std::atomic<int64_t> queue_length_ = 0;
};

}  // namespace kiln
