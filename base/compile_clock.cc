#include "base/compile_clock.h"

#include "absl/time/clock.h"
#include "base/footprint.h"
#include "base/limits.h"

namespace kiln {
namespace {

thread_local const CompileClock* current = nullptr;
thread_local absl::Duration total;

}  // namespace

CompileClock::CompileClock() : start_(absl::Now()) {
  if (current == nullptr) current = this;
}

CompileClock::~CompileClock() {
  if (current != this) return;
  current = nullptr;
  total += absl::Now() - start_;
}

const CompileClock* CompileClock::Current() { return current; }

absl::Status CompileClock::CheckTimeAndMemory(const CompileClock* clock) {
  const absl::Duration limit = absl::Seconds(LimitOf(Limit::kCompileSeconds));
  if (clock == nullptr) return absl::OkStatus();
  if (absl::Now() - clock->start_ <= limit) return CheckFootprint();
  return OverLimit(Limit::kCompileSeconds, "the time to compile");
}

absl::Duration CompileClock::ThreadTotal() { return total; }

}  // namespace kiln
