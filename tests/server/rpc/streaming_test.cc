// Our API from end to end: the client library against a daemon.
#include <atomic>
#include <cmath>
#include <random>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/server/rpc/daemon_fixture.h"

namespace kiln {
namespace {

using absl::StatusCode;
using client::Client;
using client::Result;
using client::ResultStream;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

using StreamingTest = DaemonTest;

std::string Describe(const Result& result) {
  return absl::StrCat(result.name, " ", result.device, " #", result.cluster, " ",
                      PrintElements(result.value, 4));
}

// The one scalar that `stream` holds, or NaN.
double OnlyValue(ResultStream stream) {
  const absl::StatusOr<std::vector<Result>> results = stream.Collect();
  EXPECT_THAT(results, IsOk());
  return results.ok() && results->size() == 1 ? results->front().value.DoubleAt(0) : NAN;
}

TEST_F(StreamingTest, ResultsSayWhereTheyWereComputed) {
  ASSERT_OK_AND_ASSIGN(const auto results, NewClient().Run(TwoTowers(), TwoTowersSpec()).Collect());
  ASSERT_EQ(results.size(), 3);
  EXPECT_EQ(Describe(results[0]), "MatMul0 /device:CPU:0 #0 7, 10, 15, 22");
  EXPECT_EQ(Describe(results[1]), "MatMul1 /device:CPU:1 #1 4, 0, 0, 1");
  EXPECT_EQ(Describe(results[2]), "MatMulCombined /device:CPU:1 #2 28, 10, 60, 22");
}

// Any other order of events would hang: each of the first two clusters waits for the other to have
// started, and Device1 then waits for the client to have Device0's result.
TEST_F(StreamingTest, ClustersOverlapAndAnEarlyResultArrivesBeforeALaterIsComputed) {
  absl::Notification started[2];
  absl::Notification client_has_first;
  spies_.before_run = [&](int device, const RunHooks&) {
    if (!started[device].HasBeenNotified()) started[device].Notify();
    started[1 - device].WaitForNotification();
    if (device == 1) client_has_first.WaitForNotification();
    return absl::OkStatus();
  };
  std::vector<std::string> order;
  for (const absl::StatusOr<Result>& result : NewClient().Run(TwoTowers(), TwoTowersSpec())) {
    if (order.empty()) client_has_first.Notify();
    order.push_back(result.ok() ? result->name : result.status().ToString());
  }
  EXPECT_THAT(order, ElementsAre("MatMul0", "MatMul1", "MatMulCombined"));
}

TEST_F(StreamingTest, AFailureFollowsTheResultsBeforeIt) {
  client::RunSpec spec = TwoTowersSpec();
  spec.feeds[1].second = MakeTensor(DType::kF32, {1, 1}, {1});
  std::vector<absl::Status> statuses;
  for (const auto& result : NewClient().Run(TwoTowers(), spec)) statuses.push_back(result.status());
  EXPECT_THAT(statuses, ElementsAre(IsOk(), IsOk(),
                                    StatusIs(StatusCode::kInvalidArgument, "MatMulCombined")));
}

TEST_F(StreamingTest, PatternsPlaceNodes) {
  client::RunSpec spec = TwoTowersSpec();
  spec.place = {{"MatMul*", "Device0"}};
  ASSERT_OK_AND_ASSIGN(const auto results, NewClient().Run(TwoTowers(), spec).Collect());
  for (const Result& result : results) EXPECT_EQ(result.device, "/device:CPU:0");
  spec.place = {{"encoder/*", "Device0"}};
  EXPECT_THAT(NewClient().Run(TwoTowers(), spec).Collect(),
              StatusIs(StatusCode::kInvalidArgument, "encoder/*"));
}

TEST_F(StreamingTest, GraphsAndTensorsTravelInChunks) {
  std::mt19937 random(1);
  for (const size_t chunk_bytes : {1, 7, 24, 1000}) {
    Restart({});
    for (const Tensor& x :
         {RandomTensor({DType::kF32, {2, 3}}, random), RandomTensor({DType::kI16, {501}}, random),
          RandomTensor({DType::kF32, {0, 3}}, random),
          Tensor::FromStrings({3}, {"", std::string(200, '\xff'), "kiln"})}) {
      ASSERT_OK_AND_ASSIGN(
          const auto results,
          NewClient({.chunk_bytes = chunk_bytes}).Run(Echo(x.dtype()), EchoSpec(x)).Collect());
      EXPECT_TRUE(Identical(results.at(0).value, x)) << chunk_bytes << " " << Print(x.type());
    }
    ASSERT_OK_AND_ASSIGN(
        const auto results,
        NewClient({.chunk_bytes = chunk_bytes}).Run(TwoTowers(), TwoTowersSpec()).Collect());
    EXPECT_THAT(results.at(2).value.ToDoubles(), ElementsAre(28, 10, 60, 22));
  }
}

TEST_F(StreamingTest, CancellingStopsTheWork) {
  StallNextCluster();
  ResultStream stream = NewClient().Run(Echo(), EchoSpec(Scalar(1)));
  stalled_.WaitForNotification();
  stream.Cancel();
  EXPECT_THAT(stream.Collect(), StatusIs(StatusCode::kCancelled));
  stopped_.WaitForNotification();
}

TEST_F(StreamingTest, DroppingAStreamStopsTheWork) {
  StallNextCluster();
  {
    const ResultStream stream = NewClient().Run(Echo(), EchoSpec(Scalar(1)));
    stalled_.WaitForNotification();
  }
  stopped_.WaitForNotification();
  EXPECT_EQ(OnlyValue(NewClient().Run(Echo(), EchoSpec(Scalar(2)))), 2);
}

TEST_F(StreamingTest, ADeadlineStopsTheWork) {
  std::atomic<bool> stopped = false;
  spies_.before_run = [&](int, const RunHooks& hooks) {
    while (hooks.interrupted().ok()) std::this_thread::yield();
    stopped = true;
    return hooks.interrupted();
  };
  client::RunSpec spec = EchoSpec(Scalar(1));
  // A deadline may pass before the work starts, and then a longer one is tried.
  for (spec.timeout = absl::Milliseconds(10); !stopped; spec.timeout *= 2) {
    EXPECT_THAT(NewClient().Run(Echo(), spec).Collect(), StatusIs(StatusCode::kDeadlineExceeded));
  }
  daemon_.reset();
}

TEST_F(StreamingTest, StoppingTheDaemonEndsARunWithAnError) {
  StallNextCluster();
  ResultStream stream = NewClient({.max_retries = 0}).Run(Echo(), EchoSpec(Scalar(1)));
  stalled_.WaitForNotification();
  std::thread stopper([&] { daemon_->Stop(absl::ZeroDuration()); });
  EXPECT_THAT(stream.Collect(), Not(IsOk()));
  stopper.join();
  EXPECT_TRUE(stopped_.HasBeenNotified());
}

TEST_F(StreamingTest, BadRequestsLeaveTheDaemonServing) {
  for (const size_t chunk_bytes : {2, 1 << 20}) {
    const Client client = NewClient({.chunk_bytes = chunk_bytes});
    const auto run = [&](const client::Graph& graph, const client::RunSpec& spec) {
      return client.Run(graph, spec).Collect().status();
    };
    const auto invalid = [](const char* text) {
      return StatusIs(StatusCode::kInvalidArgument, text);
    };
    const client::RunSpec echo = EchoSpec(Scalar(1));
    EXPECT_THAT(run(client::Graph(std::string(Echo().bytes().substr(0, 25))), echo),
                invalid("truncated"));
    EXPECT_THAT(run(client::Graph("node { name: 'y' op: 'Neg' input: 'y' }"), echo),
                invalid("cycle"));
    EXPECT_THAT(run(client::Graph("node { name: 'y' op: 'Magic' }"), {.fetches = {"y"}}),
                StatusIs(StatusCode::kUnimplemented, "Magic"));
    EXPECT_THAT(run(Echo(), {.fetches = {"y"}}), invalid("\"x\""));
    EXPECT_THAT(run(Echo(DType::kI32), echo), invalid("\"x\""));
    EXPECT_THAT(run(Echo(), EchoSpec({})), invalid("no tensor"));
    EXPECT_THAT(run(Echo(), {.fetches = {std::string(100'000, '%')}}),
                StatusIs(StatusCode::kNotFound, "no node"));
    EXPECT_EQ(OnlyValue(client.Run(Echo(), echo)), 1);
  }
}

TEST_F(StreamingTest, AnEvictedGraphIsRegisteredAgain) {
  for (const size_t chunk_bytes : {16, 1 << 20}) {
    Restart({.graphs = {.entries = 1}});
    const Client client = NewClient({.chunk_bytes = chunk_bytes});
    ASSERT_THAT(client.Register(Echo()), IsOk());
    ASSERT_THAT(client.Register(TwoTowers()), IsOk());
    EXPECT_EQ(OnlyValue(client.Run(Echo(), EchoSpec(Scalar(3)))), 3);
    EXPECT_THAT(daemon_->metrics().Text(), HasSubstr(R"(code="NOT_FOUND",method="Run"} 1)"));
  }
}

TEST_F(StreamingTest, ThreadsShareAClient) {
  const Client client = NewClient();
  ASSERT_OK_AND_ASSIGN(const client::Pipeline pipeline, client.OpenPipeline(Echo()));
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 8; ++thread) {
    threads.emplace_back([&, thread] {
      for (int i = thread * 20; i < thread * 20 + 20; ++i) {
        EXPECT_EQ(OnlyValue(client.Run(Echo(), EchoSpec(Scalar(i)))), i);
        EXPECT_EQ(OnlyValue(pipeline.Submit(EchoSpec(Scalar(-i)))), -i);
      }
    });
  }
}

TEST_F(StreamingTest, APipelineTakesManyRunsBeforeAnyIsRead) {
  ASSERT_OK_AND_ASSIGN(const client::Pipeline pipeline,
                       NewClient({.chunk_bytes = 3}).OpenPipeline(Echo()));
  ResultStream bad = pipeline.Submit({.feeds = {{"x", Scalar(0)}}, .fetches = {"absent"}});
  std::vector<ResultStream> streams;
  for (int i = 0; i < 1000; ++i) streams.push_back(pipeline.Submit(EchoSpec(Scalar(i))));
  for (int i = 1000; i-- > 0;) EXPECT_EQ(OnlyValue(std::move(streams[i])), i);
  EXPECT_THAT(bad.Collect(), StatusIs(StatusCode::kNotFound, "absent"));
}

TEST_F(StreamingTest, APipelinedRunOvertakesAnotherWhichIsThenCancelled) {
  StallNextCluster();
  ASSERT_OK_AND_ASSIGN(const client::Pipeline pipeline, NewClient().OpenPipeline(Echo()));
  ResultStream slow = pipeline.Submit(EchoSpec(Scalar(1)));
  stalled_.WaitForNotification();
  EXPECT_EQ(OnlyValue(pipeline.Submit(EchoSpec(Scalar(2)))), 2);
  slow.Cancel();
  EXPECT_THAT(slow.Collect(), StatusIs(StatusCode::kCancelled));
  stopped_.WaitForNotification();
  EXPECT_EQ(OnlyValue(pipeline.Submit(EchoSpec(Scalar(3)))), 3);
}

TEST_F(StreamingTest, APipelineKeepsItsGraphButNotABrokenStream) {
  Restart({.graphs = {.entries = 1}});
  ASSERT_OK_AND_ASSIGN(const client::Pipeline pipeline, NewClient().OpenPipeline(Echo()));
  EXPECT_EQ(OnlyValue(pipeline.Submit(EchoSpec(Scalar(1)))), 1);
  ASSERT_THAT(NewClient().Register(TwoTowers()), IsOk());
  EXPECT_EQ(OnlyValue(pipeline.Submit(EchoSpec(Scalar(2)))), 2);
  daemon_.reset();
  for (int i = 0; i < 2; ++i)
    EXPECT_THAT(pipeline.Submit(EchoSpec(Scalar(3))).Collect(), Not(IsOk()));
}

}  // namespace
}  // namespace kiln
