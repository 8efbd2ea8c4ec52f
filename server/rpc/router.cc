#include "server/rpc/router.h"

#include <grpcpp/support/method_handler.h>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/limits.h"

namespace kiln {

// This is what protoc's base classes do.
void Router::AddStream(absl::string_view rpc, const Method& method, Handler handler) {
  using grpc::ByteBuffer;
  using grpc::internal::RpcServiceMethod;
  const auto serve = [method, handler = std::move(handler)](
                         Router* router, grpc::ServerContext* context, Call::Stream* stream) {
    return router->Serve(method, handler, *context, *stream);
  };
  services_.emplace(rpc.substr(0, rpc.find('/')));
  AddMethod(new RpcServiceMethod(
      paths_.emplace_back(absl::StrCat("/", rpc)).c_str(), RpcServiceMethod::BIDI_STREAMING,
      new grpc::internal::BidiStreamingHandler<Router, ByteBuffer, ByteBuffer>(serve, this)));
}

grpc::Status Router::Serve(const Method& method, const Handler& handler,
                           grpc::ServerContext& context, Call::Stream& stream) {
  Call call(method, context, stream, gate_, stalls_);
  const absl::Cleanup leave = [&] { --calls_; };
  absl::Status status = ++calls_ > LimitOf(Limit::kCalls)
                            ? OverLimit(Limit::kCalls, "the number of calls")
                            : gate_.Authorize(method, BearerToken(call.Header("authorization")));
  if (status.ok()) status = handler(call);
  return call.Finish(status);
}

}  // namespace kiln
