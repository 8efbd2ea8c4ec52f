#include "server/rpc/daemon.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <cstdint>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "server/rpc/jobs_service.h"
#include "server/rpc/services.h"
#include "server/rpc/unix_socket.h"

namespace kiln {
namespace {

struct HostPort {
  std::string host;
  uint32_t port = 0;

  std::string ToString() const { return absl::StrCat(host, ":", port); }
};

// Stricter than the libraries, for which no host means every interface, and no port means 443.
absl::StatusOr<HostPort> ParseAddress(absl::string_view text) {
  const size_t colon = text.rfind(':');
  const bool has_host = colon != absl::string_view::npos;
  HostPort address{has_host ? std::string(text.substr(0, colon)) : "127.0.0.1"};
  if (address.host.empty() ||
      !absl::SimpleAtoi(text.substr(has_host ? colon + 1 : 0), &address.port) ||
      address.port > std::numeric_limits<uint16_t>::max()) {
    return Invalid("expected HOST:PORT or PORT, as in 127.0.0.1:8470, got \"%s\"", text);
  }
  return address;
}

void EnableHealthAndReflection() {
  [[maybe_unused]] static const bool kOnce = [] {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    return true;
  }();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(Engine& engine,
                                                      const DaemonOptions& options) {
  std::unique_ptr<Daemon> daemon(new Daemon(engine));
  FileAccess models = engine.files();
  for (const std::string& folder : options.allow_models) {
    KILN_RETURN_IF_ERROR(Annotate(models.Grant(folder, FileAccess::kRead), "--allow-models"));
  }
  daemon->services_.push_back(NewKilnService(engine, daemon->metrics_, options.graphs, models));
  daemon->services_.push_back(NewMasterService(engine, daemon->metrics_, options.sessions));
  KILN_ASSIGN_OR_RETURN(auto jobs, NewJobsService(engine, daemon->metrics_, options.state_dir));
  daemon->services_.push_back(std::move(jobs));
  if (!options.metrics.empty()) KILN_RETURN_IF_ERROR(daemon->ServeMetrics(options.metrics));
  KILN_RETURN_IF_ERROR(daemon->ServeGrpc(options.listen, options.compress));
  return daemon;
}

Daemon::Daemon(const Engine& engine) : metrics_(engine) {}

Daemon::~Daemon() { Stop(absl::ZeroDuration()); }

void Daemon::Stop(absl::Duration grace) {
  if (server_ == nullptr) return;
  server_->GetHealthCheckService()->Shutdown();
  server_->Shutdown(absl::ToChronoTime(absl::Now() + grace));
  server_.reset();
}

absl::Status Daemon::ServeMetrics(const std::string& address) {
  KILN_ASSIGN_OR_RETURN(HostPort bound, ParseAddress(address));
  if (bound.host == "localhost") bound.host = "127.0.0.1";  // The HTTP library resolves no names.
  KILN_ASSIGN_OR_RETURN(bound.port, metrics_.Listen(bound.ToString()));
  metrics_address_ = bound.ToString();
  return absl::OkStatus();
}

absl::Status Daemon::ServeGrpc(const std::string& address, bool compress) {
  const std::optional<std::string> socket = UnixSocketPath(address);
  HostPort bound;
  if (socket) {
    KILN_RETURN_IF_ERROR(CheckSocketIsFree(*socket));
  } else {
    KILN_ASSIGN_OR_RETURN(bound, ParseAddress(address));
  }
  const std::string target = socket ? address : bound.ToString();
  EnableHealthAndReflection();
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(target, grpc::InsecureServerCredentials(), &port);
  // With SO_REUSEPORT, a second daemon would start, and silently take half of the connections.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Pings find the clients that have vanished, whose calls would hold their threads for ever.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 120'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  builder.SetMaxReceiveMessageSize(std::numeric_limits<int>::max());
  // For a level, gRPC picks among the algorithms that each client accepts.
  if (compress) builder.SetDefaultCompressionLevel(GRPC_COMPRESS_LEVEL_LOW);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMaxCalls));
  // Past this many idle threads, each call would pay for starting one.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  for (const auto& service : services_) builder.RegisterService(service.get());
  server_ = builder.BuildAndStart();
  if (server_ == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot listen on ", target,
                     socket ? ": its folder is missing or read-only"
                            : ": the port is taken, or the host is not this one"));
  }
  for (const char* service : {"kiln.v1.Kiln", "kiln.v1.Jobs", "tensorflow.MasterService"}) {
    server_->GetHealthCheckService()->SetServingStatus(service, true);
  }
  bound.port = port;
  address_ = socket ? address : bound.ToString();
  return absl::OkStatus();
}

}  // namespace kiln
