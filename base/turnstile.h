#pragma once

#include <cstdint>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"

namespace kiln {

// Lets a few threads work at once while the others wait, in order. A turn stops counting once it
// has lasted for `patience`: so long or blocked work holds nobody up for longer than that, and
// turns may nest. Thread-safe.
class Turnstile {
 public:
  Turnstile(int width, absl::Duration patience) : width_(width), patience_(patience) {}

  class Turn {
   public:
    explicit Turn(Turnstile& turnstile) : turnstile_(turnstile), ticket_(turnstile.Enter()) {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { turnstile_.Leave(ticket_); }

   private:
    Turnstile& turnstile_;
    const int64_t ticket_;
  };

 private:
  struct Entry {
    int64_t ticket;
    absl::Time expiry;
  };

  int64_t Enter() ABSL_LOCKS_EXCLUDED(mu_);
  void Leave(int64_t ticket) ABSL_LOCKS_EXCLUDED(mu_);
  bool HasRoom() const ABSL_SHARED_LOCKS_REQUIRED(mu_) { return std::ssize(inside_) < width_; }

  const int width_;
  const absl::Duration patience_;
  absl::Mutex mu_;
  int64_t arrived_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t admitted_ ABSL_GUARDED_BY(mu_) = 0;
  std::vector<Entry> inside_ ABSL_GUARDED_BY(mu_);  // The turns that count, oldest first.
};

}  // namespace kiln
