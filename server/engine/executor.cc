// The calling thread takes ready steps from the run's queue until none is left or under way. Only a
// step that becomes ready while that thread is spoken for is offered to a pool. So a chain of steps
// never changes threads, parallel steps use workers that their kernels would have used anyway, and
// the run ends even if no worker ever comes.
//
// An offer may be taken up after the run has ended. It shares ownership of the Execution for that
// reason, finds its queue empty, and touches nothing else.
#include "server/engine/executor.h"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "absl/synchronization/mutex.h"
#include "base/status.h"

namespace kiln {
namespace {

class Execution : public std::enable_shared_from_this<Execution> {
 public:
  Execution(const Schedule& schedule, const RunObserver& observer)
      : schedule_(schedule),
        observer_(observer),
        slots_(schedule.num_slots),
        waits_(schedule.steps.size()) {}

  absl::Status Run(absl::Span<const Tensor> feeds) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    for (int step = 0; step < waits_.size(); ++step) {
      waits_[step] = schedule_.steps[step].num_waits;
      if (waits_[step] == 0) Enqueue(step);
    }
    for (size_t i = 0; i < feeds.size(); ++i) Send(feeds[i], schedule_.feeds[i]);

    while (true) {
      mu_.Await(absl::Condition(this, &Execution::NeedsCaller));
      if (ready_.empty()) break;
      caller_is_free_ = false;
      RunStep(ready_.begin(), /*on_caller=*/true);
    }
    slots_.fill({});  // After a failure, some hold arguments that no step took.
    return status_;
  }

 private:
  using Queue = absl::InlinedVector<int, 4>;

  // What one step has produced so far.
  struct Progress {
    int step;
    size_t results_left;
    const Route* last_route = nullptr;
    Tensor last_result;
  };

  bool NeedsCaller() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    return !ready_.empty() || running_ == 0;
  }

  // Takes up an offer made to `pool`. A step that the caller is about to take is left to it.
  void Help(const WorkerPool* pool) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    if (ready_.empty()) return;
    const auto step = std::find_if(ready_.begin() + (caller_is_free_ ? 1 : 0), ready_.end(),
                                   [&](int ready) { return schedule_.steps[ready].pool == pool; });
    if (step != ready_.end()) RunStep(step, /*on_caller=*/false);
  }

  void Enqueue(int step) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (!status_.ok()) return;
    ready_.push_back(step);
    if (caller_is_free_ && ready_.size() == 1) return;
    WorkerPool* pool = schedule_.steps[step].pool;
    pool->Offer([self = shared_from_this(), pool] { self->Help(pool); });
  }

  void Signal(int step) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (--waits_[step] == 0) Enqueue(step);
  }

  void Send(const Tensor& value, const Route& route) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    for (const Route::Reader& reader : route.readers) {
      slots_[reader.slot] = value;
      Signal(reader.step);
    }
  }

  // Releases the lock for as long as the step runs.
  void RunStep(Queue::iterator position, bool on_caller) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    const ScheduledStep& step = schedule_.steps[*position];
    Progress progress{*position, step.results.size()};
    std::vector<NodeTiming> trace;
    ready_.erase(position);
    ++running_;
    mu_.Unlock();
    const absl::Status status = Perform(step, progress, observer_.trace ? &trace : nullptr);
    mu_.Lock();
    --running_;
    if (on_caller) caller_is_free_ = true;
    if (observer_.trace) std::ranges::move(trace, std::back_inserter(*observer_.trace));

    if (!status.ok()) return Fail(status);
    if (progress.last_route != nullptr) Send(progress.last_result, *progress.last_route);
    for (int follower : step.followers) Signal(follower);
  }

  absl::Status Perform(const ScheduledStep& step, Progress& progress,
                       std::vector<NodeTiming>* trace) ABSL_LOCKS_EXCLUDED(mu_) {
    KILN_RETURN_IF_ERROR(Interruption());
    RunHooks hooks;
    hooks.on_result = [this, &progress](int index, const Tensor& result) {
      Publish(progress, index, result);
    };
    if (observer_.interrupted || schedule_.steps.size() > 1) {
      hooks.interrupted = [this] { return Interruption(); };
    }
    const auto args = absl::MakeSpan(slots_).subspan(step.first_slot, step.num_args);
    absl::Status status = step.step->Run(args, std::move(hooks), trace);
    std::ranges::fill(args, Tensor());
    if (!status.ok() || progress.results_left == 0) return status;
    return absl::InternalError("a step ended without all of its results");
  }

  void Publish(Progress& progress, int index, const Tensor& result)
      ABSL_LOCKS_EXCLUDED(mu_, fetch_mu_) {
    const ScheduledStep& step = schedule_.steps[progress.step];
    const Route& route = step.results[index];
    const bool is_last = --progress.results_left == 0;
    if (!route.readers.empty() && is_last) {
      // The step is about to end, and then this thread can run a reader itself.
      progress.last_route = &route;
      progress.last_result = result;
    } else if (!route.readers.empty()) {
      absl::MutexLock lock(&mu_);
      Send(result, route);
    }
    if (route.fetches.empty() || !observer_.on_fetch) return;
    absl::MutexLock lock(&fetch_mu_);
    for (int fetch : route.fetches) observer_.on_fetch({fetch, result, step.device, progress.step});
  }

  absl::Status Interruption() const {
    // The first error is kept, so nobody sees this one.
    if (failed_.load(std::memory_order_relaxed)) return absl::AbortedError("");
    return observer_.interrupted ? observer_.interrupted() : absl::OkStatus();
  }

  void Fail(const absl::Status& error) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    status_.Update(error);
    failed_ = true;
    ready_.clear();
  }

  const Schedule& schedule_;
  const RunObserver& observer_;
  // A step's slots are filled under `mu_`, and are its own once it is ready.
  absl::FixedArray<Tensor, 4> slots_;
  std::atomic<bool> failed_ = false;
  absl::Mutex fetch_mu_;  // Keeps calls of on_fetch apart.

  absl::Mutex mu_;
  absl::FixedArray<int, 4> waits_ ABSL_GUARDED_BY(mu_);  // By step.
  Queue ready_ ABSL_GUARDED_BY(mu_);
  int running_ ABSL_GUARDED_BY(mu_) = 0;
  bool caller_is_free_ ABSL_GUARDED_BY(mu_) = true;
  absl::Status status_ ABSL_GUARDED_BY(mu_);
};

}  // namespace

absl::Status Execute(const Schedule& schedule, absl::Span<const Tensor> feeds,
                     const RunObserver& observer) {
  return std::make_shared<Execution>(schedule, observer)->Run(feeds);
}

}  // namespace kiln
