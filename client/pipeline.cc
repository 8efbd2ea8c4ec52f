// A thread of the pipeline's own reads every response into its run's inbox. Were reading left to
// the caller, one that submits many runs before it reads any would fill the daemon's queue, which
// would be waiting in turn for room to send.
#include "client/pipeline.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <thread>
#include <utility>

#include "absl/container/node_hash_map.h"
#include "absl/time/clock.h"
#include "client/connection.h"
#include "client/run_codec.h"

namespace kiln::client {

class Pipeline::Stream {
 public:
  Stream(std::shared_ptr<Connection> connection, std::string graph_id)
      : connection_(std::move(connection)),
        graph_id_(std::move(graph_id)),
        call_(connection_->stub().Pipeline(&context_)),
        reader_([this] { ReadAll(); }) {}

  ~Stream() {
    context_.TryCancel();
    reader_.join();
  }

  // Returns the run's id. Its inbox lasts until Close.
  uint64_t Start(const RunSpec& spec) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::StatusOr<v1::RunRequest> request = EncodeRun(spec, connection_->options().chunk_bytes);
    const uint64_t id = Open(spec.fetches.size(), request.status());
    if (!request.ok()) return id;
    request->set_graph_id(graph_id_);
    if (spec.timeout != absl::InfiniteDuration()) {
      request->set_timeout_ms(std::max<int64_t>(absl::ToInt64Milliseconds(spec.timeout), 1));
    }
    absl::MutexLock lock(&write_mu_);
    if (writable_) WriteRun(id, *std::move(request), spec, *call_);
    return id;
  }

  absl::StatusOr<std::optional<Result>> Read(uint64_t id, absl::Time deadline)
      ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    Inbox& inbox = inboxes_.at(id);
    if (!mu_.AwaitWithDeadline(absl::Condition(&inbox, &Inbox::Readable), deadline)) {
      return absl::DeadlineExceededError("the run's deadline has passed");
    }
    if (!inbox.results.empty()) {
      Result result = std::move(inbox.results.front());
      inbox.results.pop_front();
      return result;
    }
    if (!inbox.end->ok()) return *inbox.end;
    return std::nullopt;
  }

  void Cancel(uint64_t id) ABSL_LOCKS_EXCLUDED(mu_) {
    {
      absl::MutexLock lock(&mu_);
      Inbox& inbox = inboxes_.at(id);
      if (inbox.end) return;
      inbox.end = absl::CancelledError("the run was cancelled");
    }
    v1::PipelineRequest request;
    request.set_run_id(id);
    request.mutable_cancel();
    absl::MutexLock lock(&write_mu_);
    if (writable_) call_->Write(request);
  }

  void Close(uint64_t id) ABSL_LOCKS_EXCLUDED(mu_) {
    Cancel(id);
    absl::MutexLock lock(&mu_);
    inboxes_.erase(id);
  }

 private:
  struct Inbox {
    bool Readable() const { return !results.empty() || end.has_value(); }

    RunDecoder decoder;
    std::deque<Result> results;
    std::optional<absl::Status> end;
  };

  uint64_t Open(size_t fetch_count, absl::Status status) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    Inbox& inbox = inboxes_.emplace(++last_id_, Inbox{RunDecoder(fetch_count)}).first->second;
    status.Update(broken_);
    if (!status.ok()) inbox.end = status;
    return last_id_;
  }

  void ReadAll() ABSL_LOCKS_EXCLUDED(mu_) {
    for (v1::RunResponse response; call_->Read(&response);) Deliver(response);
    absl::Status status = Finish();
    status.Update(absl::InternalError("the daemon closed the stream before the run ended"));
    absl::MutexLock lock(&mu_);
    broken_ = status;
    for (auto& [id, inbox] : inboxes_) {
      if (!inbox.end) inbox.end = status;
    }
  }

  void Deliver(v1::RunResponse& response) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    const auto found = inboxes_.find(response.run_id());
    if (found == inboxes_.end() || found->second.end) return;
    Inbox& inbox = found->second;
    absl::StatusOr<std::optional<Result>> item = inbox.decoder.Consume(response);
    if (!item.ok() || response.has_end()) {
      inbox.end = item.status();
    } else if (item->has_value()) {
      inbox.results.push_back(**std::move(item));
    }
  }

  absl::Status Finish() ABSL_LOCKS_EXCLUDED(write_mu_) {
    absl::MutexLock lock(&write_mu_);
    writable_ = false;
    return connection_->Convert(call_->Finish());
  }

  const std::shared_ptr<Connection> connection_;
  const std::string graph_id_;
  CallContext context_{*connection_};
  const std::unique_ptr<PipelineCall> call_;

  absl::Mutex write_mu_;  // Keeps a run's requests together.
  bool writable_ ABSL_GUARDED_BY(write_mu_) = true;

  absl::Mutex mu_;
  uint64_t last_id_ ABSL_GUARDED_BY(mu_) = 0;
  absl::node_hash_map<uint64_t, Inbox> inboxes_ ABSL_GUARDED_BY(mu_);
  absl::Status broken_ ABSL_GUARDED_BY(mu_);

  std::thread reader_;  // Last, because it uses all of the above.
};

class Pipeline::Run final : public ResultStream::Source {
 public:
  Run(std::shared_ptr<Stream> stream, const RunSpec& spec)
      : stream_(std::move(stream)),
        deadline_(absl::Now() + spec.timeout),
        id_(stream_->Start(spec)) {}
  ~Run() override { stream_->Close(id_); }

  absl::StatusOr<std::optional<Result>> Read() override { return stream_->Read(id_, deadline_); }
  void Cancel() override { stream_->Cancel(id_); }

 private:
  const std::shared_ptr<Stream> stream_;
  const absl::Time deadline_;
  const uint64_t id_;
};

Pipeline::Pipeline(std::shared_ptr<Connection> connection, const Graph& graph)
    : stream_(std::make_shared<Stream>(std::move(connection), graph.id())) {}

ResultStream Pipeline::Submit(const RunSpec& spec) const {
  return ResultStream(std::make_unique<Run>(stream_, spec));
}

}  // namespace kiln::client
