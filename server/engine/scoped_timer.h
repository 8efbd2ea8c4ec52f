#pragma once

#include <chrono>

#include "server/engine/engine.h"

namespace kiln {

// Adds the nanoseconds for which it lives to a counter.
class ScopedTimer {
 public:
  explicit ScopedTimer(EngineCounters::Counter& nanos) : nanos_(nanos) {}
  ~ScopedTimer() { nanos_ += std::chrono::nanoseconds(Clock::now() - start_).count(); }
  ScopedTimer(const ScopedTimer&) = delete;
  ScopedTimer& operator=(const ScopedTimer&) = delete;

 private:
  using Clock = std::chrono::steady_clock;

  EngineCounters::Counter& nanos_;
  const Clock::time_point start_ = Clock::now();
};

}  // namespace kiln
