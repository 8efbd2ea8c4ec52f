#include "compiler/ir/text.h"

#include "compiler/ir/typing.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

TEST(TextTest, ParsesWhatItPrints) {
  constexpr char kText[] = R"(v0 = param f32[2,3]
v1 = slice f32[2,2] v0 start=[0,2] stride=[1,-2]
v2 = constant f32[2,2] {0.1, -inf, nan, -0}
v3 = add f32[2,2] v1 v2
v4 = reduce f32[2] v3 axes=[1] combiner=max
v5 = token token[]
v6 = constant bool[] {false}
v7 = constant string[2] {"a, \"b\"", "\377#"}
v8 = constant u64[] {18446744073709551615}
v9 = check token[] v5 v6 v7 v8 code=3 message="got {} and {}"
return v4 v9
)";
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(kText));
  EXPECT_THAT(Verify(graph), IsOk());
  EXPECT_EQ(Print(graph), kText);
}

TEST(TextTest, InfersTypesInternsNodesAndDropsDeadOnes) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, ParseGraph(R"(
    x = param i32[4]
    unused = abs x
    a = neg x
    b = neg x  # The same node as a.
    y = lt a b
    return y)"));
  EXPECT_EQ(Print(graph),
            "v0 = param i32[4]\nv1 = neg i32[4] v0\nv2 = lt bool[4] v1 v1\nreturn v2\n");
}

TEST(TextTest, RefusesIllFormedNodesByLine) {
  for (const char* line :
       {"y = frobnicate x", "y = neg z", "y = neg f32[5] x", "x = neg x", "y = not x", "y = add x",
        "y = reshape f32[5] x", "y = transpose x axes=[0,0]", "y = reduce x axes=[2] combiner=add",
        "y = slice f32[2,2] x start=[0,2] stride=[1,1]", "y = reduce x axes=[0] combiner=sub",
        "y = dot x x", "y = gather x x", "y = broadcast f32[2,4] x axes=[0,1]",
        "y = constant f32[2] {1}", "y = constant string[] {\"open}", "y = neg x axes=[1",
        "y = window f32[2,2,3] x axes=[1] stride=[1] dilation=[1]"}) {
    EXPECT_THAT(ParseGraph(std::string("x = param f32[2,3]\n") + line),
                StatusIs(absl::StatusCode::kInvalidArgument, "line 2"))
        << line;
  }
}

TEST(VerifyTest, FindsAWrongType) {
  Graph graph;
  const NodeId x = graph.Add({Prim::kParam, {DType::kF32, {2}}});
  graph.Add({Prim::kNeg, {DType::kF32, {3}}, {x}});
  EXPECT_THAT(Verify(graph), StatusIs(absl::StatusCode::kInternal, "f32[2]"));
}

}  // namespace
}  // namespace kiln
