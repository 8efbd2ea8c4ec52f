#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"

namespace grpc {
class CompletionQueue;
}

namespace kiln {

// The threads that take events from gRPC's queue. An event that has long work to do keeps its
// thread, and another takes over: so a call is never handed on, and one that only waits for the
// network, or is refused, costs no thread at all. Thread-safe.
class EventLoop {
 public:
  using Event = std::function<void(bool ok)>;

  // What an operation on the queue is given. The loop calls the event once, and deletes it.
  static Event* Tag(Event event) { return new Event(std::move(event)); }

  explicit EventLoop(grpc::CompletionQueue& queue);
  // Shuts the queue down, and waits for its last events. They may start no operation.
  ~EventLoop();

  // For an event to call. False, with nothing done, if the system has no thread to take over.
  bool RunLong(absl::FunctionRef<void()> work);

 private:
  struct Spare {
    std::condition_variable changed;
    bool is_called = false;
  };

  void Loop();
  // These need the lock.
  bool AddListener();
  bool Rest(std::unique_lock<std::mutex>& lock);

  grpc::CompletionQueue& queue_;
  const int most_listeners_;
  std::mutex mu_;  // Unlike Abseil's, it may be destroyed as soon as it has been unlocked.
  std::condition_variable thread_ended_;
  int threads_ = 0;
  int listeners_ = 0;           // The threads that neither rest nor run long.
  std::vector<Spare*> spares_;  // The most recently busy last.
  bool is_stopping_ = false;
};

}  // namespace kiln
