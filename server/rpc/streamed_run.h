#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/time/time.h"
#include "proto/kiln.pb.h"
#include "proto/tensor_codec.h"
#include "server/gate/request.h"
#include "server/rpc/graph_store.h"

namespace kiln {

// One run of our API, from its request to its RunEnd. Call Accept, then AddContent for as long as
// it needs content, then Execute; and End last of all, at the first error or after success. One
// thread at a time may do so, and any may call Cancel.
class StreamedRun {
 public:
  // Writes one serialized RunResponse, or fails if the call is over.
  using Send = std::function<absl::Status(const absl::Cord&)>;

  StreamedRun(GraphStore& store, uint64_t id, Send send);

  // `held` is a graph that the caller has kept, and that the store may since have dropped.
  absl::Status Accept(v1::RunRequest&& request, std::shared_ptr<StoredGraph> held = nullptr);
  bool needs_content() const { return !awaited_.empty(); }
  absl::Status AddContent(absl::string_view piece);
  // Sends each result as it appears. An error from `interrupted` ends the run with it.
  absl::Status Execute(const std::function<absl::Status()>& interrupted);
  absl::Cord End(const absl::Status& status) const;
  void Report(Request& request) const;  // Its feeds and times.

  void Cancel() { cancelled_ = true; }

  uint64_t id() const { return id_; }
  absl::Time arrival() const { return arrival_; }
  const std::shared_ptr<StoredGraph>& graph() const { return graph_; }  // Null until accepted.
  int64_t feed_bytes() const { return feed_bytes_; }

 private:
  struct AwaitedFeed {
    size_t index;
    TensorAssembler assembler;
  };

  absl::Status FindGraph(const v1::RunRequest& request, std::shared_ptr<StoredGraph> held);
  absl::Status AcceptFeed(v1::Feed& feed, TensorDecoder& decoder);
  absl::Status AppendTo(AwaitedFeed& feed, absl::string_view piece);
  absl::Status SendResult(const Fetched& fetched, const std::function<absl::Status()>& interrupted);
  v1::RunResponse NewResponse() const;

  GraphStore& store_;
  const uint64_t id_;
  const Send send_;
  const absl::Time arrival_;
  absl::Time deadline_ = absl::InfiniteFuture();
  size_t chunk_bytes_ = 0;
  std::shared_ptr<StoredGraph> graph_;
  bool graph_is_unknown_ = false;
  ProgramSpec spec_;
  std::optional<v1::Gradients> gradients_;
  std::vector<Tensor> feeds_;
  std::deque<AwaitedFeed> awaited_;
  int64_t feed_bytes_ = 0;
  RunTimes times_;
  std::atomic<bool> cancelled_ = false;
};

}  // namespace kiln
