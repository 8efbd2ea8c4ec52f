#include "server/http/http_port.h"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <microhttpd.h>
#include <netdb.h>

#include <atomic>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "absl/synchronization/mutex.h"
#include "base/limits.h"
#include "base/status.h"
#include "server/http/socket_watch.h"

namespace kiln {
namespace {

// Closing on a client that is still sending may lose the reply, so this much of a refused body is
// read and dropped.
constexpr int64_t kMostToDiscard = 16 << 20;
// A kept connection outlasts a load balancer's, which would otherwise now and then use a closed
// one.
constexpr unsigned kIdleSeconds = 660;
// A body must come at this rate, once it has had the time that a stall may take.
constexpr double kSlowBytesPerSecond = 16 << 10;
// A few clients close their half of the connection after a request, and still read the answer.
constexpr absl::Duration kHangUpPatience = absl::Seconds(1);
constexpr char kTlsVersions[] = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";

unsigned StallSeconds() { return LimitOf(Limit::kStallSeconds); }

SocketWatch::Socket& SocketOf(MHD_Connection* connection) {
  return *static_cast<SocketWatch::Socket*>(
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
}

absl::Time CutOffTime(absl::Time start, int64_t bytes = 0) {
  return start + absl::Seconds(StallSeconds() + static_cast<double>(bytes) / kSlowBytesPerSecond);
}

bool HasValidCertificate(MHD_Connection* connection) {
  const auto* info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
  unsigned char purpose[] = GNUTLS_KP_TLS_WWW_CLIENT;
  gnutls_typed_vdata_st wanted{GNUTLS_DT_KEY_PURPOSE_OID, purpose};
  unsigned faults = 0;
  return gnutls_certificate_verify_peers(static_cast<gnutls_session_t>(info->tls_session), &wanted,
                                         1, &faults) == GNUTLS_E_SUCCESS &&
         faults == 0;
}

MHD_Result AddValue(void* to, MHD_ValueKind kind, const char* key, const char* value) {
  auto& request = *static_cast<HttpRequest*>(to);
  if (value == nullptr) value = "";
  if (kind == MHD_HEADER_KIND) {
    request.headers[absl::AsciiStrToLower(key)] = value;
  } else {
    request.query[PercentDecoded(key)] = PercentDecoded(value);
  }
  return MHD_YES;
}

// A model's name may hold an escaped slash, so a path is split before it is decoded.
size_t KeepEscapes(void* /*port*/, MHD_Connection* /*connection*/, char* text) {
  return std::strlen(text);
}

absl::Status CheckBodySize(int64_t bytes) {
  if (bytes <= LimitOf(Limit::kMessageBytes)) return absl::OkStatus();
  return OverLimit(Limit::kMessageBytes, absl::StrCat("a body of ", bytes, " bytes"));
}

class Port final : public HttpPort {
 public:
  Port(Tls tls, HttpHandler& handler) : tls_(std::move(tls)), handler_(handler) {}
  ~Port() override { Close(absl::Now()); }

  bool Listen(const std::string& host, int port, bool dual_stack) {
    const addrinfo hints{.ai_socktype = SOCK_STREAM};
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) return false;
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> address(found, freeaddrinfo);
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    if (address->ai_family == AF_INET6) flags |= dual_stack ? MHD_USE_DUAL_STACK : MHD_USE_IPv6;
    std::vector<MHD_OptionItem> options = {
        {MHD_OPTION_SOCK_ADDR, 0, address->ai_addr},
        {MHD_OPTION_CONNECTION_LIMIT, LimitOf(Limit::kCalls)},
        {MHD_OPTION_CONNECTION_TIMEOUT, StallSeconds()},
        {MHD_OPTION_NOTIFY_COMPLETED, reinterpret_cast<intptr_t>(&OnEnd), this},
        {MHD_OPTION_NOTIFY_CONNECTION, reinterpret_cast<intptr_t>(&OnConnection), this},
        {MHD_OPTION_UNESCAPE_CALLBACK, reinterpret_cast<intptr_t>(&KeepEscapes)}};
    if (tls_.is_on()) {
      flags |= MHD_USE_TLS;
      options.push_back({MHD_OPTION_HTTPS_MEM_CERT, 0, tls_.certificate.data()});
      options.push_back({MHD_OPTION_HTTPS_MEM_KEY, 0, tls_.key.data()});
      options.push_back({MHD_OPTION_HTTPS_PRIORITIES, 0, const_cast<char*>(kTlsVersions)});
    }
    if (tls_.verifies_clients()) {
      options.push_back({MHD_OPTION_HTTPS_MEM_TRUST, 0, tls_.client_ca.data()});
    }
    options.push_back({MHD_OPTION_END});
    daemon_ = MHD_start_daemon(flags, port, nullptr, nullptr, OnProgress, this, MHD_OPTION_ARRAY,
                               options.data(), MHD_OPTION_END);
    return daemon_ != nullptr;
  }

  int number() const override {
    return MHD_get_daemon_info(daemon_, MHD_DAEMON_INFO_BIND_PORT)->port;
  }

  void Close(absl::Time deadline) override {
    if (daemon_ == nullptr) return;
    mu_.LockWhenWithDeadline(
        absl::Condition(+[](int* count) { return *count == 0; }, &exchanges_), deadline);
    mu_.Unlock();
    is_closed_ = true;
    MHD_stop_daemon(std::exchange(daemon_, nullptr));
  }

 private:
  struct Exchange {
    HttpRequest request;
    HttpReply reply;
    int64_t received = 0;
  };

  static void OnConnection(void* self, MHD_Connection* connection, void** state,
                           MHD_ConnectionNotificationCode event) {
    SocketWatch& watch = static_cast<Port*>(self)->watch_;
    const int descriptor =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    if (event == MHD_CONNECTION_NOTIFY_CLOSED) return watch.Remove(descriptor);
    SocketWatch::Socket& socket = watch.Add(descriptor);
    socket.CutOffAt(CutOffTime(absl::Now()));
    *state = &socket;
  }

  // Is called with the headers, then with each piece of the body, and then with none.
  static MHD_Result OnProgress(void* self, MHD_Connection* connection, const char* path,
                               const char* verb, const char* /*version*/, const char* piece,
                               size_t* piece_bytes, void** state) {
    Port& port = *static_cast<Port*>(self);
    auto* exchange = static_cast<Exchange*>(*state);
    if (exchange == nullptr) {
      *state = exchange = new Exchange{{.verb = verb, .path = path}};
      return port.Begin(connection, exchange->request) ? MHD_YES
                                                       : port.Reply(connection, *exchange);
    }
    if (*piece_bytes == 0) return port.Reply(connection, *exchange);
    const int64_t received = exchange->received + static_cast<int64_t>(*piece_bytes);
    SocketOf(connection).CutOffAt(CutOffTime(exchange->request.arrival, received));
    return Receive(*exchange, {piece, std::exchange(*piece_bytes, 0)}) ? MHD_YES : MHD_NO;
  }

  static void OnEnd(void* self, MHD_Connection* connection, void** state,
                    MHD_RequestTerminationCode /*code*/) {
    if (*state == nullptr) return;
    delete static_cast<Exchange*>(std::exchange(*state, nullptr));
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, kIdleSeconds);
    SocketOf(connection).CutOffAt(CutOffTime(absl::Now() + absl::Seconds(kIdleSeconds)));
    Port& port = *static_cast<Port*>(self);
    absl::MutexLock lock(&port.mu_);
    --port.exchanges_;
  }

  // Returns whether to read the body.
  bool Begin(MHD_Connection* connection, HttpRequest& request) {
    {
      absl::MutexLock lock(&mu_);
      ++exchanges_;
    }
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, StallSeconds());
    for (const MHD_ValueKind kind : {MHD_HEADER_KIND, MHD_GET_ARGUMENT_KIND}) {
      MHD_get_connection_values(connection, kind, AddValue, &request);
    }
    request.lacks_certificate = tls_.verifies_clients() && !HasValidCertificate(connection);
    SocketOf(connection).CutOffAt(CutOffTime(request.arrival));
    request.interrupted = [this, &socket = SocketOf(connection), arrival = request.arrival] {
      if (socket.has_hung_up() && absl::Now() - arrival > kHangUpPatience) {
        return absl::CancelledError("the client has hung up");
      }
      return is_closed_ ? absl::UnavailableError("the daemon is stopping") : absl::OkStatus();
    };
    int64_t declared = 0;
    if (!absl::SimpleAtoi(request.Header("content-length"), &declared)) declared = 0;
    request.refusal = handler_.Screen(request);
    request.refusal.Update(CheckBodySize(declared));
    return request.refusal.ok() ||
           (declared <= kMostToDiscard && !request.headers.contains("expect"));
  }

  // Returns whether to keep the connection.
  static bool Receive(Exchange& exchange, absl::string_view piece) {
    HttpRequest& request = exchange.request;
    exchange.received += std::ssize(piece);
    if (request.refusal.ok()) request.refusal = CheckBodySize(exchange.received);
    // A string that grows takes up to twice its length.
    if (request.refusal.ok()) request.refusal = request.memory.Add(2 * std::ssize(piece));
    if (!request.refusal.ok())
      return exchange.received - std::ssize(request.body) <= kMostToDiscard;
    absl::StrAppend(&request.body, piece);
    return true;
  }

  MHD_Result Reply(MHD_Connection* connection, Exchange& exchange) {
    SocketOf(connection).CutOffAt(absl::InfiniteFuture());
    HttpReply& reply = exchange.reply = handler_.Answer(exchange.request);
    MHD_Response* response = MHD_create_response_from_buffer(reply.body.size(), reply.body.data(),
                                                             MHD_RESPMEM_PERSISTENT);
    if (response == nullptr) return MHD_NO;
    for (const auto& [name, value] : reply.headers) {
      MHD_add_response_header(response, name.c_str(), value.c_str());
    }
    const MHD_Result result = MHD_queue_response(connection, reply.status, response);
    MHD_destroy_response(response);
    return result;
  }

  Tls tls_;
  HttpHandler& handler_;
  SocketWatch watch_;
  MHD_Daemon* daemon_ = nullptr;
  std::atomic<bool> is_closed_ = false;
  absl::Mutex mu_;
  int exchanges_ = 0;  // In progress. Guarded by mu_.
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpPort>> HttpPort::Open(const std::string& host, int port,
                                                         const Tls& tls, HttpHandler& handler) {
  auto opened = std::make_unique<Port>(tls, handler);
  std::string bare(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  if (bare == "localhost") bare = "127.0.0.1";
  // As for gRPC, either kind of wildcard means both, where the machine has IPv6.
  const bool is_wildcard = bare == "0.0.0.0" || bare == "::";
  if ((is_wildcard && opened->Listen("::", port, /*dual_stack=*/true)) ||
      opened->Listen(bare, port, /*dual_stack=*/false)) {
    return opened;
  }
  return absl::UnavailableError(absl::StrCat("cannot serve HTTP on ", host, ":", port,
                                             ": the port is taken, or the host is not this one"));
}

std::string PercentDecoded(std::string text) {
  text.resize(MHD_http_unescape(text.data()));
  return text;
}

}  // namespace kiln
