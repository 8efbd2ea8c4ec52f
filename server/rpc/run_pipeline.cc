#include "server/rpc/run_pipeline.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/status.h"

namespace kiln {
namespace {

constexpr Method kPipelinedRun{"PipelinedRun", Role::kSubmit, kComputes};

}  // namespace

RunPipeline::RunPipeline(GraphStore& store, Gate& gate, StreamedRun::Send send,
                         std::function<absl::Status()> interrupted)
    : store_(store), gate_(gate), interrupted_(std::move(interrupted)), send_(std::move(send)) {}

RunPipeline::~RunPipeline() {
  if (arriving_ != nullptr) Enqueue(std::move(arriving_));  // Fails, naming the feed it lacks.
  {
    absl::MutexLock lock(&mu_);
    closed_ = true;
  }
  for (std::thread& worker : workers_) worker.join();
}

absl::Status RunPipeline::Handle(v1::PipelineRequest&& request) {
  const uint64_t id = request.run_id();
  const bool is_arriving = arriving_ != nullptr && arriving_->id() == id;
  absl::Status status;
  switch (request.action_case()) {
    case v1::PipelineRequest::kStart:
      status = Start(id, std::move(*request.mutable_start()));
      break;
    case v1::PipelineRequest::kContent:
      // Any other run has failed already, while its content was on the way.
      if (is_arriving) Advance(arriving_->AddContent(request.content()));
      break;
    case v1::PipelineRequest::kCancel:
      is_arriving ? Advance(absl::CancelledError("the run was cancelled")) : Cancel(id);
      break;
    case v1::PipelineRequest::ACTION_NOT_SET:
      status = Invalid("run %d: expected start, content or cancel", id);
  }
  if (!status.ok()) CancelAll();
  return status;
}

absl::Status RunPipeline::Start(uint64_t id, v1::RunRequest&& request) {
  if (arriving_ != nullptr) Enqueue(std::move(arriving_));  // Fails, naming the feed it lacks.
  auto run = std::make_shared<StreamedRun>(
      store_, id, [this](const absl::Cord& response) { return Send(response); });
  {
    absl::MutexLock lock(&mu_);
    if (!unfinished_.emplace(id, run).second) {
      return Invalid("run %d was started again before it ended", id);
    }
  }
  const absl::Status accepted = run->Accept(std::move(request), graph_);
  if (run->graph() != nullptr) graph_ = run->graph();
  arriving_ = std::move(run);
  Advance(accepted);
  return absl::OkStatus();
}

void RunPipeline::Cancel(uint64_t id) {
  absl::MutexLock lock(&mu_);
  if (const auto found = unfinished_.find(id); found != unfinished_.end()) found->second->Cancel();
}

void RunPipeline::CancelAll() {
  absl::MutexLock lock(&mu_);
  for (const auto& [id, run] : unfinished_) run->Cancel();
}

void RunPipeline::Advance(const absl::Status& status) {
  if (!status.ok()) {
    End(*std::exchange(arriving_, nullptr), status);
  } else if (!arriving_->needs_content()) {
    Enqueue(std::move(arriving_));
  }
}

bool RunPipeline::HasRoom() const {
  return waiting_.size() < kMaxWaiting && waiting_bytes_ < kMaxWaitingBytes;
}

void RunPipeline::Enqueue(RunPtr run) {
  {
    absl::MutexLock lock(&mu_, absl::Condition(this, &RunPipeline::HasRoom));
    if (HasWorker()) {
      waiting_bytes_ += run->feed_bytes();
      return waiting_.push_back(std::move(run));
    }
  }
  End(*run, absl::ResourceExhaustedError("the system allows no more threads"));
}

// Starts another if there is work for it, and the system allows.
bool RunPipeline::HasWorker() try {
  if (workers_.size() < std::min(unfinished_.size(), kMaxRunning)) {
    workers_.emplace_back(&RunPipeline::Work, this);
  }
  return true;
} catch (const std::system_error&) {
  return !workers_.empty();
}

RunPipeline::RunPtr RunPipeline::Dequeue() {
  absl::MutexLock lock(&mu_, absl::Condition(this, &RunPipeline::HasNews));
  if (waiting_.empty()) return nullptr;
  RunPtr run = std::move(waiting_.front());
  waiting_.pop_front();
  waiting_bytes_ -= run->feed_bytes();
  return run;
}

void RunPipeline::Work() {
  while (const RunPtr run = Dequeue()) End(*run, Execute(*run));
}

absl::Status RunPipeline::Execute(StreamedRun& run) {
  KILN_ASSIGN_OR_RETURN(const Gate::Place place,
                        gate_.Enqueue({.method = kPipelinedRun, .arrival = run.arrival()}));
  return run.Execute(interrupted_);
}

void RunPipeline::End(const StreamedRun& run, const absl::Status& status) {
  Request request{.method = kPipelinedRun, .arrival = run.arrival()};
  run.Report(request);
  gate_.Record(request, status);
  {
    // First, because the client may use the id again as soon as it sees the end.
    absl::MutexLock lock(&mu_);
    unfinished_.erase(run.id());
  }
  Send(run.End(status)).IgnoreError();  // The reading thread will find that the call is over.
}

absl::Status RunPipeline::Send(const absl::Cord& response) {
  absl::MutexLock lock(&send_mu_);
  return send_(response);
}

}  // namespace kiln
