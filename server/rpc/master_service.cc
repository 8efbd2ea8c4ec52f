#include <cstdint>
#include <deque>
#include <random>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/memory.h"
#include "base/status.h"
#include "compiler/import/graph_def.h"
#include "proto/streaming/splice.h"
#include "server/rpc/call.h"
#include "server/rpc/cord_service.h"
#include "server/rpc/errors.h"
#include "server/rpc/master_session.h"
#include "server/rpc/services.h"

namespace kiln {
namespace {

using grpc::ServerContext;

uint64_t RandomBits() {
  std::random_device random;
  return uint64_t{random()} << 32 | random();
}

absl::Status UnknownSession(const std::string& handle) {
  return absl::AbortedError(
      absl::StrCat("session \"", handle,
                   "\" is unknown: it was closed or dropped as the least recently used, or the "
                   "daemon has restarted"));
}

absl::Status Answer(const absl::StatusOr<absl::Cord>& message, grpc::ByteBuffer& response) {
  if (message.ok()) response = ToByteBuffer(*message);
  return message.status();
}

// A client that loses its connection sends a request again under the same id. Refusing it keeps a
// step from running twice. Thread-safe.
class RecentRequests {
 public:
  absl::Status Admit(int64_t id) ABSL_LOCKS_EXCLUDED(mu_) {
    constexpr size_t kCapacity = 100'000;
    if (id == 0) return absl::OkStatus();
    absl::MutexLock lock(&mu_);
    if (!ids_.insert(id).second) {
      return absl::AbortedError(absl::StrCat("request ", id, " was already received"));
    }
    order_.push_back(id);
    if (order_.size() > kCapacity) {
      ids_.erase(order_.front());
      order_.pop_front();
    }
    return absl::OkStatus();
  }

 private:
  absl::Mutex mu_;
  absl::flat_hash_set<int64_t> ids_ ABSL_GUARDED_BY(mu_);
  std::deque<int64_t> order_ ABSL_GUARDED_BY(mu_);
};

class MasterService final : public CordService<MasterService> {
 public:
  MasterService(Engine& engine, Metrics& metrics, RegistryLimits limits)
      : engine_(engine), metrics_(metrics), sessions_(limits) {
    Route("/tensorflow.MasterService/CreateSession", &MasterService::CreateSession);
    Route("/tensorflow.MasterService/ExtendSession", &MasterService::ExtendSession);
    Route("/tensorflow.MasterService/PartialRunSetup", &MasterService::PartialRunSetup);
    Route("/tensorflow.MasterService/RunStep", &MasterService::RunStep);
    Route("/tensorflow.MasterService/CloseSession", &MasterService::CloseSession);
    Route("/tensorflow.MasterService/ListDevices", &MasterService::ListDevices);
    Route("/tensorflow.MasterService/Reset", &MasterService::Reset);
    Route("/tensorflow.MasterService/MakeCallable", &MasterService::MakeCallable);
    Route("/tensorflow.MasterService/RunCallable", &MasterService::RunCallable);
    Route("/tensorflow.MasterService/ReleaseCallable", &MasterService::ReleaseCallable);
  }

 private:
  grpc::Status CreateSession(ServerContext*, const proto::CreateSessionRequest* request,
                             proto::CreateSessionResponse* response) {
    return Handle("CreateSession", [&] {
      KILN_ASSIGN_OR_RETURN(OpGraph graph,
                            ImportGraphDef(std::move(*Take(request).mutable_graph_def())));
      const int64_t bytes = GraphBytes(graph);
      // Random, so that a handle from before a restart finds nobody else's session.
      response->set_session_handle(absl::StrFormat("%016x%016x", RandomBits(), RandomBits()));
      sessions_.Add(response->session_handle(),
                    std::make_shared<MasterSession>(engine_, std::move(graph), request->config()),
                    bytes);
      return absl::OkStatus();
    });
  }

  grpc::Status ExtendSession(ServerContext*, const proto::ExtendSessionRequest* request,
                             proto::ExtendSessionResponse* response) {
    return Handle("ExtendSession", [&] {
      KILN_ASSIGN_OR_RETURN(const auto session, Find(request->session_handle()));
      KILN_ASSIGN_OR_RETURN(const int64_t version,
                            session->Extend(std::move(*Take(request).mutable_graph_def()),
                                            request->current_graph_version()));
      sessions_.Resize(request->session_handle(), GraphBytes(*session->graph()));
      response->set_new_graph_version(version);
      return absl::OkStatus();
    });
  }

  grpc::Status PartialRunSetup(ServerContext*, const proto::PartialRunSetupRequest* request,
                               proto::PartialRunSetupResponse* response) {
    return Handle("PartialRunSetup", [&] {
      KILN_RETURN_IF_ERROR(recent_.Admit(request->request_id()));
      KILN_ASSIGN_OR_RETURN(const auto session, Find(request->session_handle()));
      KILN_ASSIGN_OR_RETURN(*response->mutable_partial_run_handle(),
                            session->SetUpPartialRun(*request));
      return absl::OkStatus();
    });
  }

  grpc::Status RunStep(ServerContext* context, const proto::RunStepRequest* request,
                       grpc::ByteBuffer* response) {
    const bool errors_in_body = request->store_errors_in_response_body();
    grpc::Status status = Handle("RunStep", [&] {
      KILN_RETURN_IF_ERROR(recent_.Admit(request->request_id()));
      KILN_ASSIGN_OR_RETURN(const auto session, Find(request->session_handle()));
      CallWatch watch(*context);
      return Answer(session->RunStep(Take(request), [&] { return watch.Poll(); }), *response);
    });
    if (status.ok() || !errors_in_body) return status;
    proto::RunStepResponse failure;
    failure.set_status_code(status.error_code());
    failure.set_status_error_message(status.error_message());
    *response = ToByteBuffer(Serialized(failure));
    return grpc::Status::OK;
  }

  grpc::Status CloseSession(ServerContext*, const proto::CloseSessionRequest* request,
                            proto::CloseSessionResponse*) {
    return Handle("CloseSession", [&] {
      const std::shared_ptr<MasterSession> session = sessions_.Remove(request->session_handle());
      if (session == nullptr) return UnknownSession(request->session_handle());
      session->Close();
      return absl::OkStatus();
    });
  }

  grpc::Status ListDevices(ServerContext*, const proto::ListDevicesRequest* request,
                           proto::ListDevicesResponse* response) {
    return Handle("ListDevices", [&] {
      if (!request->session_handle().empty()) {
        KILN_RETURN_IF_ERROR(Find(request->session_handle()).status());
      }
      for (const DeviceName& name : engine_.devices()) {
        proto::DeviceAttributes& device = *response->add_local_device();
        device.set_name(FullName(name));
        device.set_device_type(name.type);
        device.set_memory_limit(MaxAllocationBytes());
        device.set_incarnation(incarnation_ + response->local_device_size());
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Reset(ServerContext*, const proto::ResetRequest* request, proto::ResetResponse*) {
    return Handle("Reset", [&] {
      for (const auto& session : sessions_.RemoveAll()) session->Close();
      if (request->container().empty()) engine_.shared_resources().Clear("");
      for (const std::string& container : request->container())
        engine_.shared_resources().Clear(container);
      return absl::OkStatus();
    });
  }

  grpc::Status MakeCallable(ServerContext*, const proto::MakeCallableRequest* request,
                            proto::MakeCallableResponse* response) {
    return Handle("MakeCallable", [&] {
      KILN_RETURN_IF_ERROR(recent_.Admit(request->request_id()));
      KILN_ASSIGN_OR_RETURN(const auto session, Find(request->session_handle()));
      KILN_ASSIGN_OR_RETURN(const int64_t handle, session->MakeCallable(request->options()));
      response->set_handle(handle);
      return absl::OkStatus();
    });
  }

  grpc::Status RunCallable(ServerContext* context, const proto::RunCallableRequest* request,
                           grpc::ByteBuffer* response) {
    return Handle("RunCallable", [&] {
      KILN_RETURN_IF_ERROR(recent_.Admit(request->request_id()));
      KILN_ASSIGN_OR_RETURN(const auto session, Find(request->session_handle()));
      CallWatch watch(*context);
      return Answer(session->RunCallable(Take(request), [&] { return watch.Poll(); }), *response);
    });
  }

  grpc::Status ReleaseCallable(ServerContext*, const proto::ReleaseCallableRequest* request,
                               proto::ReleaseCallableResponse*) {
    return Handle("ReleaseCallable", [&] {
      KILN_ASSIGN_OR_RETURN(const auto session, Find(request->session_handle()));
      return session->ReleaseCallable(request->handle());
    });
  }

  grpc::Status Handle(absl::string_view method, absl::FunctionRef<absl::Status()> body) {
    return Serve(metrics_, method, [&] { return WithNodeTag(body()); });
  }

  absl::StatusOr<std::shared_ptr<MasterSession>> Find(const std::string& handle) {
    if (std::shared_ptr<MasterSession> session = sessions_.Find(handle)) return session;
    return UnknownSession(handle);
  }

  Engine& engine_;
  Metrics& metrics_;
  const uint64_t incarnation_ = RandomBits();
  Registry<MasterSession> sessions_;
  RecentRequests recent_;
};

}  // namespace

std::unique_ptr<grpc::Service> NewMasterService(Engine& engine, Metrics& metrics,
                                                RegistryLimits sessions) {
  return std::make_unique<MasterService>(engine, metrics, sessions);
}

}  // namespace kiln
