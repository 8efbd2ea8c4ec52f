#include "client/connection.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "proto/health.grpc.pb.h"
#include "proto/streaming/chunks.h"

namespace kiln::client {
namespace {

constexpr size_t kMaxRememberedGraphs = 4096;
constexpr absl::Duration kStopPollInterval = absl::Milliseconds(20);

ClientOptions Tidied(ClientOptions options) {
  options.chunk_bytes = std::clamp<size_t>(options.chunk_bytes, 1, kMaxChunkBytes);
  absl::StripAsciiWhitespace(&options.token);
  return options;
}

// gRPC aborts on either of these.
absl::Status Validate(const ClientOptions& options) {
  if (!std::ranges::all_of(options.token, absl::ascii_isgraph)) {
    return Invalid("expected the token to be one word of printable ASCII");
  }
  if (options.tls.certificate.empty() == options.tls.key.empty()) return absl::OkStatus();
  return Invalid("expected both a client certificate and its key, or neither");
}

std::shared_ptr<grpc::ChannelCredentials> Credentials(const ClientOptions& options) {
  const TlsOptions& tls = options.tls;
  if (!tls.enabled || !Validate(options).ok()) return grpc::InsecureChannelCredentials();
  return grpc::SslCredentials({tls.ca, tls.key, tls.certificate});
}

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address,
                                          const ClientOptions& options) {
  grpc::ChannelArguments arguments;
  if (options.compress) arguments.SetCompressionAlgorithm(GRPC_COMPRESS_GZIP);
  arguments.SetMaxReceiveMessageSize(-1);
  // A web proxy named in the environment is not the way to a daemon.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // gRPC would back off for up to two minutes, where a daemon restarts in a moment.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 500);
  // A host that vanishes closes no socket, and a stream from it would wait for ever.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel(address, Credentials(options), arguments);
}

}  // namespace

CallContext::CallContext(const Connection& connection, const Patience& patience)
    : on_stop_(patience.stop, [this] { TryCancel(); }) {
  const std::string& token = connection.options().token;
  if (!token.empty()) AddMetadata("authorization", "Bearer " + token);
  if (patience.deadline != absl::InfiniteFuture()) {
    set_deadline(absl::ToChronoTime(patience.deadline));
  }
}

Connection::Connection(std::string address, const ClientOptions& options)
    : address_(std::move(address)),
      options_(Tidied(options)),
      channel_(NewChannel(address_, options_)),
      stub_(v1::Kiln::NewStub(channel_)) {}

absl::Status Connection::AwaitReady(const Patience& patience) const {
  KILN_RETURN_IF_ERROR(Validate(options_));
  const absl::Time give_up = std::min(patience.deadline, absl::Now() + options_.connect_timeout);
  while (true) {
    if (patience.stop.stop_requested()) return absl::CancelledError("the run was cancelled");
    const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) return absl::OkStatus();
    const absl::Time now = absl::Now();
    if (now >= give_up) break;
    channel_->WaitForStateChange(state,
                                 absl::ToChronoTime(std::min(give_up, now + kStopPollInterval)));
  }
  return {give_up == patience.deadline ? absl::StatusCode::kDeadlineExceeded
                                       : absl::StatusCode::kUnavailable,
          absl::StrCat("cannot connect to kilnd at ", address_,
                       options_.tls.enabled
                           ? ": it is down, has no TLS, or one side refuses the other's certificate"
                           : "")};
}

absl::Status Connection::CheckHealth(const Patience& patience) const {
  namespace health = grpc::health::v1;
  if (const absl::Status ready = AwaitReady(patience); !ready.ok()) {
    return absl::IsDeadlineExceeded(ready) ? absl::UnavailableError(ready.message()) : ready;
  }
  CallContext context(*this, patience);
  health::HealthCheckResponse response;
  KILN_RETURN_IF_ERROR(Convert(health::Health::NewStub(channel_)->Check(&context, {}, &response)));
  if (response.status() == health::HealthCheckResponse::SERVING) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("kilnd at ", address_, " is not serving"));
}

absl::Status Connection::Register(const Graph& graph, const Patience& patience) {
  absl::Status status;
  for (int attempt = 0; attempt <= std::max(options_.max_retries, 0); ++attempt) {
    KILN_RETURN_IF_ERROR(AwaitReady(patience));
    CallContext context(*this, patience);
    v1::GetGraphRequest request;
    request.set_graph_id(graph.id());
    v1::GraphInfo info;
    status = Convert(stub_->GetGraph(&context, request, &info));
    if (absl::IsNotFound(status)) status = Upload(graph, patience, info);
    if (status.ok()) Remember(info);
    if (!absl::IsUnavailable(status)) break;
  }
  return status;
}

absl::Status Connection::Upload(const Graph& graph, const Patience& patience,
                                v1::GraphInfo& info) const {
  CallContext context(*this, patience);
  const auto writer = stub_->RegisterGraph(&context, &info);
  v1::RegisterGraphRequest request;
  // A write fails only once the call is over, and then Finish has the reason.
  ForEachChunk(graph.bytes(), options_.chunk_bytes, [&](absl::string_view chunk) {
    request.set_graph_def(chunk.data(), chunk.size());
    return writer->Write(request) ? absl::OkStatus() : absl::CancelledError();
  }).IgnoreError();
  writer->WritesDone();
  return Convert(writer->Finish());
}

std::optional<v1::GraphInfo> Connection::Recall(const Graph& graph) const {
  absl::MutexLock lock(&mu_);
  const auto found = graphs_.find(graph.id());
  return found != graphs_.end() ? std::optional(found->second) : std::nullopt;
}

void Connection::Remember(const v1::GraphInfo& info) {
  absl::MutexLock lock(&mu_);
  if (graphs_.size() == kMaxRememberedGraphs) graphs_.clear();  // Costs each graph one more call.
  graphs_[info.graph_id()] = info;
}

absl::Status Connection::Convert(const grpc::Status& status) const {
  const absl::Status converted(static_cast<absl::StatusCode>(status.error_code()),
                               status.error_message());
  if (!absl::IsUnavailable(converted)) return converted;
  return Annotate(converted, absl::StrCat("lost the connection to kilnd at ", address_));
}

}  // namespace kiln::client
