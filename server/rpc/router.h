#pragma once

#include <functional>
#include <set>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "server/gate/request.h"
#include "server/rpc/call.h"

namespace kiln {

struct Rpc {
  using Handler = std::function<absl::Status(Call&)>;

  Method method;
  bool takes_one;  // Message, which has come by the time that its handler is called.
  Handler handler;
};

// Every gRPC method but those of the health service. None can be added without saying who may call
// it.
class Router {
 public:
  // `name` is "PACKAGE.SERVICE/METHOD". This kind of handler reads and writes for itself.
  void AddStream(absl::string_view name, const Method& method, Rpc::Handler handler) {
    Add(name, {method, /*takes_one=*/false, std::move(handler)});
  }

  // For a method that takes one message. `handle` is called as (Call&, In&), and writes.
  template <typename In, typename Handle>
  void AddDownload(absl::string_view name, const Method& method, Handle handle) {
    const auto handler = [handle = std::move(handle)](Call& call) -> absl::Status {
      In in;
      KILN_RETURN_IF_ERROR(call.ReadOnly(in));
      return handle(call, in);
    };
    Add(name, {method, /*takes_one=*/true, handler});
  }

  // For one that gives one too. `handle` is called as (Request&, In&, Out&), and fills in the last,
  // which is a message or a cord of one.
  template <typename In, typename Out, typename Handle>
  void AddUnary(absl::string_view name, const Method& method, Handle handle) {
    AddDownload<In>(name, method, [handle = std::move(handle)](Call& call, In& in) -> absl::Status {
      Out out;
      KILN_RETURN_IF_ERROR(handle(call.request(), in, out));
      return call.WriteLast(out);
    });
  }

  const Rpc* Find(const std::string& path) const;  // "/" and its `name`. Null if there is none.
  const std::set<std::string>& services() const { return services_; }

 private:
  void Add(absl::string_view name, Rpc rpc);

  absl::flat_hash_map<std::string, Rpc> rpcs_;
  std::set<std::string> services_;
};

}  // namespace kiln
