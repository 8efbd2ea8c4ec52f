#include "client/run_codec.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "proto/streaming/chunks.h"

namespace kiln::client {
namespace {

absl::Status ProtocolError(absl::string_view what) {
  return absl::InternalError(absl::StrCat("the daemon sent ", what));
}

}  // namespace

absl::StatusOr<v1::RunRequest> EncodeRun(const RunSpec& spec, size_t chunk_bytes) {
  v1::RunRequest request;
  size_t room = chunk_bytes;
  for (const auto& [name, value] : spec.feeds) {
    if (!value.has_value()) return Invalid("feed \"%s\" has no tensor", name);
    v1::Feed& feed = *request.add_feeds();
    feed.set_name(name);
    EncodeHead(value, room, feed);
    room -= feed.tensor().tensor_content().size();
  }
  request.mutable_fetches()->Add(spec.fetches.begin(), spec.fetches.end());
  request.mutable_targets()->Add(spec.targets.begin(), spec.targets.end());
  for (const Placement& rule : spec.place) {
    v1::Placement& placement = *request.add_place();
    placement.set_pattern(rule.pattern);
    placement.set_device(rule.device);
  }
  request.set_soft_placement(spec.soft_placement);
  request.set_replicas(spec.replicas);
  request.set_chunk_bytes(chunk_bytes);
  return request;
}

bool ContentFollows(const v1::RunRequest& request) {
  return std::any_of(request.feeds().begin(), request.feeds().end(),
                     [](const v1::Feed& feed) { return feed.content_bytes() > 0; });
}

void WriteRun(uint64_t run_id, v1::RunRequest request, const RunSpec& spec, PipelineCall& call) {
  v1::PipelineRequest start;
  start.set_run_id(run_id);
  *start.mutable_start() = std::move(request);
  if (!call.Write(start)) return;
  v1::PipelineRequest piece;
  piece.set_run_id(run_id);
  const auto write = [&](absl::string_view chunk) {
    piece.set_content(chunk.data(), chunk.size());
    return call.Write(piece) ? absl::OkStatus() : absl::CancelledError();
  };
  for (int i = 0; i < start.start().feeds_size(); ++i) {
    if (start.start().feeds(i).content_bytes() == 0) continue;
    if (!ForEachChunk(spec.feeds[i].second, start.start().chunk_bytes(), write).ok()) return;
  }
}

absl::StatusOr<std::optional<Result>> RunDecoder::Consume(v1::RunResponse& response) {
  if (response.has_result()) return Begin(*response.mutable_result());
  if (response.has_content()) return Continue(response.content());
  if (response.has_end()) {
    const v1::RunEnd& end = response.end();
    if (end.code() != 0) return absl::Status(absl::StatusCode{end.code()}, end.message());
    if (missing_ > 0) return ProtocolError("too few results");
  }
  return std::nullopt;
}

absl::StatusOr<std::optional<Result>> RunDecoder::Begin(v1::Result& head) {
  if (missing_ == 0 || assembler_) return ProtocolError("a result out of turn");
  current_ = {.index = static_cast<int>(head.index()),
              .name = head.name(),
              .device = head.device(),
              .cluster = static_cast<int>(head.cluster())};
  if (head.content_bytes() == 0) {
    return Complete(TensorDecoder().Decode(std::move(*head.mutable_tensor())));
  }
  KILN_ASSIGN_OR_RETURN(assembler_, TensorAssembler::Start(head.tensor(), head.content_bytes()));
  return std::nullopt;
}

absl::StatusOr<std::optional<Result>> RunDecoder::Continue(absl::string_view content) {
  if (!assembler_) return ProtocolError("content out of turn");
  KILN_RETURN_IF_ERROR(assembler_->Append(content));
  if (!assembler_->complete()) return std::nullopt;
  return Complete((*std::exchange(assembler_, std::nullopt)).Finish());
}

absl::StatusOr<std::optional<Result>> RunDecoder::Complete(absl::StatusOr<Tensor> value) {
  if (!value.ok()) return Annotate(value.status(), absl::StrCat("result \"", current_.name, "\""));
  current_.value = *std::move(value);
  --missing_;
  return std::move(current_);
}

}  // namespace kiln::client
