#include <thread>

#include "absl/strings/match.h"
#include "client/graph_builder.h"
#include "proto/kiln.grpc.pb.h"
#include "proto/tensor_codec.h"
#include "server/rpc/session_table.h"
#include "tests/server/rpc/daemon_fixture.h"
#include "tests/support/scoped_limit.h"

namespace kiln {
namespace {

using absl::StatusCode;

TEST_F(DaemonTest, ShedsWhatDoesNotFit) {
  for (const auto& [limit, flag] :
       {std::pair{Limit::kQueue, "--max-queue"}, {Limit::kCalls, "--max-calls"}}) {
    absl::Notification running;
    absl::Notification let_go;
    spies_.before_run = [&](int, const RunHooks&) {
      running.Notify();
      let_go.WaitForNotification();
      return absl::OkStatus();
    };
    client::ResultStream first = NewClient().Run(Echo(), EchoSpec(Scalar(1)));
    running.WaitForNotification();
    const ScopedLimit one(limit, 1);
    EXPECT_THAT(NewClient().Run(Echo(), EchoSpec(Scalar(2))).Collect(),
                StatusIs(StatusCode::kResourceExhausted, flag));
    EXPECT_THAT(NewClient().CheckHealth(), IsOk());
    let_go.Notify();
    EXPECT_THAT(first.Collect(), IsOk());
  }
}

TEST_F(DaemonTest, CancelsACallWhoseClientDoesNotRead) {
  const ScopedLimit stall(Limit::kStallSeconds, 1);
  v1::RunRequest request;
  request.set_graph_def(std::string(Echo().bytes()));
  request.add_fetches("y");
  request.set_chunk_bytes(64 << 10);
  v1::Feed& feed = *request.add_feeds();
  feed.set_name("x");
  EncodeType({DType::kF32, {16 << 20}}, *feed.mutable_tensor());  // Zeros.
  grpc::ClientContext context;
  const auto stub = v1::Kiln::NewStub(NewChannel());
  const auto reader = stub->Run(&context, request);
  while (!absl::StrContains(daemon_->metrics().Text(), R"({code="CANCELLED",method="Run"} 1)")) {
    absl::SleepFor(absl::Milliseconds(10));
  }
  for (v1::RunResponse response; reader->Read(&response);) EXPECT_FALSE(response.has_end());
  EXPECT_EQ(reader->Finish().error_code(), grpc::StatusCode::CANCELLED);
}

class SessionTableTest : public testing::Test {
 protected:
  absl::StatusOr<std::string> Open(absl::Duration later = {}) {
    return table_.Add(std::make_shared<MasterSession>(*engine_, OpGraph(), proto::ConfigProto()),
                      absl::Now() + later);
  }

  Spies spies_;
  const std::unique_ptr<Engine> engine_ = NewSpiedEngine(spies_);
  SessionTable table_;
};

TEST_F(SessionTableTest, RefusesNewSessionsUntilOneIsLongIdle) {
  const ScopedLimit two(Limit::kSessions, 2);
  ASSERT_OK_AND_ASSIGN(const std::string busy, Open());
  ASSERT_OK_AND_ASSIGN(const std::string idle, Open());
  EXPECT_THAT(Open(), StatusIs(StatusCode::kResourceExhausted, "--max-sessions"));
  const auto in_use = table_.Find(busy);
  EXPECT_THAT(Open(2 * SessionTable::kYieldAfter), IsOk());
  EXPECT_THAT(table_.Find(idle), StatusIs(StatusCode::kAborted));
  EXPECT_THAT(table_.Find(busy), IsOk());
}

TEST_F(SessionTableTest, ClosesThoseThatAreIdlePastTheLimit) {
  const ScopedLimit hour(Limit::kIdleSeconds, 3600);
  ASSERT_OK_AND_ASSIGN(const std::string busy, Open());
  ASSERT_OK_AND_ASSIGN(const std::string idle, Open());
  const auto in_use = table_.Find(busy);
  table_.Expire(absl::Now() + absl::Minutes(59));
  EXPECT_THAT(table_.List(), testing::SizeIs(2));
  table_.Expire(absl::Now() + absl::Minutes(61));
  EXPECT_THAT(table_.Find(idle), StatusIs(StatusCode::kAborted, "--max-idle-seconds"));
  EXPECT_THAT(table_.Find(busy), IsOk());
}

}  // namespace
}  // namespace kiln
