// No test here depends on timing: one that needs two things at once holds the first until the
// second has happened, and would hang if it could not.
#include <atomic>
#include <latch>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "server/engine/program.h"
#include "tests/compiler/partition/test_graph.h"
#include "tests/server/engine/spied_engine.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using enum absl::StatusCode;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

class ExecutorTest : public testing::Test {
 protected:
  // Runs `graph`, noting each fetch in `arrivals_` as "NAME=VALUE on DEVICE in CLUSTER".
  absl::Status Run(const TestGraph& graph, const ProgramSpec& spec,
                   const std::vector<Tensor>& feeds, const RunObserver& observer = {}) {
    KILN_ASSIGN_OR_RETURN(const auto program, Program::Create(*engine_, graph.Share(), spec));
    RunObserver noting = observer;
    noting.on_fetch = [&](const Fetched& fetched) {
      arrivals_.push_back(absl::StrCat(spec.fetches[fetched.index], "=", fetched.value.DoubleAt(0),
                                       " on ", fetched.device, " in ", fetched.cluster));
      if (observer.on_fetch) observer.on_fetch(fetched);
    };
    return program->Run(feeds, noting);
  }

  absl::Status RunTwoMatMuls(const RunObserver& observer = {}) {
    const auto cell = [](double value) { return Floats({1, 1}, {value}); };
    return Run(TwoMatMuls(/*fed=*/true),
               {{"a", "b", "c", "d"}, {"MatMulCombined", "MatMul1", "MatMul0"}},
               {cell(1), cell(2), cell(3), cell(4)}, observer);
  }

  Spies spies_;
  std::unique_ptr<Engine> engine_ = NewSpiedEngine(spies_);
  std::vector<std::string> arrivals_;
};

TEST_F(ExecutorTest, IndependentClustersAreInFlightAtOnce) {
  std::latch both_running(2);
  std::atomic<int> started = 0;
  spies_.before_run = [&](int, const RunHooks&) {
    if (++started <= 2) both_running.arrive_and_wait();
    return absl::OkStatus();
  };
  ASSERT_THAT(RunTwoMatMuls(), IsOk());
  EXPECT_THAT(arrivals_, UnorderedElementsAre("MatMul0=2 on 0 in 0", "MatMul1=12 on 1 in 1",
                                              "MatMulCombined=24 on 1 in 2"));
}

TEST_F(ExecutorTest, AnEarlyResultArrivesBeforeALaterOneIsComputed) {
  absl::Notification arrived;
  spies_.before_run = [&](int device, const RunHooks&) {
    if (device == 0) arrived.WaitForNotification();
    return absl::OkStatus();
  };
  const auto on_fetch = [&](const Fetched& fetched) {
    if (fetched.cluster == 1) arrived.Notify();
  };
  ASSERT_THAT(RunTwoMatMuls({.on_fetch = on_fetch}), IsOk());
  EXPECT_THAT(arrivals_, ElementsAre("MatMul1=12 on 1 in 1", "MatMul0=2 on 0 in 0",
                                     "MatMulCombined=24 on 1 in 2"));
}

TEST_F(ExecutorTest, AClusterStartsWhileItsProducerIsStillRunning) {
  TestGraph graph;
  graph.Input("x").On("Device0").Op("early", "Neg", {"x"}).Op("late", "Square", {"early"});
  graph.On("Device1").Op("y", "Neg", {"early"});
  absl::Notification reader_started;
  spies_.before_run = [&](int device, const RunHooks&) {
    if (device == 1) reader_started.Notify();
    return absl::OkStatus();
  };
  spies_.after_run = [&](int) {
    reader_started.WaitForNotification();
    return absl::OkStatus();
  };
  ASSERT_THAT(Run(graph, {{"x"}, {"late", "y"}}, {Floats({}, {3})}), IsOk());
  EXPECT_THAT(arrivals_, UnorderedElementsAre("late=9 on 0 in 0", "y=3 on 1 in 1"));
}

TEST_F(ExecutorTest, AChainOfClustersStaysOnTheCallingThread) {
  TestGraph graph;
  graph.Input("0");
  for (int i = 1; i <= 9; ++i) {
    graph.On(absl::StrCat("Device", i % 2)).Op(absl::StrCat(i), "Neg", {absl::StrCat(i - 1)});
  }
  spies_.before_run = [caller = std::this_thread::get_id()](int, const RunHooks&) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    return absl::OkStatus();
  };
  ASSERT_THAT(Run(graph, {{"0"}, {"9"}}, {Floats({}, {3})}), IsOk());
  EXPECT_THAT(arrivals_, ElementsAre("9=-3 on 1 in 8"));
}

TEST_F(ExecutorTest, NeedsNoWorkers) {
  engine_ = NewSpiedEngine(spies_, {.threads = 1});
  ASSERT_THAT(RunTwoMatMuls(), IsOk());
  EXPECT_EQ(arrivals_.size(), 3);
}

TEST_F(ExecutorTest, AFailedCheckHoldsBackWhatDependsOnIt) {
  for (const char* device : {"Device0", "Device1"}) {
    TestGraph graph;
    graph.Input("x").Input("ok", DType::kBool).Const("k", Floats({}, {1}));
    graph.On("Device0").Op("free", "Neg", {"x"}).Assert("check", "ok");
    graph.Op("guarded", "Identity", {"free", "^check"});
    graph.On(device).Op("by_data", "Neg", {"guarded"}).Op("by_control", "Neg", {"free", "^check"});
    graph.Op("constant", "Identity", {"k", "^check"});
    const ProgramSpec spec{{"x", "ok"}, {"by_data", "by_control", "constant"}};
    const absl::Status status = Run(graph, spec, {Floats({}, {3}), Bool(false)});
    EXPECT_THAT(status, StatusIs(kInvalidArgument, "assertion failed"));
    EXPECT_EQ(BlamedNode(status), "check");
    EXPECT_THAT(arrivals_, IsEmpty());

    EXPECT_THAT(Run(graph, spec, {Floats({}, {3}), Bool(true)}), IsOk());
    EXPECT_EQ(arrivals_.size(), 3);
    arrivals_.clear();
  }
}

TEST_F(ExecutorTest, AFailureInterruptsTheOtherClustersAndIsTheOneReported) {
  absl::Notification victim_started;
  spies_.before_run = [&](int device, const RunHooks& hooks) {
    if (device == 1) {
      victim_started.WaitForNotification();
      return absl::ResourceExhaustedError("full");
    }
    victim_started.Notify();
    while (hooks.interrupted().ok()) std::this_thread::yield();
    return hooks.interrupted();
  };
  EXPECT_THAT(RunTwoMatMuls(), StatusIs(kResourceExhausted, "full"));
  EXPECT_THAT(arrivals_, IsEmpty());
}

TEST_F(ExecutorTest, AnInterruptionStopsLaterClusters) {
  std::atomic<int> ended = 0;
  spies_.after_run = [&](int) {
    ++ended;
    return absl::OkStatus();
  };
  const auto interrupted = [&] { return ended < 2 ? absl::OkStatus() : absl::CancelledError(""); };
  EXPECT_THAT(RunTwoMatMuls({.interrupted = interrupted}), StatusIs(kCancelled));
  EXPECT_THAT(arrivals_, UnorderedElementsAre("MatMul0=2 on 0 in 0", "MatMul1=12 on 1 in 1"));
}

TEST_F(ExecutorTest, TracesEveryNodeOnItsDevice) {
  const TestGraph graph = TwoMatMuls(/*fed=*/false);
  absl::Mutex mu;
  std::vector<std::string> ran;
  const auto note = [&](const Activity& activity) {
    EXPECT_LE(activity.own_time, activity.event.end - activity.event.start);
    if (activity.kind != Activity::Kind::kCluster) return;
    absl::MutexLock lock(&mu);
    for (OpId node : activity.event.origins) {
      ran.push_back(absl::StrCat(activity.graph.node(node).name, "@", activity.device));
    }
  };
  ASSERT_THAT(Run(graph, {.fetches = {"MatMulCombined"}}, {}, {.on_activity = note}), IsOk());
  EXPECT_THAT(ran, UnorderedElementsAre("a@0", "b@0", "MatMul0@0", "c@1", "d@1", "MatMul1@1",
                                        "MatMulCombined@1"));
}

// Integer arithmetic over feeds and constants, with control edges and shapes that depend on data.
// `values` gets each node's value when "0" is fed 1.
TestGraph RandomGraph(std::mt19937& random, std::vector<double>& values) {
  const AttrMap ints = {{"T", DType::kI32}};
  TestGraph graph;
  graph.Input("0", DType::kI32);
  values = {1};
  for (int i = 1; i < 40; ++i) {
    const std::string name = absl::StrCat(i);
    const size_t a = random() % i;
    const size_t b = random() % i;
    graph.On(std::vector{"", "Device0", "Device1"}[random() % 3]);
    if (const int kind = random() % 5; kind == 0) {
      graph.Const(name, Ints({1}, {values.emplace_back(i)}));
    } else if (kind == 1) {
      graph.Op(name, "Neg", {absl::StrCat(a), absl::StrCat("^", b)}, ints);
      values.push_back(-values[a]);
    } else if (kind == 2 &&
               values[b] != 0) {  // A sign is 1 or -1, and either is a shape that fits.
      graph.Op(name + "/sign", "Sign", {absl::StrCat(b)}, ints);
      graph.Op(name, "Reshape", {absl::StrCat(a), name + "/sign"}, ints);
      values.push_back(values[a]);
    } else {
      graph.Op(name, "Sub", {absl::StrCat(a), absl::StrCat(b)}, ints);
      values.push_back(values[a] - values[b]);
    }
  }
  return graph;
}

TEST_F(ExecutorTest, RandomPlacementsGiveTheRightValues) {
  std::mt19937 random(1);
  engine_ = NewSpiedEngine(spies_, {.threads = 4});
  for (int round = 0; round < 200; ++round) {
    std::vector<double> values;
    const TestGraph graph = RandomGraph(random, values);
    ProgramSpec spec{.feeds = {"0"}};
    for (int i = 0; i < 8; ++i) spec.fetches.push_back(absl::StrCat(1 + random() % 39));
    ASSERT_OK_AND_ASSIGN(const auto program, Program::Create(*engine_, graph.Share(), spec));
    ASSERT_OK_AND_ASSIGN(const auto results, program->Fetch({Ints({1}, {1})}));
    for (size_t i = 0; i < results.size(); ++i) {
      ASSERT_TRUE(Near(results[i], Ints({1}, {values[std::stoi(spec.fetches[i])]}))) << round;
    }
  }
}

}  // namespace
}  // namespace kiln
