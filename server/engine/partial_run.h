#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/engine/executor.h"
#include "server/engine/program.h"

namespace kiln {

// One run of a program, whose feeds come and whose fetches go a few at a time. Each node runs once,
// and each feed and fetch is used once. Thread-safe.
class PartialRun {
 public:
  // `program` must have been made from `spec`, with `late_feeds`.
  PartialRun(std::shared_ptr<const Program> program, const ProgramSpec& spec);

  // Runs whatever the feeds so far allow. A name that is not open, or a feed of the wrong dtype, is
  // INVALID_ARGUMENT and changes nothing.
  absl::StatusOr<std::vector<Tensor>> Continue(absl::Span<const std::string> feed_names,
                                               absl::Span<const Tensor> feeds,
                                               absl::Span<const std::string> fetch_names,
                                               RunObserver observer) ABSL_LOCKS_EXCLUDED(mu_);

  // Whether every feed and fetch has been used, or a node has failed.
  bool is_done() const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  const std::shared_ptr<const Program> program_;
  mutable absl::Mutex mu_;
  ResumableExecution execution_ ABSL_GUARDED_BY(mu_);
  // By position in the spec. One that has been used is empty.
  std::vector<std::string> open_feeds_ ABSL_GUARDED_BY(mu_);
  std::vector<std::string> open_fetches_ ABSL_GUARDED_BY(mu_);
  std::vector<Tensor> results_ ABSL_GUARDED_BY(mu_);
  bool has_failed_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace kiln
