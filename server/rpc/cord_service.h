// Services that answer with cords, so that a tensor goes from its own memory to the socket.
#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/method_handler.h>

#include "absl/strings/cord.h"

namespace kiln {

// Shares the bytes of `message`, unless they are few.
grpc::ByteBuffer ToByteBuffer(const absl::Cord& message);

// Registers handlers as protoc's base classes do, but takes the types from each handler. So one may
// give a grpc::ByteBuffer in place of its response. A path is "/PACKAGE.SERVICE/METHOD".
template <typename Self>
class CordService : public grpc::Service {
 protected:
  template <typename... Args>
  using Handler = grpc::Status (Self::*)(grpc::ServerContext*, Args...);

  template <typename In, typename Out>
  void Route(const char* path, Handler<const In*, Out*> handler) {
    Add<grpc::internal::RpcMethodHandler<Self, In, Out>>(path, Method::NORMAL_RPC, handler);
  }
  template <typename In, typename Out>
  void RouteUpload(const char* path, Handler<grpc::ServerReader<In>*, Out*> handler) {
    Add<grpc::internal::ClientStreamingHandler<Self, In, Out>>(path, Method::CLIENT_STREAMING,
                                                               handler);
  }
  template <typename In, typename Out>
  void RouteDownload(const char* path, Handler<const In*, grpc::ServerWriter<Out>*> handler) {
    Add<grpc::internal::ServerStreamingHandler<Self, In, Out>>(path, Method::SERVER_STREAMING,
                                                               handler);
  }
  template <typename In, typename Out>
  void RouteDuplex(const char* path, Handler<grpc::ServerReaderWriter<Out, In>*> handler) {
    Add<grpc::internal::BidiStreamingHandler<Self, In, Out>>(path, Method::BIDI_STREAMING, handler);
  }

 private:
  using Method = grpc::internal::RpcServiceMethod;

  template <typename Adapter, typename Member>
  void Add(const char* path, Method::RpcType type, Member handler) {
    AddMethod(new Method(path, type, new Adapter(handler, static_cast<Self*>(this))));
  }
};

}  // namespace kiln
