#pragma once

#include <functional>
#include <thread>
#include <utility>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace kiln {

// Calls `tick` on a thread of its own, with a pause of `period` before each call, while it lives.
class Ticker {
 public:
  Ticker(absl::Duration period, std::function<void()> tick)
      : thread_([this, period, tick = std::move(tick)] {
          while (!stop_.WaitForNotificationWithTimeout(period)) tick();
        }) {}
  ~Ticker() { stop_.Notify(); }

 private:
  absl::Notification stop_;
  std::jthread thread_;
};

}  // namespace kiln
