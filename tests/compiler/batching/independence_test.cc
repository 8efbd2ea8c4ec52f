#include "compiler/batching/independence.h"

#include <string>
#include <vector>

#include "compiler/partition/expand.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/partition/test_graph.h"
#include "tests/server/engine/graph_text.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using ::testing::HasSubstr;

// "independent", or why not. Each row of `x` has the type `row`.
std::string Verdict(std::shared_ptr<const OpGraph> graph, const TensorType& row,
                    const std::vector<std::string>& targets = {}) {
  Cut cut = FindCut(*graph, {"x"}, {"y"}, targets).value();
  const CutGraph expanded = Expand(std::move(graph), std::move(cut)).value();
  const absl::Status status = ShowRowsIndependent(*expanded.graph, expanded.cut, {row});
  return status.ok() ? "independent" : std::string(status.message());
}

// Over int32 rows of 4 by 6, with some constants at hand.
std::string Verdict(const std::string& text, const std::vector<std::string>& targets = {}) {
  return Verdict(GraphFromText(R"(
    x = Placeholder()
    minus = -1
    zero = 0
    one = 1
    two = 2
    four = 4
    six = 6
    shape = Shape(x)
    size = GatherV2(shape, zero, zero)
)" + text),
                 {DType::kI32, {4, 6}}, targets);
}

TEST(IndependenceTest, FollowsRowsThroughViews) {
  EXPECT_EQ(Verdict("    y = Sum(x, two)"), "independent");
  EXPECT_EQ(Verdict("    y = Cumsum(x, one)"), "independent");
  EXPECT_EQ(Verdict("    y = ArgMax(x, one)"), "independent");
  EXPECT_EQ(Verdict("    y = BatchMatMulV2(x, x) adj_y=true"), "independent");
  EXPECT_EQ(Verdict("    y = ConcatV2(x, x, two)"), "independent");
  EXPECT_EQ(Verdict(R"(
    order = Pack(one, two, zero)
    back = Pack(two, zero, one)
    turned = Transpose(x, order)
    summed = Cumsum(turned, zero)
    y = Transpose(summed, back))"),
            "independent");
}

TEST(IndependenceTest, LetsTheBatchSizeBecomeAShape) {
  EXPECT_EQ(Verdict(R"(
    lines = Mul(size, four)
    flat_shape = Pack(lines, six)
    flat = Reshape(x, flat_shape)
    ones = Fill(flat_shape, one)
    more = AddV2(flat, ones)
    sums = Sum(more, one)
    back = Pack(size, minus)
    y = Reshape(sums, back))"),
            "independent");
  // The other extents are plain numbers.
  EXPECT_EQ(Verdict("    n = GatherV2(shape, one, zero)\n    y = AddV2(x, n)"), "independent");
}

TEST(IndependenceTest, NamesTheNodeThatMixesRows) {
  for (const char* mixer : {"Sum(x, zero)", "Cumsum(x, zero)", "GatherV2(x, one, zero)",
                            "Roll(x, one, zero)", "ReverseV2(x, axes)"}) {
    EXPECT_THAT(
        Verdict(std::string("    axes = Pack(zero)\n    bad = ") + mixer + "\n    y = Sub(x, bad)"),
        HasSubstr("node \"bad\""))
        << mixer;
  }
}

TEST(IndependenceTest, SeesRowsThatAReshapeInterleaves) {
  EXPECT_THAT(Verdict(R"(
    order = Pack(one, zero, two)
    turned = Transpose(x, order)
    y = Reshape(turned, shape))"),
              HasSubstr("mixes rows"));
}

TEST(IndependenceTest, RefusesArithmeticOnTheBatchSize) {
  for (const char* use : {"Mul(x, size)", "AddV2(x, size)", "Fill(shape, size)"}) {
    EXPECT_THAT(Verdict(std::string("    y = ") + use), HasSubstr("computes with the batch size"));
  }
  EXPECT_THAT(Verdict("    few = Minimum(size, two)\n    y = Mul(x, few)"),
              HasSubstr("node \"few\""));
  EXPECT_THAT(Verdict("    y = Range(zero, size, one)"), HasSubstr("batch size"));
}

TEST(IndependenceTest, RefusesABatchSizeThatTurnsNegativeOrOverflows) {
  for (const char* factor : {"-1", "100000007"}) {
    EXPECT_THAT(Verdict(std::string("    factor = ") + factor + R"(
    factors = Pack(one, factor)
    both = Mul(size, factors)
    hidden = GatherV2(both, one, zero)
    y = AddV2(x, hidden))"),
                HasSubstr("node \"both\" (Mul): it computes with the batch size"));
  }
}

TEST(IndependenceTest, FollowsAnEmptyValueThroughAReshape) {
  EXPECT_EQ(Verdict(R"(
    begin = Pack(zero, zero, zero)
    extents = Pack(minus, zero, zero)
    none = Slice(x, begin, extents)
    turned_shape = Pack(zero, size)
    turned = Reshape(none, turned_shape)
    y = Sum(turned, zero))"),
            "independent");
}

TEST(IndependenceTest, RefusesABatchSizeWrittenIntoTheGraph) {
  EXPECT_THAT(Verdict("    n = 211\n    fixed = Pack(n, minus)\n    y = Reshape(x, fixed)"),
              HasSubstr("with a batch of"));
  EXPECT_THAT(Verdict("    fixed = Pack(minus, six)\n    y = Reshape(x, fixed)"),
              HasSubstr("first axis is not the batch"));
}

TEST(IndependenceTest, IgnoresAssertionsOnTheWholeBatch) {
  EXPECT_EQ(Verdict(R"(
    axes = Pack(zero, one, two)
    least = Min(x, axes)
    fine = Less(minus, least)
    check = Assert(fine, least)
    y = Identity(x, ^check))"),
            "independent");
}

TEST(IndependenceTest, CanRefuseAssertionsThatOtherRowsCouldSatisfy) {
  const auto verdict = [](const std::string& reduction) {
    auto graph = GraphFromText(R"(
    x = Placeholder()
    zero = 0
    each = Less(zero, x)
    fine = )" + reduction + R"((each, zero)
    check = Assert(fine, x)
    y = Identity(x, ^check))");
    Cut cut = FindCut(*graph, {"x"}, {"y"}, {}).value();
    const CutGraph expanded = Expand(std::move(graph), std::move(cut)).value();
    return ShowRowsIndependent(*expanded.graph, expanded.cut, {{DType::kI32}},
                               BatchChecks::kRefuse);
  };
  EXPECT_TRUE(verdict("All").ok());
  EXPECT_THAT(std::string(verdict("Any").message()), HasSubstr("depends on the whole batch"));
}

TEST(IndependenceTest, RefusesWritesEvenIfNoFetchReadsThem) {
  EXPECT_THAT(Verdict(R"(
    v = VarHandleOp()
    count = AssignAddVariableOp(v, one)
    y = Identity(x))",
                      {"count"}),
              HasSubstr("node \"count\" (AssignAddVariableOp): it may change"));
}

std::string LoopOver(const std::string& step) {
  return Verdict(R"(
    def More(i, state, list) -> more
      end = 4
      more = Less(i, end)
    def Step(i, state, list) -> next, new, list
      unit = 1
      axis = 0
      next = AddV2(i, unit)
      item = TensorListGetItem(list, i, unit)
      part = )" + step +
                 R"(
      new = AddV2(state, part)
    order = Pack(one, zero, two)
    steps = Transpose(x, order)
    list = TensorListFromTensor(steps, minus)
    state_shape = Pack(size, six)
    state = Fill(state_shape, zero)
    loop = While(zero, state, list) cond=@More body=@Step T=i32,i32,variant
    y = Identity(loop:1))");
}

TEST(IndependenceTest, FollowsARecurrenceToItsFixedPoint) {
  EXPECT_EQ(LoopOver("Mul(item, state)"), "independent");
  EXPECT_THAT(LoopOver("Cumsum(state, axis)"), HasSubstr("mixes rows"));
}

TEST(IndependenceTest, RefusesABranchThatTheBatchChooses) {
  const std::string branches = R"(
    def Same(a) -> b
      b = Identity(a)
    def Negated(a) -> b
      b = Neg(a)
    axes = Pack(zero, one, two)
    total = Sum(x, axes)
)";
  const std::string choose = ", x) then_branch=@Same else_branch=@Negated Tin=1 Tout=1";
  EXPECT_EQ(Verdict(branches + "    y = If(one" + choose), "independent");
  EXPECT_THAT(Verdict(branches + "    y = If(total" + choose), HasSubstr("node \"total\""));
  EXPECT_THAT(Verdict(branches + "    y = If(size" + choose), HasSubstr("batch size"));
}

TEST(IndependenceTest, SkipsTheSideOfASwitchThatIsNeverTaken) {
  const auto with = [](const std::string& training) {
    return Verdict("    training = " + training + R"(
    sides = Switch(x, training)
    mixed = Cumsum(sides:1, zero)
    y = Merge(sides, mixed))");
  };
  EXPECT_EQ(with("Less(one, zero)"), "independent");
  EXPECT_THAT(with("Less(zero, one)"), HasSubstr("node \"mixed\""));
}

TEST(IndependenceTest, FollowsStringsIntoAnEmbedding) {
  TestGraph graph;
  graph.Input("x", DType::kString)
      .Op("ids", "StringToHashBucketFast", {"x"}, {{"num_buckets", int64_t{211}}})
      .Op("table", "VarHandleOp", {},
          {{"dtype", DType::kF32}, {"shape", PartialShape{Dims{211, 8}}}})
      .Op("y", "ResourceGather", {"table", "ids"},
          {{"dtype", DType::kF32}, {"Tindices", DType::kI64}});
  EXPECT_EQ(Verdict(graph.Share(), {DType::kString, {3}}), "independent");
}

TEST(IndependenceTest, FollowsAGatherWithinEachRow) {
  TestGraph graph;
  graph.Input("x", DType::kI32)
      .Const("axis", Ints({}, {1}))
      .Op("y", "GatherV2", {"x", "x", "axis"},
          {{"Tparams", DType::kI32},
           {"Tindices", DType::kI32},
           {"Taxis", DType::kI32},
           {"batch_dims", int64_t{1}}});
  EXPECT_EQ(Verdict(graph.Share(), {DType::kI32, {5}}), "independent");
}

}  // namespace
}  // namespace kiln
