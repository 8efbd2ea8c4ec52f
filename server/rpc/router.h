#pragma once

#include <grpcpp/impl/service_type.h>

#include <atomic>
#include <deque>
#include <functional>
#include <set>
#include <string>
#include <utility>

#include "base/status.h"
#include "server/gate/gate.h"
#include "server/rpc/call.h"
#include "server/rpc/stall_watch.h"

namespace kiln {

// Every gRPC method but those of the health service. Each call passes the gate on its way to its
// handler, so a method cannot be added without saying who may call it.
class Router : public grpc::Service {
 public:
  using Handler = std::function<absl::Status(Call&)>;

  explicit Router(Gate& gate) : gate_(gate) {}

  // `rpc` is "PACKAGE.SERVICE/METHOD". This kind of handler reads and writes for itself.
  void AddStream(absl::string_view rpc, const Method& method, Handler handler);

  // For a method that takes one message. `handle` is called as (Call&, In&), and writes.
  template <typename In, typename Handle>
  void AddDownload(absl::string_view rpc, const Method& method, Handle handle) {
    AddStream(rpc, method, [handle = std::move(handle)](Call& call) -> absl::Status {
      In in;
      KILN_RETURN_IF_ERROR(call.ReadOnly(in));
      return handle(call, in);
    });
  }

  // For one that gives one too. `handle` is called as (Request&, In&, Out&), and fills in the last,
  // which is a message or a cord of one.
  template <typename In, typename Out, typename Handle>
  void AddUnary(absl::string_view rpc, const Method& method, Handle handle) {
    AddDownload<In>(rpc, method, [handle = std::move(handle)](Call& call, In& in) -> absl::Status {
      Out out;
      KILN_RETURN_IF_ERROR(handle(call.request(), in, out));
      return call.WriteLast(out);
    });
  }

  const std::set<std::string>& services() const { return services_; }

 private:
  grpc::Status Serve(const Method& method, const Handler& handler, grpc::ServerContext& context,
                     Call::Stream& stream);

  Gate& gate_;
  StallWatch stalls_;
  std::deque<std::string> paths_;  // gRPC keeps pointers to these.
  std::set<std::string> services_;
  std::atomic<int> calls_ = 0;
};

}  // namespace kiln
