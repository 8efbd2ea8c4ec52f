#include "tests/server/rpc/daemon_fixture.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <thread>

#include "client/graph_builder.h"

namespace kiln {

client::Graph TwoTowers() {
  const client::Attrs floats = {{"T", DType::kF32}};
  client::GraphBuilder builder;
  builder.Placeholder("a", DType::kF32, {-1, -1});
  builder.Placeholder("b", DType::kF32, {-1, -1});
  builder.SetDevice("Device0");
  builder.Op("MatMul0", "MatMul", {"a", "a"}, floats);
  builder.SetDevice("Device1");
  builder.Op("MatMul1", "MatMul", {"b", "b"}, floats);
  builder.Op("MatMulCombined", "MatMul", {"MatMul0", "MatMul1"}, floats);
  return builder.Build();
}

client::RunSpec TwoTowersSpec() {
  return {.feeds = {{"a", MakeTensor(DType::kF32, {2, 2}, {1, 2, 3, 4})},
                    {"b", MakeTensor(DType::kF32, {2, 2}, {2, 0, 0, 1})}},
          .fetches = {"MatMul0", "MatMul1", "MatMulCombined"}};
}

client::Graph Echo(DType dtype) {
  client::GraphBuilder builder;
  builder.Op("x", "Placeholder", {}, {{"dtype", dtype}});
  builder.Op("y", "Identity", {"x"}, {{"T", dtype}});
  return builder.Build();
}

client::RunSpec EchoSpec(const Tensor& x) { return {.feeds = {{"x", x}}, .fetches = {"y"}}; }

Tensor Scalar(double value) { return MakeTensor(DType::kF32, {}, {value}); }

DaemonTest::DaemonTest() : engine_(NewSpiedEngine(spies_)) { Restart({}); }

void DaemonTest::Restart(DaemonOptions options) {
  options.listen = "127.0.0.1:0";
  daemon_ = Daemon::Start(*engine_, options).value();
}

client::Client DaemonTest::NewClient(const client::ClientOptions& options) const {
  return client::Client(daemon_->address(), options);
}

std::shared_ptr<grpc::Channel> DaemonTest::NewChannel() const {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(daemon_->address(), grpc::InsecureChannelCredentials(),
                                   arguments);
}

void DaemonTest::StallNextCluster() {
  spies_.before_run = [this](int, const RunHooks& hooks) {
    if (stalled_.HasBeenNotified()) return absl::OkStatus();
    stalled_.Notify();
    absl::Status status;
    while ((status = hooks.interrupted()).ok()) std::this_thread::yield();
    stopped_.Notify();
    return status;
  };
}

}  // namespace kiln
