#include "server/rpc/event_loop.h"

#include <grpcpp/completion_queue.h>
#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <thread>

#include "base/status.h"

namespace kiln {
namespace {

constexpr std::chrono::seconds kLongestRest(30);

thread_local bool ran_long = false;

}  // namespace

EventLoop::EventLoop(grpc::CompletionQueue& queue)
    : queue_(queue),
      most_listeners_(std::max(2, static_cast<int>(std::thread::hardware_concurrency()))) {
  const std::scoped_lock lock(mu_);
  KILN_CHECK(AddListener());
}

EventLoop::~EventLoop() {
  queue_.Shutdown();
  std::unique_lock lock(mu_);
  is_stopping_ = true;
  for (Spare* spare : spares_) spare->changed.notify_one();
  thread_ended_.wait(lock, [this] { return threads_ == 0; });
}

bool EventLoop::RunLong(absl::FunctionRef<void()> work) {
  if (const std::scoped_lock lock(mu_); listeners_ > 1 || AddListener()) {
    --listeners_;
  } else {
    return false;
  }
  work();
  ran_long = true;
  return true;
}

bool EventLoop::AddListener() {
  if (spares_.empty()) {
    const auto loop = [](void* self) -> void* {
      static_cast<EventLoop*>(self)->Loop();
      return nullptr;
    };
    pthread_t thread{};
    if (pthread_create(&thread, nullptr, loop, this) != 0) return false;
    pthread_detach(thread);
    ++threads_;
  } else {
    spares_.back()->is_called = true;
    spares_.back()->changed.notify_one();
    spares_.pop_back();
  }
  ++listeners_;
  return true;
}

// Returns whether the thread is to listen again.
bool EventLoop::Rest(std::unique_lock<std::mutex>& lock) {
  if (listeners_ < most_listeners_) {
    ++listeners_;
    return true;
  }
  Spare spare;
  spares_.push_back(&spare);
  spare.changed.wait_for(lock, kLongestRest, [&] { return spare.is_called || is_stopping_; });
  if (!spare.is_called) std::erase(spares_, &spare);
  return spare.is_called;
}

void EventLoop::Loop() {
  void* tag = nullptr;
  for (bool ok = false; queue_.Next(&tag, &ok);) {
    (*std::unique_ptr<Event>(static_cast<Event*>(tag)))(ok);
    if (!std::exchange(ran_long, false)) continue;
    if (std::unique_lock lock(mu_); !Rest(lock)) break;
  }
  const std::scoped_lock lock(mu_);
  --threads_;
  thread_ended_.notify_one();
}

}  // namespace kiln
