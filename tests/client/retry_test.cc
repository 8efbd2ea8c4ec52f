// What the client makes of a daemon that fails in chosen ways.
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <functional>

#include "absl/strings/str_cat.h"
#include "client/client.h"
#include "proto/kiln.grpc.pb.h"
#include "tests/support/status_matchers.h"

namespace kiln::client {
namespace {

using absl::StatusCode;
using Writer = grpc::ServerWriter<v1::RunResponse>;

grpc::Status Broken() { return {grpc::StatusCode::UNAVAILABLE, "broken"}; }

void WriteResult(Writer& writer, uint64_t content_bytes = 0) {
  v1::RunResponse response;
  response.mutable_result()->mutable_tensor()->set_dtype(proto::DT_FLOAT);
  response.mutable_result()->set_content_bytes(content_bytes);
  writer.Write(response);
}

grpc::Status WriteEnd(Writer& writer) {
  v1::RunResponse response;
  response.mutable_end();
  writer.Write(response);
  return grpc::Status::OK;
}

class RetryTest : public testing::Test, public v1::Kiln::Service {
 protected:
  // Runs a graph with one fetch. `script` answers each attempt, counted from 1.
  absl::Status RunAgainst(std::function<grpc::Status(int attempt, Writer&)> script) {
    script_ = std::move(script);
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    builder.RegisterService(this);
    const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
    const Client client(absl::StrCat("127.0.0.1:", port));
    return client.Run(graph_, {.fetches = {"y"}}).Collect().status();
  }

  grpc::Status GetGraph(grpc::ServerContext*, const v1::GetGraphRequest* request,
                        v1::GraphInfo* info) override {
    info->set_graph_id(request->graph_id());
    info->set_stateless(stateless_);
    return grpc::Status::OK;
  }

  grpc::Status Run(grpc::ServerContext*, const v1::RunRequest*, Writer* writer) override {
    return script_(++attempts_, *writer);
  }

  const Graph graph_{"any bytes"};
  bool stateless_ = true;
  std::function<grpc::Status(int, Writer&)> script_;
  std::atomic<int> attempts_ = 0;
};

TEST_F(RetryTest, AStatelessRunIsRepeated) {
  EXPECT_THAT(RunAgainst([](int attempt, Writer& writer) {
                if (attempt == 1) return Broken();
                WriteResult(writer);
                return WriteEnd(writer);
              }),
              IsOk());
  EXPECT_EQ(attempts_, 2);
}

TEST_F(RetryTest, ButNotForEver) {
  EXPECT_THAT(RunAgainst([](int, Writer&) { return Broken(); }),
              StatusIs(StatusCode::kUnavailable));
  EXPECT_EQ(attempts_, 1 + ClientOptions().max_retries);
}

TEST_F(RetryTest, ARunWithStateIsNot) {
  stateless_ = false;
  EXPECT_THAT(RunAgainst([](int, Writer&) { return Broken(); }),
              StatusIs(StatusCode::kUnavailable));
  EXPECT_EQ(attempts_, 1);
}

TEST_F(RetryTest, NorOneThatHasGivenAResult) {
  EXPECT_THAT(RunAgainst([](int, Writer& writer) {
                WriteResult(writer);
                return Broken();
              }),
              StatusIs(StatusCode::kUnavailable));
  EXPECT_EQ(attempts_, 1);
}

TEST_F(RetryTest, AStreamWithoutAnEndIsNoSuccess) {
  EXPECT_THAT(RunAgainst([](int, Writer& writer) {
                WriteResult(writer);
                return grpc::Status::OK;
              }),
              StatusIs(StatusCode::kInternal, "before the run ended"));
}

TEST_F(RetryTest, NorIsOneWithHalfAResult) {
  EXPECT_THAT(RunAgainst([](int, Writer& writer) {
                WriteResult(writer, /*content_bytes=*/4);
                return WriteEnd(writer);
              }),
              StatusIs(StatusCode::kInternal, "too few results"));
}

}  // namespace
}  // namespace kiln::client
