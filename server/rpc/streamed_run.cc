#include "server/rpc/streamed_run.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/memory.h"
#include "base/status.h"
#include "proto/streaming/chunks.h"
#include "proto/streaming/splice.h"
#include "server/gate/errors.h"

namespace kiln {
namespace {

absl::Status BlameFeed(const std::string& name, const absl::Status& status) {
  return status.ok() ? status : Annotate(status, absl::StrCat("feed \"", name, "\""));
}

}  // namespace

StreamedRun::StreamedRun(GraphStore& store, uint64_t id, Send send)
    : store_(store), id_(id), send_(std::move(send)), arrival_(absl::Now()) {}

absl::Status StreamedRun::Accept(v1::RunRequest&& request, std::shared_ptr<StoredGraph> held) {
  deadline_ = DeadlineAfter(static_cast<int64_t>(
      std::min<uint64_t>(request.timeout_ms(), std::numeric_limits<int64_t>::max())));
  chunk_bytes_ = request.chunk_bytes() == 0 ? kDefaultChunkBytes
                                            : std::min(request.chunk_bytes(), kMaxChunkBytes);
  KILN_RETURN_IF_ERROR(FindGraph(request, std::move(held)));
  spec_.fetches.assign(request.fetches().begin(), request.fetches().end());
  spec_.targets.assign(request.targets().begin(), request.targets().end());
  for (const v1::Placement& rule : request.place()) {
    spec_.place.push_back({rule.pattern(), rule.device()});
  }
  spec_.soft_placement = request.soft_placement();
  if (request.replicas() != 0) spec_.replicas = request.replicas();
  if (request.has_gradients()) gradients_ = request.gradients();
  TensorDecoder decoder;
  for (v1::Feed& feed : *request.mutable_feeds()) {
    KILN_RETURN_IF_ERROR(BlameFeed(feed.name(), AcceptFeed(feed, decoder)));
  }
  return absl::OkStatus();
}

absl::Status StreamedRun::FindGraph(const v1::RunRequest& request,
                                    std::shared_ptr<StoredGraph> held) {
  if (request.has_graph_def()) {
    KILN_ASSIGN_OR_RETURN(graph_, store_.Register(request.graph_def()));
    v1::RunResponse response = NewResponse();
    *response.mutable_graph() = graph_->info();
    return send_(Serialized(response));
  }
  if (!request.has_graph_id()) return Invalid("expected a graph_id or a graph_def, got neither");
  GraphStore::Result found = store_.Find(request.graph_id());
  if (held != nullptr && held->info().graph_id() == request.graph_id()) found = std::move(held);
  graph_is_unknown_ = !found.ok();
  KILN_ASSIGN_OR_RETURN(graph_, std::move(found));
  return absl::OkStatus();
}

absl::Status StreamedRun::AcceptFeed(v1::Feed& feed, TensorDecoder& decoder) {
  spec_.feeds.push_back(feed.name());
  Tensor& value = feeds_.emplace_back();
  if (feed.content_bytes() == 0) {
    KILN_ASSIGN_OR_RETURN(value, decoder.Decode(std::move(*feed.mutable_tensor())));
    feed_bytes_ += value.bytes();
    return absl::OkStatus();
  }
  if (feed.content_bytes() > std::max<int64_t>(MaxAllocationBytes() - feed_bytes_, 0)) {
    return OverLimit(Limit::kTensorBytes, "the size of the run's feeds");
  }
  KILN_ASSIGN_OR_RETURN(TensorAssembler assembler,
                        TensorAssembler::Start(feed.tensor(), feed.content_bytes()));
  awaited_.push_back({feeds_.size() - 1, std::move(assembler)});
  feed_bytes_ += static_cast<int64_t>(feed.content_bytes());
  return absl::OkStatus();
}

absl::Status StreamedRun::AddContent(absl::string_view piece) {
  KILN_RETURN_IF_ERROR(CheckDeadline(deadline_));
  AwaitedFeed& feed = awaited_.front();
  KILN_RETURN_IF_ERROR(BlameFeed(spec_.feeds[feed.index], AppendTo(feed, piece)));
  if (feeds_[feed.index].has_value()) awaited_.pop_front();
  return absl::OkStatus();
}

absl::Status StreamedRun::AppendTo(AwaitedFeed& feed, absl::string_view piece) {
  KILN_RETURN_IF_ERROR(feed.assembler.Append(piece));
  if (!feed.assembler.complete()) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(feeds_[feed.index], std::move(feed.assembler).Finish());
  return absl::OkStatus();
}

absl::Status StreamedRun::Execute(const std::function<absl::Status()>& interrupted) {
  if (needs_content()) {
    return BlameFeed(spec_.feeds[awaited_.front().index],
                     Invalid("its content did not all follow the request"));
  }
  absl::Status sent;
  times_.queue = absl::Now() - arrival_;
  RunObserver observer{.times = &times_};
  observer.interrupted = [&] {
    KILN_RETURN_IF_ERROR(CheckDeadline(deadline_));
    KILN_RETURN_IF_ERROR(interrupted());
    return cancelled_ ? absl::CancelledError("the run was cancelled") : absl::OkStatus();
  };
  observer.on_fetch = [&](const Fetched& fetched) {
    if (sent.ok()) sent = SendResult(fetched, observer.interrupted);
  };
  KILN_RETURN_IF_ERROR(observer.interrupted());  // It may have waited long for its turn.
  KILN_ASSIGN_OR_RETURN(const auto program, graph_->Prepare(spec_, gradients_, &times_));
  KILN_RETURN_IF_ERROR(program->Run(feeds_, observer));
  return sent;
}

absl::Status StreamedRun::SendResult(const Fetched& fetched,
                                     const std::function<absl::Status()>& interrupted) {
  const auto send = [&](int field, absl::Cord event) {
    return send_(WithField(Serialized(NewResponse()), field, std::move(event)));
  };
  v1::Result result;
  result.set_index(fetched.index);
  result.set_name(spec_.fetches[fetched.index]);
  result.set_device(Print(store_.engine().devices()[fetched.device]));
  result.set_cluster(fetched.cluster);
  if (TensorContentBytes(fetched.value) <= chunk_bytes_) {
    return send(
        v1::RunResponse::kResultFieldNumber,
        WithField(Serialized(result), v1::Result::kTensorFieldNumber, TensorCord(fetched.value)));
  }
  EncodeHead(fetched.value, chunk_bytes_, result);
  KILN_RETURN_IF_ERROR(send(v1::RunResponse::kResultFieldNumber, Serialized(result)));
  const absl::Cord content = ContentCord(fetched.value);
  for (size_t offset = 0; offset < content.size(); offset += chunk_bytes_) {
    KILN_RETURN_IF_ERROR(interrupted());
    KILN_RETURN_IF_ERROR(
        send(v1::RunResponse::kContentFieldNumber, content.Subcord(offset, chunk_bytes_)));
  }
  return absl::OkStatus();
}

absl::Cord StreamedRun::End(const absl::Status& status) const {
  v1::RunResponse response = NewResponse();
  v1::RunEnd& end = *response.mutable_end();
  end.set_code(status.raw_code());
  end.set_message(ErrorText(status));
  end.set_node(BlamedNode(status).value_or(""));
  end.set_unknown_graph(graph_is_unknown_);
  end.set_queue_micros(absl::ToInt64Microseconds(times_.queue));
  end.set_compile_micros(absl::ToInt64Microseconds(times_.compile));
  end.set_run_micros(absl::ToInt64Microseconds(times_.run));
  return Serialized(response);
}

void StreamedRun::Report(Request& request) const {
  request.NoteFeeds(feeds_);
  request.times = times_;
}

v1::RunResponse StreamedRun::NewResponse() const {
  v1::RunResponse response;
  response.set_run_id(id_);
  return response;
}

}  // namespace kiln
