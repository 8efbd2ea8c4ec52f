#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "absl/types/span.h"
#include "compiler/graph/device_name.h"
#include "server/engine/run_observer.h"

namespace kiln {

// Records a run in the JSON trace format that Perfetto and Chrome open. Each device is a process
// there, with a lane for each thread that worked for it. Thread-safe.
class Timeline {
 public:
  // Once it holds about `max_slices`, it keeps only host ops and clusters that began before then.
  explicit Timeline(size_t max_slices = 1'000'000) : max_slices_(max_slices) {}

  // Call it on the thread that ran the activity.
  void Add(const Activity& activity) ABSL_LOCKS_EXCLUDED(mu_);

  bool is_cut_short() const ABSL_LOCKS_EXCLUDED(mu_);
  std::string Json(absl::Span<const DeviceName> devices) const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  struct Slice {
    absl::string_view category;
    int device;
    TaskEvent when;
    size_t label;
  };
  struct Label {
    std::string name;
    std::vector<std::string> nodes;
  };

  const size_t max_slices_;
  const absl::Time origin_ = absl::Now();
  mutable absl::Mutex mu_;
  absl::Time full_at_ ABSL_GUARDED_BY(mu_) = absl::InfiniteFuture();
  std::vector<Label> labels_ ABSL_GUARDED_BY(mu_);
  std::vector<Slice> slices_ ABSL_GUARDED_BY(mu_);
};

}  // namespace kiln
