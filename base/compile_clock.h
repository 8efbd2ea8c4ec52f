#pragma once

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace kiln {

// Times one compilation against its limit. The compiler's stages consult the clock of their thread,
// and so need not pass it on. One that starts inside another does nothing.
class CompileClock {
 public:
  CompileClock();
  CompileClock(const CompileClock&) = delete;
  CompileClock& operator=(const CompileClock&) = delete;
  ~CompileClock();

  static const CompileClock* Current();  // This thread's, or null.
  // RESOURCE_EXHAUSTED once `clock` has passed the limit, or memory is short. Any thread may ask.
  static absl::Status CheckTimeAndMemory(const CompileClock* clock = Current());
  // The time on all clocks that have ended on this thread.
  static absl::Duration ThreadTotal();

 private:
  const absl::Time start_;
};

}  // namespace kiln
