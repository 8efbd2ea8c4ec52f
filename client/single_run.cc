#include "client/single_run.h"

#include <optional>
#include <stop_token>
#include <utility>

#include "absl/time/clock.h"
#include "base/status.h"
#include "client/connection.h"
#include "client/run_codec.h"

namespace kiln::client {
namespace {

// Under memory pressure, a graph can be evicted again between its upload and its run.
constexpr int kMaxRegistrations = 3;

// One call: Run if the request fits a message, and otherwise a Pipeline of one run.
class Attempt {
 public:
  Attempt(Connection& connection, const Patience& patience, v1::RunRequest request,
          const RunSpec& spec)
      : connection_(connection), context_(connection, patience), decoder_(spec.fetches.size()) {
    if (!ContentFollows(request)) {
      run_ = connection.stub().Run(&context_, request);
      return;
    }
    pipeline_ = connection.stub().Pipeline(&context_);
    WriteRun(0, std::move(request), spec, *pipeline_);
    pipeline_->WritesDone();
  }

  ~Attempt() {
    if (finished_) return;
    context_.TryCancel();
    Finish().IgnoreError();
  }

  // As ResultStream::Source::Read.
  absl::StatusOr<std::optional<Result>> Read() {
    for (v1::RunResponse response; Receive(response);) {
      if (response.has_graph()) connection_.Remember(response.graph());
      if (response.has_end()) {
        graph_was_unknown_ = response.end().unknown_graph();
        Finish().IgnoreError();  // RunEnd has said how the run ended.
        return decoder_.Consume(response);
      }
      KILN_ASSIGN_OR_RETURN(std::optional<Result> result, decoder_.Consume(response));
      if (result) return result;
    }
    KILN_RETURN_IF_ERROR(Finish());
    return absl::InternalError("the daemon closed the stream before the run ended");
  }

  bool graph_was_unknown() const { return graph_was_unknown_; }

 private:
  bool Receive(v1::RunResponse& response) {
    return run_ ? run_->Read(&response) : pipeline_->Read(&response);
  }

  absl::Status Finish() {
    finished_ = true;
    // gRPC withholds the status while there are responses to read.
    for (v1::RunResponse unread; Receive(unread);) {
    }
    return connection_.Convert(run_ ? run_->Finish() : pipeline_->Finish());
  }

  Connection& connection_;
  CallContext context_;
  std::unique_ptr<grpc::ClientReader<v1::RunResponse>> run_;
  std::unique_ptr<PipelineCall> pipeline_;
  RunDecoder decoder_;
  bool finished_ = false;
  bool graph_was_unknown_ = false;
};

class SingleRun final : public ResultStream::Source {
 public:
  SingleRun(std::shared_ptr<Connection> connection, Graph graph, RunSpec spec)
      : connection_(std::move(connection)),
        graph_(std::move(graph)),
        spec_(std::move(spec)),
        patience_{absl::Now() + spec_.timeout, stop_.get_token()} {
    started_ = Start(/*send_graph=*/!connection_->Recall(graph_));
  }

  absl::StatusOr<std::optional<Result>> Read() override {
    while (started_.ok()) {
      absl::StatusOr<std::optional<Result>> item = attempt_->Read();
      if (item.ok()) {
        delivered_ = true;
        return item;
      }
      if (attempt_->graph_was_unknown() && ++registrations_ <= kMaxRegistrations) {
        started_ = Start(/*send_graph=*/true);
      } else if (MayRetry(item.status())) {
        ++retries_;
        started_ = Start(/*send_graph=*/false);
      } else {
        attempt_.reset();
        return item;
      }
    }
    return started_;
  }

  void Cancel() override { stop_.request_stop(); }

 private:
  absl::Status Start(bool send_graph) {
    attempt_.reset();
    const size_t chunk_bytes = connection_->options().chunk_bytes;
    KILN_ASSIGN_OR_RETURN(v1::RunRequest request, EncodeRun(spec_, chunk_bytes));
    if (send_graph && graph_.bytes().size() <= chunk_bytes) {
      request.set_graph_def(std::string(graph_.bytes()));
    } else {
      if (send_graph) KILN_RETURN_IF_ERROR(connection_->Register(graph_, patience_));
      request.set_graph_id(graph_.id());
    }
    KILN_RETURN_IF_ERROR(connection_->AwaitReady(patience_));
    attempt_.emplace(*connection_, patience_, std::move(request), spec_);
    return absl::OkStatus();
  }

  // The lost run may have had its effects, and a caller must not see a result twice.
  bool MayRetry(const absl::Status& failure) const {
    if (!absl::IsUnavailable(failure) || delivered_) return false;
    if (retries_ >= connection_->options().max_retries) return false;
    // A graph sent with its first run may have gone down a connection that was dead already.
    if (!connection_->Recall(graph_) && !connection_->Register(graph_, patience_).ok())
      return false;
    return connection_->Recall(graph_).value_or(v1::GraphInfo()).stateless();
  }

  const std::shared_ptr<Connection> connection_;
  const Graph graph_;
  const RunSpec spec_;
  std::stop_source stop_;
  const Patience patience_;
  std::optional<Attempt> attempt_;
  absl::Status started_;
  bool delivered_ = false;
  int retries_ = 0;
  int registrations_ = 0;
};

}  // namespace

ResultStream StartSingleRun(std::shared_ptr<Connection> connection, Graph graph, RunSpec spec) {
  return ResultStream(
      std::make_unique<SingleRun>(std::move(connection), std::move(graph), std::move(spec)));
}

}  // namespace kiln::client
