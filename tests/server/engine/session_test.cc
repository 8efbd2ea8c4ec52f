#include "server/engine/session.h"

#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/compiler/partition/test_graph.h"
#include "tests/server/engine/spied_engine.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using enum absl::StatusCode;

TestGraph Negations() { return TestGraph().Input("x").Op("y", "Neg", {"x"}).Op("z", "Neg", {"y"}); }

absl::StatusOr<std::vector<Tensor>> Fetch(Session& session, const ProgramSpec& spec,
                                          const std::vector<Tensor>& feeds) {
  KILN_ASSIGN_OR_RETURN(const auto program, session.Prepare(spec));
  return program->Fetch(feeds);
}

class SessionTest : public testing::Test {
 protected:
  Spies spies_;
  std::unique_ptr<Engine> engine_ = NewSpiedEngine(spies_, {.limits = {2, 2}});
  Session session_{*engine_, Negations().Share()};
  const ProgramSpec negate_{{"x"}, {"y"}};
};

TEST_F(SessionTest, RepeatsRepeatedFetches) {
  ASSERT_OK_AND_ASSIGN(auto values,
                       Fetch(session_, {{"x:0"}, {"y", "z", "y:0"}}, {Floats({}, {2})}));
  EXPECT_TRUE(Near(values[0], Floats({}, {-2})));
  EXPECT_TRUE(Near(values[1], Floats({}, {2})));
  EXPECT_TRUE(Near(values[2], Floats({}, {-2})));
}

TEST_F(SessionTest, ChecksFeeds) {
  EXPECT_THAT(
      Fetch(session_, negate_, {Ints({}, {2})}),
      StatusIs(kInvalidArgument, "\"x\" (Placeholder): expected a feed of float32, got int32"));
  EXPECT_THAT(Fetch(session_, negate_, {Tensor()}), StatusIs(kInvalidArgument, "got none"));
  EXPECT_THAT(Fetch(session_, negate_, {}), StatusIs(kInvalidArgument, "expected 1 feeds"));
  EXPECT_THAT(Fetch(session_, {.fetches = {"y"}}, {}), StatusIs(kInvalidArgument, "\"x\""));
}

TEST_F(SessionTest, FeedsOnePortOfSeveral) {
  TestGraph graph;
  graph.Input("x").Op("u", "Unpack", {"x"}, {{"num", int64_t{2}}}).Op("y", "Sub", {"u", "u:1"});
  Session session(*engine_, graph.Share());
  ASSERT_OK_AND_ASSIGN(
      auto values, Fetch(session, {{"x", "u:1"}, {"y"}}, {Floats({2}, {5, 6}), Floats({}, {1})}));
  EXPECT_TRUE(Near(values[0], Floats({}, {4})));
}

TEST_F(SessionTest, ATargetRunsItsChecks) {
  Session session(*engine_, TestGraph().Input("ok", DType::kBool).Assert("check", "ok").Share());
  const ProgramSpec spec{.feeds = {"ok"}, .targets = {"check"}};
  EXPECT_THAT(Fetch(session, spec, {Bool(true)}), IsOk());
  EXPECT_THAT(Fetch(session, spec, {Bool(false)}), StatusIs(kInvalidArgument, "\"check\""));
}

TEST_F(SessionTest, RefusesAShapeThatWouldTakeHoursToCompute) {
  TestGraph graph;
  graph.Input("x").Const("dims", Ints({2}, {10'000, 10'000})).Const("one", Floats({}, {1}));
  graph.Op("ones", "Fill", {"dims", "one"}).Op("product", "MatMul", {"ones", "ones"});
  graph.Const("axes", Ints({2}, {0, 1})).Op("largest", "Max", {"product", "axes"});
  graph.Op("axis", "Cast", {"largest"}, {{"SrcT", DType::kF32}, {"DstT", DType::kI32}});
  Session session(*engine_, graph.Op("y", "ExpandDims", {"x", "axis"}).Share());
  EXPECT_THAT(Fetch(session, {{"x"}, {"y"}}, {Floats({}, {1})}),
              StatusIs(kResourceExhausted, "\"y\" (ExpandDims): computing"));
}

TEST_F(SessionTest, PlansOncePerShapeAndDropsTheOldest) {
  for (const int64_t size : {1, 2, 1, 2, 3, 2, 1}) {
    ASSERT_THAT(Fetch(session_, negate_, {Floats({size}, std::vector<double>(size))}), IsOk());
  }
  const EngineStats stats = engine_->stats();
  EXPECT_EQ(stats.programs.misses, 1);
  EXPECT_EQ(stats.programs.hits, 6);
  EXPECT_EQ(stats.plans.misses, 4);
  EXPECT_EQ(stats.plans.hits, 3);
  EXPECT_GT(stats.compile_time, absl::ZeroDuration());
  EXPECT_GT(stats.busy_time[0], absl::ZeroDuration());
  EXPECT_EQ(stats.busy_time[1], absl::ZeroDuration());
}

TEST_F(SessionTest, OnlyValuesThatDecideShapesMakeNewPlans) {
  TestGraph graph;
  graph.Input("x").Input("shape", DType::kI32).Op("y", "Reshape", {"x", "shape"});
  Session session(*engine_, graph.Share());
  double value = 0;
  for (const double rows : {1, 2, 1, 2}) {
    const Tensor x = Floats({2}, {++value, 0});
    ASSERT_OK_AND_ASSIGN(auto values,
                         Fetch(session, {{"x", "shape"}, {"y"}}, {x, Ints({2}, {rows, -1})}));
    EXPECT_TRUE(Near(values[0], x.Reshaped(rows == 1 ? Dims{1, 2} : Dims{2, 1})));
  }
  EXPECT_EQ(engine_->stats().plans.misses, 2);
}

TEST_F(SessionTest, AHeldProgramSurvivesEvictionAndExtension) {
  ASSERT_OK_AND_ASSIGN(const auto held, session_.Prepare(negate_));
  EXPECT_THAT(session_.Prepare({{"x"}, {"w"}}), StatusIs(kNotFound));
  session_.Extend(Negations().Op("w", "Neg", {"z"}).Share());
  ASSERT_THAT(session_.Prepare({{"x"}, {"w"}}), IsOk());
  ASSERT_THAT(session_.Prepare({{"x"}, {"z"}}), IsOk());
  EXPECT_NE(session_.Prepare(negate_).value(), held);
  ASSERT_OK_AND_ASSIGN(auto values, held->Fetch({Floats({}, {2})}));
  EXPECT_TRUE(Near(values[0], Floats({}, {-2})));
}

TEST_F(SessionTest, RecoversFromAFailedCompilation) {
  spies_.before_compile = [](int) { return absl::ResourceExhaustedError("full"); };
  EXPECT_THAT(Fetch(session_, negate_, {Floats({}, {2})}), StatusIs(kResourceExhausted));
  spies_.before_compile = nullptr;
  EXPECT_THAT(Fetch(session_, negate_, {Floats({}, {2})}), IsOk());
}

TEST_F(SessionTest, ConcurrentRunsKeepTheirOwnResults) {
  Session session(*engine_, TwoMatMuls(/*fed=*/true).Share());
  const auto work = [&](int64_t rows) {
    const Tensor two = Floats({1, 1}, {2});
    for (int i = 0; i < 200; ++i) {
      const Tensor column = Floats({rows, 1}, std::vector<double>(rows, i));
      ASSERT_OK_AND_ASSIGN(auto values, Fetch(session, {{"a", "b", "c", "d"}, {"MatMulCombined"}},
                                              {column, two, two, two}));
      ASSERT_TRUE(Near(values[0], Floats({rows, 1}, std::vector<double>(rows, 8 * i))));
    }
  };
  std::vector<std::jthread> threads;
  for (int rows = 1; rows <= 4; ++rows) threads.emplace_back(work, rows);
}

TEST_F(SessionTest, TheFirstShapesSpreadHeavyWorkOverSeparateCores) {
  TestGraph graph;
  graph.Input("x")
      .Op("l", "MatMul", {"x", "x"})
      .Op("r", "MatMul", {"x", "x"}, {{"transpose_a", true}});
  const auto clusters = [&](bool separate_pools, int64_t n) {
    const auto engine = NewSpiedEngine(spies_, {.separate_pools = separate_pools});
    const auto program = Program::Create(*engine, graph.Share(), {{"x"}, {"l", "r"}}).value();
    const Tensor ones = Floats({n, n}, std::vector<double>(n * n, 1));
    EXPECT_EQ(program->Fetch({ones}).value()[1].DoubleAt(0), n);
    return program->partition().clusters.size();
  };
  EXPECT_EQ(clusters(/*separate_pools=*/true, 32), 2);
  EXPECT_EQ(clusters(/*separate_pools=*/true, 2), 1);
  EXPECT_EQ(clusters(/*separate_pools=*/false, 32), 1);
}

}  // namespace
}  // namespace kiln
