#include "server/rpc/health_service.h"

#include <utility>

#include "absl/strings/strip.h"
#include "base/status.h"
#include "proto/health.pb.h"

namespace kiln {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

constexpr Method kProbe{"Health", Role::kNone, kUnrecorded};

HealthCheckResponse Saying(HealthCheckResponse::ServingStatus status) {
  HealthCheckResponse response;
  response.set_status(status);
  return response;
}

}  // namespace

bool HealthService::Take(Call& call) {
  absl::string_view method = call.path();
  if (!absl::ConsumePrefix(&method, "/") || !absl::ConsumePrefix(&method, kName) ||
      (method != "/Check" && method != "/Watch")) {
    return false;
  }
  call.request().method = kProbe;
  Enrol(call);
  call.ReceiveOnly([this, watches = method == "/Watch"](Call& read, absl::Status status) {
    const absl::MutexLock lock(&mu_);
    if (status.ok()) status = Answer(read, watches && !is_stopped_);
    if (!status.ok() || !watches || is_stopped_) read.Finish(status);
  });
  return true;
}

void HealthService::Enrol(Call& call) {
  constexpr int64_t kMostCalls = 4096;
  if (call_count_ >= kMostCalls) ForgetEndedCalls();
  const absl::MutexLock lock(&mu_);
  calls_.push_back(call.weak_from_this());
  if (calls_.size() > kMostCalls) {
    if (const std::shared_ptr<Call> oldest = calls_.front().lock()) oldest->Cancel();
    calls_.pop_front();
  }
  call_count_ = std::ssize(calls_);
}

absl::Status HealthService::Answer(Call& call, bool watches) {
  constexpr size_t kLongestRequest = 1024;
  if (call.received_bytes() > kLongestRequest) return Invalid("the service's name is too long");
  HealthCheckRequest request;
  KILN_RETURN_IF_ERROR(call.ReadOnly(request));
  const bool is_known = request.service().empty() || services_.contains(request.service());
  if (!watches) {
    if (!is_known) return absl::NotFoundError("service name unknown");
    return call.WriteLast(
        Saying(is_stopped_ ? HealthCheckResponse::NOT_SERVING : HealthCheckResponse::SERVING));
  }
  const absl::Status written = call.Write(
      Saying(is_known ? HealthCheckResponse::SERVING : HealthCheckResponse::SERVICE_UNKNOWN));
  // To finish a call that is writing is to wait for an event, which no other thread may be free to
  // take.
  if (!written.ok() && !call.is_writing()) return written;
  watchers_.push_back(call.weak_from_this());  // It lives until its client leaves.
  return absl::OkStatus();
}

void HealthService::Stop() {
  const absl::MutexLock lock(&mu_);
  is_stopped_ = true;
  for (const std::weak_ptr<Call>& watcher : std::exchange(watchers_, {})) {
    const std::shared_ptr<Call> call = watcher.lock();
    // One that has not read its first answer would hold this up. The server will cancel it.
    if (call == nullptr || call->is_writing()) continue;
    call->Finish(call->WriteLast(Saying(HealthCheckResponse::NOT_SERVING)));
  }
}

void HealthService::ForgetEndedCalls() {
  const absl::MutexLock lock(&mu_);
  const auto has_ended = [](const std::weak_ptr<Call>& call) { return call.expired(); };
  std::erase_if(watchers_, has_ended);
  std::erase_if(calls_, has_ended);
  call_count_ = std::ssize(calls_);
}

}  // namespace kiln
