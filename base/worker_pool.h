#pragma once

#include <sched.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"

namespace kiln {

// The cores that this process may run on, by number.
std::vector<int> AvailableCores();

// While it lives, this thread stays on the given cores, if there are any.
class ScopedAffinity {
 public:
  explicit ScopedAffinity(const std::vector<int>& cores);
  ScopedAffinity(const ScopedAffinity&) = delete;
  ScopedAffinity& operator=(const ScopedAffinity&) = delete;
  ~ScopedAffinity();

 private:
  cpu_set_t saved_;
  bool moved_ = false;
};

// Threads that help their callers. Workers spin briefly after each job, so that the next kernel
// finds them awake, and then sleep. They flush denormals. Thread-safe.
class WorkerPool {
 public:
  // `threads` counts the caller, so one fewer are started. With `cores`, they stay on those.
  explicit WorkerPool(int threads, const std::vector<int>& cores = {});
  // Tasks that have not started are dropped.
  ~WorkerPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls `body` for each of [0, count), here and on whichever workers are idle, and returns when
  // all calls have. Each thread starts on its own contiguous share, the same from call to call, so
  // a core tends to read what it wrote.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> body);

  // Has a worker run `task` once it is free. There may be no worker, or all may be busy for long,
  // so a caller that waits for the work must be ready to do it first itself.
  void Offer(std::function<void()> task) ABSL_LOCKS_EXCLUDED(mu_);

  // Between these calls, this thread counts as using one of the pool's cores even outside
  // ParallelFor, so no worker is woken to compete with it, and its offers are dropped. A thread has
  // one seat at a time.
  void TakeSeat();
  void LeaveSeat();

 private:
  struct Job;
  struct Worker;

  void Work(Worker& worker);
  void AwaitWork(Worker& worker);
  void RunOneTask(Worker& worker) ABSL_LOCKS_EXCLUDED(mu_);

  std::vector<std::unique_ptr<Worker>> workers_;
  std::atomic<int> callers_ = 0;  // Threads that are seated or inside ParallelFor.
  std::atomic<int> queued_ = 0;
  std::atomic<bool> stopping_ = false;
  absl::Mutex mu_;
  std::deque<std::function<void()>> tasks_ ABSL_GUARDED_BY(mu_);
};

}  // namespace kiln
