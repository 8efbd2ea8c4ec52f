#include "server/rpc/call.h"

#include <grpcpp/support/proto_buffer_reader.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/limits.h"
#include "base/status.h"
#include "google/protobuf/io/coded_stream.h"
#include "server/gate/errors.h"
#include "server/rpc/byte_buffer.h"

namespace kiln {
namespace {

constexpr size_t kShortMessageBytes = 32 << 10;  // Any client's first window has room for it.
// gRPC does not tell how far a message has got, so a long one is allowed for at this rate.
constexpr size_t kSlowBytesPerSecond = 1 << 20;
constexpr int kReadAllowance = 10;  // Times the limit, since a request's length is not known.

absl::Duration StallLimit() { return absl::Seconds(LimitOf(Limit::kStallSeconds)); }

absl::Status Cancelled() { return absl::CancelledError("the call was cancelled"); }

absl::Status CheckSize(const grpc::ByteBuffer& bytes) {
  if (bytes.Length() <= LimitOf(Limit::kMessageBytes)) return absl::OkStatus();
  return OverLimit(Limit::kMessageBytes, absl::StrCat("a message of ", bytes.Length(), " bytes"));
}

absl::Status Parse(grpc::ByteBuffer& bytes, Call::Message& message) {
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

Call::Call(const Method& method, grpc::ServerContext& context, Stream& stream, Gate& gate,
           StallWatch& stalls)
    : context_(context),
      stream_(stream),
      gate_(gate),
      stalls_(stalls),
      request_{.method = method, .interrupted = [this] { return Poll(); }} {
  if (context.deadline() != std::chrono::system_clock::time_point::max()) {
    request_.deadline = absl::FromChrono(context.deadline());
  }
}

absl::string_view Call::Header(absl::string_view name) const {
  const auto found = context_.client_metadata().find({name.data(), name.size()});
  if (found == context_.client_metadata().end()) return {};
  return {found->second.data(), found->second.size()};
}

absl::Status Call::ReadOnly(Message& message) {
  grpc::ByteBuffer bytes;
  if (!stalls_.Guard(context_, StallLimit() * kReadAllowance,
                     [&] { return stream_.Read(&bytes); })) {
    KILN_RETURN_IF_ERROR(Check());
    return Invalid("the call has no request");
  }
  KILN_RETURN_IF_ERROR(CheckSize(bytes));
  KILN_ASSIGN_OR_RETURN(place_, gate_.Enqueue(request_));
  KILN_RETURN_IF_ERROR(request_.memory.Add(static_cast<int64_t>(bytes.Length())));
  return Parse(bytes, message);
}

absl::StatusOr<bool> Call::Read(Message& message) {
  grpc::ByteBuffer bytes;
  if (!stream_.Read(&bytes)) {
    KILN_RETURN_IF_ERROR(Check());
    return false;
  }
  KILN_RETURN_IF_ERROR(CheckSize(bytes));
  KILN_RETURN_IF_ERROR(Parse(bytes, message));
  return true;
}

absl::Status Call::Write(const absl::Cord& message) { return Send(ToByteBuffer(message), false); }

absl::Status Call::Write(const Message& message) {
  KILN_ASSIGN_OR_RETURN(const grpc::ByteBuffer bytes, ToByteBuffer(message));
  return Send(bytes, false);
}

absl::Status Call::WriteLast(const absl::Cord& message) {
  return Send(ToByteBuffer(message), true);
}

absl::Status Call::WriteLast(const Message& message) {
  KILN_ASSIGN_OR_RETURN(const grpc::ByteBuffer bytes, ToByteBuffer(message));
  return Send(bytes, true);
}

absl::Status Call::Send(const grpc::ByteBuffer& message, bool is_last) {
  if (is_last) place_.reset();
  if (is_last && message.Length() <= kShortMessageBytes) {
    stream_.WriteLast(message, {});
    return absl::OkStatus();
  }
  const absl::Duration allowance =
      StallLimit() + absl::Seconds(message.Length() / kSlowBytesPerSecond);
  const bool sent = stalls_.Guard(context_, allowance, [&] { return stream_.Write(message); });
  return sent ? absl::OkStatus() : Cancelled();
}

grpc::Status Call::Finish(const absl::Status& status) {
  gate_.Record(request_, status);
  if (!Header(kWantsTimingHeader).empty()) {
    context_.AddTrailingMetadata(kTimingHeader, ServerTiming(request_.times));
  }
  if (status.ok() || hides_error_) return grpc::Status::OK;
  return {static_cast<grpc::StatusCode>(status.code()), ErrorText(status)};
}

absl::Status Call::Check() {
  KILN_RETURN_IF_ERROR(CheckDeadline(request_.deadline));
  absl::MutexLock lock(&mu_);
  last_alive_ = context_.IsCancelled() ? absl::InfinitePast() : absl::Now();
  return last_alive_ == absl::InfinitePast() ? Cancelled() : absl::OkStatus();
}

absl::Status Call::Poll() {
  if (absl::MutexLock lock(&mu_);
      absl::AbsDuration(absl::Now() - last_alive_) < absl::Milliseconds(1)) {
    return CheckDeadline(request_.deadline);
  }
  return Check();
}

}  // namespace kiln
