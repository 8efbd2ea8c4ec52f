#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/gate/gate.h"
#include "server/rpc/streamed_run.h"

namespace kiln {

// The runs of one Pipeline call. The thread that reads the call hands each request to Handle, and a
// few threads of the pipeline's own execute the runs, so reading goes on while they compute.
class RunPipeline {
 public:
  static constexpr size_t kMaxRunning = 4;
  static constexpr size_t kMaxWaiting = 256;
  static constexpr int64_t kMaxWaitingBytes = int64_t{256} << 20;

  // Calls of `send` do not overlap. An error from `interrupted` ends every run.
  RunPipeline(GraphStore& store, Gate& gate, StreamedRun::Send send,
              std::function<absl::Status()> interrupted);
  // Waits for every run to end.
  ~RunPipeline();

  // Waits while the queue is full. A run's own failure goes to its RunEnd; an error here is a
  // breach of the protocol, which cancels every run and should end the call.
  absl::Status Handle(v1::PipelineRequest&& request) ABSL_LOCKS_EXCLUDED(mu_);
  void CancelAll() ABSL_LOCKS_EXCLUDED(mu_);
  bool awaits_content() const { return arriving_ != nullptr; }  // For the thread that calls Handle.

 private:
  using RunPtr = std::shared_ptr<StreamedRun>;

  absl::Status Start(uint64_t id, v1::RunRequest&& request) ABSL_LOCKS_EXCLUDED(mu_);
  void Cancel(uint64_t id) ABSL_LOCKS_EXCLUDED(mu_);
  // Ends the arriving run if `status` is an error, and queues it if it has all its content.
  void Advance(const absl::Status& status);
  void Enqueue(RunPtr run) ABSL_LOCKS_EXCLUDED(mu_);
  RunPtr Dequeue() ABSL_LOCKS_EXCLUDED(mu_);  // Null once there will be no more.
  void Work();
  bool HasWorker() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status Execute(StreamedRun& run);
  void End(const StreamedRun& run, const absl::Status& status) ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status Send(const absl::Cord& response) ABSL_LOCKS_EXCLUDED(send_mu_);

  bool HasRoom() const ABSL_SHARED_LOCKS_REQUIRED(mu_);
  bool HasNews() const ABSL_SHARED_LOCKS_REQUIRED(mu_) { return !waiting_.empty() || closed_; }

  GraphStore& store_;
  Gate& gate_;
  const std::function<absl::Status()> interrupted_;

  // These belong to the reading thread.
  RunPtr arriving_;                     // The run whose content is being read.
  std::shared_ptr<StoredGraph> graph_;  // The latest run's, safe from eviction for the next.
  std::vector<std::thread> workers_;

  absl::Mutex send_mu_;
  const StreamedRun::Send send_;

  absl::Mutex mu_;
  absl::flat_hash_map<uint64_t, RunPtr> unfinished_ ABSL_GUARDED_BY(mu_);
  std::deque<RunPtr> waiting_ ABSL_GUARDED_BY(mu_);
  int64_t waiting_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  bool closed_ ABSL_GUARDED_BY(mu_) = false;
};

}  // namespace kiln
