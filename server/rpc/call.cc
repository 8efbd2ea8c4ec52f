#include "server/rpc/call.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/footprint.h"
#include "base/limits.h"
#include "base/status.h"
#include "google/protobuf/io/coded_stream.h"
#include "proto/parse_budget.h"
#include "server/gate/errors.h"
#include "server/rpc/byte_buffer.h"
#include "server/rpc/event_loop.h"

namespace kiln {
namespace {

// gRPC does not tell how far a message has got, so a long one is allowed for at this rate.
constexpr size_t kSlowBytesPerSecond = 1 << 20;
constexpr int kReadAllowance = 10;  // Times the limit, since a request's length is not known.

absl::Duration StallLimit() { return absl::Seconds(LimitOf(Limit::kStallSeconds)); }

absl::Status CheckSize(const grpc::ByteBuffer& bytes) {
  if (bytes.Length() <= LimitOf(Limit::kMessageBytes)) return absl::OkStatus();
  return OverLimit(Limit::kMessageBytes, absl::StrCat("a message of ", bytes.Length(), " bytes"));
}

// Empties `source`. If it came compressed, `inflated` is charged for its full size.
absl::Status Parse(grpc::ByteBuffer& source, Call::Message& message, MemoryCharge& inflated) {
  grpc::ByteBuffer bytes;
  bytes.Swap(&source);
  KILN_RETURN_IF_ERROR(Decompress(bytes, inflated));
  std::optional<ParseBudget> budget;  // Its charge lasts until the message is parsed.
  std::vector<grpc::Slice> slices;
  if (ParseBudget::Matters(bytes.Length()) && bytes.Dump(&slices).ok()) {
    // Protobuf grows a long string by doubling, while the message is still held.
    KILN_RETURN_IF_ERROR(CheckFootprint(2 * static_cast<int64_t>(bytes.Length())));
    budget.emplace(message.GetDescriptor());
    for (const grpc::Slice& slice : slices) KILN_RETURN_IF_ERROR(budget->Add(SliceBytes(slice)));
  }
  grpc::ProtoBufferReader reader(&bytes);
  google::protobuf::io::CodedInputStream input(&reader);
  input.SetRecursionLimit(static_cast<int>(LimitOf(Limit::kNesting)));
  if (reader.status().ok() && message.ParseFromCodedStream(&input) &&
      input.ConsumedEntireMessage()) {
    return absl::OkStatus();
  }
  return Invalid("the request is not a %s, or its nesting is over %s",
                 message.GetDescriptor()->name(), PrintLimit(Limit::kNesting));
}

}  // namespace

void Call::Accept(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue,
                  std::function<void(Call&)> then) {
  auto* end = EventLoop::Tag([self = shared_from_this()](bool) { self->is_over_ = true; });
  context_.AsyncNotifyWhenDone(end);
  const auto begin = [this, self = shared_from_this(), end, then = std::move(then)](bool ok) {
    if (!ok) return std::default_delete<EventLoop::Event>()(end);  // gRPC will never send it.
    request_.arrival = absl::Now();
    request_.interrupted = [this] { return Check(); };
    if (context_.deadline() != std::chrono::system_clock::time_point::max()) {
      request_.deadline = absl::FromChrono(context_.deadline());
    }
    then(*this);
  };
  service.RequestCall(&context_, &stream_, &queue, &queue, EventLoop::Tag(begin));
}

absl::string_view Call::Header(absl::string_view name) const {
  const auto found = context_.client_metadata().find({name.data(), name.size()});
  if (found == context_.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

void Call::ReceiveOnly(std::function<void(Call&, const absl::Status&)> then) {
  // A slow upload is to hold no place, but a full queue need not wait for it.
  if (const auto trial = gate_.Enqueue(request_); !trial.ok()) return then(*this, trial.status());
  BeginRead(/*is_owed=*/true, [this, then = std::move(then)](bool ok) {
    absl::Status status = Check();
    if (status.ok()) status = ok ? Admit() : absl::CancelledError("the call has no request");
    then(*this, status);
  });
}

void Call::BeginRead(bool is_owed, std::function<void(bool)> then) {
  const auto set_clock = [this](absl::Time time) {
    absl::MutexLock lock(&mu_);
    read_stalls_at_ = time;
  };
  if (is_owed) set_clock(absl::Now() + StallLimit() * kReadAllowance);
  const auto end = [self = shared_from_this(), set_clock, then = std::move(then)](bool ok) {
    set_clock(absl::InfiniteFuture());
    then(ok);
  };
  stream_.Read(&received_, EventLoop::Tag(end));
}

absl::Status Call::Admit() {
  KILN_RETURN_IF_ERROR(CheckSize(received_));
  KILN_ASSIGN_OR_RETURN(place_, gate_.Enqueue(request_));
  return request_.memory.Add(static_cast<int64_t>(received_.Length()));
}

absl::Status Call::ReadOnly(Message& message) { return Parse(received_, message, request_.memory); }

absl::StatusOr<bool> Call::Read(Message& message, bool is_owed) {
  BeginRead(is_owed, [this](bool ok) {
    absl::MutexLock lock(&mu_);
    has_read_ = ok;
  });
  mu_.LockWhen(
      absl::Condition(+[](std::optional<bool>* read) { return read->has_value(); }, &has_read_));
  const bool has_read = std::exchange(has_read_, std::nullopt).value_or(false);
  mu_.Unlock();
  if (!has_read) {
    KILN_RETURN_IF_ERROR(Check());
    return false;
  }
  KILN_RETURN_IF_ERROR(CheckSize(received_));
  MemoryCharge inflated;
  KILN_RETURN_IF_ERROR(Parse(received_, message, inflated));
  return true;
}

absl::Status Call::Write(const absl::Cord& message) { return Send(ToByteBuffer(message)); }

absl::Status Call::Write(const Message& message) {
  KILN_ASSIGN_OR_RETURN(const grpc::ByteBuffer bytes, ToByteBuffer(message));
  return Send(bytes);
}

absl::Status Call::WriteLast(const absl::Cord& message) {
  last_ = ToByteBuffer(message);
  return absl::OkStatus();
}

absl::Status Call::WriteLast(const Message& message) {
  KILN_ASSIGN_OR_RETURN(last_, ToByteBuffer(message));
  return absl::OkStatus();
}

void Call::BeginWrite(size_t bytes) {
  const auto is_free = +[](bool* is_writing) { return !*is_writing; };
  absl::MutexLock lock(&mu_, absl::Condition(is_free, &is_writing_));
  is_writing_ = true;
  write_stalls_at_ = absl::Now() + StallLimit() + absl::Seconds(bytes / kSlowBytesPerSecond);
}

absl::Status Call::Send(const grpc::ByteBuffer& message) {
  BeginWrite(message.Length());
  const bool was_over = is_over_;
  stream_.Write(message, EventLoop::Tag([this, self = shared_from_this()](bool ok) {
                  if (!ok) is_over_ = true;
                  absl::MutexLock lock(&mu_);
                  is_writing_ = false;
                  write_stalls_at_ = absl::InfiniteFuture();
                }));
  return was_over ? Check() : absl::OkStatus();
}

bool Call::is_writing() {
  absl::MutexLock lock(&mu_);
  return is_writing_;
}

void Call::Finish(const absl::Status& status) {
  place_.reset();
  BeginWrite(last_ ? last_->Length() : 0);
  gate_.Record(request_, status);
  if (!Header(kWantsTimingHeader).empty()) {
    context_.AddTrailingMetadata(kTimingHeader, ServerTiming(request_.times));
  }
  const grpc::Status sent =
      status.ok() || hides_error_
          ? grpc::Status::OK
          : grpc::Status(static_cast<grpc::StatusCode>(status.code()), ErrorText(status));
  auto* keep = EventLoop::Tag([self = shared_from_this()](bool) {});
  last_ ? stream_.WriteAndFinish(*last_, {}, sent, keep) : stream_.Finish(sent, keep);
}

void Call::CancelIfStalled() {
  absl::MutexLock lock(&mu_);
  if (std::min(read_stalls_at_, write_stalls_at_) < absl::Now()) Cancel();
}

absl::Status Call::Check() const {
  KILN_RETURN_IF_ERROR(CheckDeadline(request_.deadline));
  return is_over_ ? absl::CancelledError("the call was cancelled") : absl::OkStatus();
}

}  // namespace kiln
