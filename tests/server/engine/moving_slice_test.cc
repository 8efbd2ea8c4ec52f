// Slices whose start is computed at run time.
#include <memory>
#include <string>
#include <vector>

#include "compiler/graph/function.h"
#include "server/engine/session.h"
#include "tests/compiler/partition/test_graph.h"
#include "tests/server/engine/spied_engine.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using enum absl::StatusCode;

AttrMap IntAttrs() { return {{"T", DType::kI32}}; }
AttrMap PairAttrs() { return {{"T", DType::kI32}, {"N", int64_t{2}}}; }

AttrMap Indexing(int64_t shrink_axis_mask) {
  return {{"Index", DType::kI32}, {"shrink_axis_mask", shrink_axis_mask}};
}

// `x` is [[1, 2, 3], [4, 5, 6]], and `t` an int32 to feed.
TestGraph Matrix() {
  TestGraph graph;
  graph.Const("x", Floats({2, 3}, {1, 2, 3, 4, 5, 6})).Input("t", DType::kI32);
  graph.Const("0", Ints({}, {0})).Const("1", Ints({}, {1})).Const("2", Ints({}, {2}));
  return graph.Const("ones", Ints({2}, {1, 1})).Op("t+1", "AddV2", {"t", "1"}, IntAttrs());
}

class MovingSliceTest : public testing::Test {
 protected:
  void Open(const TestGraph& graph) {
    session_ = std::make_unique<Session>(*engine_, graph.Share());
  }

  absl::StatusOr<Tensor> At(const Tensor& t) {
    KILN_ASSIGN_OR_RETURN(const auto program, session_->Prepare({{"t"}, {"y"}}));
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> values, program->Fetch({t}));
    return values[0];
  }
  absl::StatusOr<Tensor> At(double t) { return At(Ints({}, {t})); }

  int64_t Plans() const { return engine_->stats().plans.misses; }

  Spies spies_;
  std::unique_ptr<Engine> engine_ = NewSpiedEngine(spies_);
  std::unique_ptr<Session> session_;
};

TEST_F(MovingSliceTest, AnIndexMayBeNegativeAndIsChecked) {
  Open(Matrix()
           .Op("begin", "Pack", {"0", "t"}, PairAttrs())
           .Op("end", "Pack", {"2", "t+1"}, PairAttrs())
           .Op("y", "StridedSlice", {"x", "begin", "end", "ones"}, Indexing(2)));
  EXPECT_TRUE(Near(At(1).value(), Floats({2}, {2, 5})));
  EXPECT_TRUE(Near(At(-1).value(), Floats({2}, {3, 6})));
  EXPECT_TRUE(Near(At(-3).value(), Floats({2}, {1, 4})));
  EXPECT_THAT(At(3), StatusIs(kInvalidArgument, "in [-3, 3) for axis 1 of f32[2,3], got 3"));
  EXPECT_THAT(At(-4), StatusIs(kInvalidArgument, "got -4"));
  EXPECT_EQ(Plans(), 1);
}

TEST_F(MovingSliceTest, ABoxOfFixedSizeMoves) {
  Open(Matrix().Const("size", Ints({2}, {1, 2})).Op("y", "Slice", {"x", "t", "size"}, Indexing(0)));
  EXPECT_TRUE(Near(At(Ints({2}, {0, 1})).value(), Floats({1, 2}, {2, 3})));
  EXPECT_TRUE(Near(At(Ints({2}, {1, 0})).value(), Floats({1, 2}, {4, 5})));
  EXPECT_THAT(At(Ints({2}, {0, 2})), StatusIs(kInvalidArgument, "begin in [0, 2), got 2"));
  EXPECT_THAT(At(Ints({2}, {-1, 0})), StatusIs(kInvalidArgument, "got -1"));
  EXPECT_EQ(Plans(), 1);
  EXPECT_THAT(At(Ints({1}, {0})), StatusIs(kInvalidArgument, "a begin of shape [2]"));
}

TEST_F(MovingSliceTest, AnOpenSizeMovesOnlyBesideAFixedStart) {
  const TestGraph graph = Matrix().Const("size", Ints({2}, {1, -1}));
  Open(TestGraph(graph)
           .Op("begin", "Pack", {"t", "1"}, PairAttrs())
           .Op("y", "Slice", {"x", "begin", "size"}, Indexing(0)));
  EXPECT_TRUE(Near(At(0).value(), Floats({1, 2}, {2, 3})));
  EXPECT_TRUE(Near(At(1).value(), Floats({1, 2}, {5, 6})));
  EXPECT_EQ(Plans(), 1);
  Open(TestGraph(graph)
           .Op("begin", "Pack", {"1", "t"}, PairAttrs())
           .Op("y", "Slice", {"x", "begin", "size"}, Indexing(0)));
  EXPECT_TRUE(Near(At(2).value(), Floats({1, 1}, {6})));
}

TEST_F(MovingSliceTest, AStartFromShapesStaysAView) {
  Open(Matrix()
           .Op("rank", "Rank", {"t"}, IntAttrs())
           .Op("begin", "Pack", {"rank", "1"}, PairAttrs())
           .Op("y", "StridedSlice", {"x", "begin", "begin", "ones"}, Indexing(3)));
  ASSERT_OK_AND_ASSIGN(const auto program, session_->Prepare({{"t"}, {"y"}}));
  EXPECT_EQ(program->graph().node(program->graph().FindNode("y").value()).op, "StridedSlice");
}

FunctionRef OfCounterSumAndRows(const std::string& name, const TestGraph& graph,
                                const std::vector<std::string>& results) {
  Function function{.graph = graph.Share(), .args = {{0}, {1}, {2}}};
  for (const std::string& result : results) {
    function.results.push_back((*graph).FindEndpoint(result).value());
  }
  return {.name = name, .made = std::make_shared<const Function>(function)};
}

TEST_F(MovingSliceTest, ALoopOverRowsPlansOnce) {
  constexpr int kSteps = 1000;
  const TestGraph args = TestGraph().Input("i", DType::kI32).Input("sum").Input("rows");
  const AttrMap single = {{"T", DType::kI32}, {"N", int64_t{1}}};
  TestGraph cond = args;
  cond.Const("n", Ints({}, {kSteps})).Op("go", "Less", {"i", "n"}, IntAttrs());
  TestGraph body = args;
  body.Const("1", Ints({}, {1}))
      .Const("one", Ints({1}, {1}))
      .Op("i+1", "AddV2", {"i", "1"}, IntAttrs());
  body.Op("begin", "Pack", {"i"}, single).Op("end", "Pack", {"i+1"}, single);
  body.Op("row", "StridedSlice", {"rows", "begin", "end", "one"}, Indexing(1));
  body.Op("more", "AddV2", {"sum", "row"});

  TestGraph graph;
  graph.Input("t").Const("0", Ints({}, {0})).Const("nothing", Floats({}, {0}));
  graph.Op("loop", "While", {"0", "nothing", "t"},
           {{"T", std::vector{DType::kI32, DType::kF32, DType::kF32}},
            {"cond", OfCounterSumAndRows("cond", cond, {"go"})},
            {"body", OfCounterSumAndRows("body", body, {"i+1", "more", "rows"})}});
  Open(graph.Op("y", "Identity", {"loop:1"}));
  std::vector<double> rows(kSteps);
  for (int i = 0; i < kSteps; ++i) rows[i] = i;
  EXPECT_TRUE(Near(At(Floats({kSteps}, rows)).value(), Floats({}, {499'500})));
  EXPECT_LE(Plans(), 3);  // What comes before the loop, its turn, and what comes after.
}

}  // namespace
}  // namespace kiln
