#include <string>

#include "compiler/ir/text.h"
#include "tests/compiler/passes/pass_harness.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

TEST(DropEmptiesTest, ReplacesWhatReadsNothing) {
  EXPECT_TRUE(Becomes(DropEmpties, R"(
    x = param f32[0,2]
    y = param f32[1,2]
    largest = reduce x axes=[0] combiner=max
    joined = concat x y axes=[0]
    return largest joined)",
                      R"(
    x = param f32[0,2]
    y = param f32[1,2]
    lowest = constant f32[] {-inf}
    largest = broadcast f32[2] lowest
    return largest y)"));
}

TEST(FoldConstantsTest, FoldsSmallValuesAndKeepsSplatsSmall) {
  EXPECT_TRUE(Becomes(FoldConstants, R"(
    a = constant i32[2] {1, 2}
    squares = mul a a
    two = constant f32[] {2}
    twos = broadcast f32[5000] two
    fours = add twos twos
    return squares fours)",
                      R"(
    squares = constant i32[2] {1, 4}
    four = constant f32[] {4}
    fours = broadcast f32[5000] four
    return squares fours)"));
}

TEST(FoldConstantsTest, DropsOnlyChecksThatPass) {
  const auto checks_left = [](const std::string& condition) {
    const Graph graph = Parse("start = token\nok = constant bool[] {" + condition +
                              "}\nt = check start ok code=3 message=\"\"\nreturn t");
    return CountLive(FoldConstants(graph, {}).value(), Prim::kCheck);
  };
  EXPECT_EQ(checks_left("true"), 0);
  EXPECT_EQ(checks_left("false"), 1);
}

constexpr char kBatchNorm[] = R"(
    x = param f32[1,3,1]
    w = constant f32[2,1,2] {1, 2, 3, 4}
    product = conv x w stride=[1] dilation=[1]
    m = constant f32[2] {1, -1}
    s = constant f32[2] {10, 100}
    mean = broadcast f32[1,2,2] m axes=[2]
    scale = broadcast f32[1,2,2] s axes=[2]
    centred = sub product mean
    y = mul scale centred
)";

absl::StatusOr<Graph> FoldScalesAndConstants(const Graph& graph, const PassContext& context) {
  return FoldConstants(FoldScales(graph, context).value(), context);
}

TEST(FoldScalesTest, MovesABatchNormIntoTheFilter) {
  EXPECT_TRUE(Becomes(FoldScalesAndConstants, std::string(kBatchNorm) + "return y", R"(
    x = param f32[1,3,1]
    w = constant f32[2,1,2] {10, 200, 30, 400}
    product = conv x w stride=[1] dilation=[1]
    shift = constant f32[1,2,2] {-10, 100, -10, 100}
    y = add product shift
    return y)"));
}

TEST(FoldScalesTest, NeverDoublesAProduct) {
  EXPECT_TRUE(IsLeftAlone(FoldScales, std::string(kBatchNorm) + "return y centred"));
}

TEST(FoldScalesTest, LeavesScalesThatAreNotFiniteOrNotPerChannel) {
  EXPECT_TRUE(IsLeftAlone(FoldScales, std::string(kBatchNorm) + R"(
    rows = broadcast f32[1,2,2] s axes=[1]
    z = mul product rows
    return z)"));
  EXPECT_TRUE(IsLeftAlone(FoldScales, std::string(kBatchNorm) + R"(
    zero = constant f32[] {0}
    zeros = broadcast f32[1,2,2] zero
    z = div product zeros
    return z)"));
}

TEST(FoldScalesTest, LeavesAComputedScaleThatIsNotFinite) {
  EXPECT_TRUE(IsLeftAlone(FoldScales, std::string(kBatchNorm) + R"(
    variance = constant f32[2] {4, 0}
    deviation = sqrt variance
    deviations = broadcast f32[1,2,2] deviation axes=[2]
    z = div product deviations
    return z)"));
}

TEST(FoldScalesTest, KeepsAGuardApartFromTheShiftBeforeIt) {
  const std::string guarded = R"(
    one = constant f32[1,2] {1, 2}
    guard = constant f32[1,2] {1e-9, 1e-9}
    difference = add negated one
    y = add difference guard
    return y)";
  EXPECT_TRUE(Becomes(FoldScalesAndConstants, R"(
    x = param f32[1,1]
    w = constant f32[1,2] {1, 2}
    product = dot x w
    s = constant f32[1,2] {-1, -1}
    negated = mul product s)" + guarded,
                      R"(
    x = param f32[1,1]
    w = constant f32[1,2] {-1, -2}
    negated = dot x w)" + guarded));
}

constexpr char kDense[] = R"(
    x = param f32[1,1]
    w = constant f32[1,2] {1, 2}
    product = dot x w
    bias = constant f32[1,2] {1, 3}
    sevens = constant f32[1,2] {7, 7}
    guard = constant f32[1,2] {1e-9, 1e-9}
)";

TEST(FoldScalesTest, KeepsAGuardApartFromAShiftBeforeTheScale) {
  EXPECT_TRUE(IsLeftAlone(FoldScales, std::string(kDense) + R"(
    centred = sub product bias
    guarded = add centred guard
    y = mul guarded sevens
    return y)"));
  EXPECT_TRUE(Becomes(FoldScalesAndConstants, std::string(kDense) + R"(
    centred = sub product bias
    scaled = mul centred sevens
    y = add scaled guard
    return y)",
                      R"(
    x = param f32[1,1]
    w = constant f32[1,2] {7, 14}
    product = dot x w
    shift = constant f32[1,2] {-7, -21}
    scaled = add product shift
    guard = constant f32[1,2] {1e-9, 1e-9}
    y = add scaled guard
    return y)"));
}

TEST(FoldScalesTest, LeavesWhatIsRoundedAndWhatCouldOverflow) {
  EXPECT_TRUE(IsLeftAlone(FoldScales, std::string(kDense) + R"(
    quotient = div product sevens
    next = add quotient bias
    y = floor next
    return y)"));
  EXPECT_TRUE(IsLeftAlone(FoldScales, std::string(kDense) + R"(
    huge = constant f32[1,2] {1, 1e30}
    y = mul product huge
    return y)"));
}

TEST(AssignLayoutsTest, PacksTheRightSideIntoPanels) {
  EXPECT_TRUE(Becomes(AssignLayouts, R"(
    a = param f32[2,3]
    b = param f32[3,7]
    y = dot a b
    return y)",
                      R"(
    a = param f32[2,3]
    b = param f32[3,7]
    zero = constant f32[] {0}
    padded = pad f32[3,8] b zero start=[0,0] stride=[1,1]
    split = reshape f32[3,2,4] padded
    panels = transpose split axes=[1,0,2]
    y = packed_dot f32[2,7] a panels
    return y)"));
}

TEST(AssignLayoutsTest, TurnsEveryKindOfConvolutionIntoDotsOrSums) {
  for (const auto& [filter, dots] :
       {std::pair("2,3,6,5", 1), {"2,3,3,10", 1}, {"2,3,1,12", 0}, {"2,3,6,1", 0}}) {
    const Graph graph = Parse(std::string("x = param f32[2,7,8,6]\nw = param f32[") + filter +
                              "]\ny = conv x w stride=[2,1] dilation=[1,2]\nreturn y");
    ASSERT_OK_AND_ASSIGN(const Graph laid_out, AssignLayouts(graph, TestContext()));
    EXPECT_EQ(CountLive(laid_out, Prim::kConv), 0);
    EXPECT_EQ(CountLive(laid_out, Prim::kPackedDot), dots);
    EXPECT_TRUE(Equivalent(graph, laid_out));
  }
}

TEST(SplitReductionsTest, SplitsOnlyLongOnes) {
  EXPECT_TRUE(IsLeftAlone(SplitReductions,
                          "x = param i32[9000]\ny = reduce x axes=[0] combiner=add\nreturn y"));
  for (const auto& [dims, reductions] : {std::pair("200,2,100", 2), {"1,2,20011", 3}}) {
    const Graph graph = Parse(std::string("x = param i32[") + dims +
                              "]\ny = reduce x axes=[0,2] combiner=add\nreturn y");
    ASSERT_OK_AND_ASSIGN(const Graph split, SplitReductions(graph, {}));
    EXPECT_EQ(CountLive(split, Prim::kReduce), reductions);
    EXPECT_TRUE(Equivalent(graph, split));
  }
}

TEST(FoldWeightsTest, FoldsWhatIsReadButSpellsOutNoBroadcast) {
  EXPECT_TRUE(Becomes(FoldWeights, R"(
    x = param f32[9,400]
    w = constant f32[400] {...}
    n = neg w
    a = abs n
    rows = broadcast f32[9,400] a axes=[1]
    y = add x rows
    return y)",
                      R"(
    x = param f32[9,400]
    a = constant f32[400] {...}
    rows = broadcast f32[9,400] a axes=[1]
    y = add x rows
    return y)"));
}

}  // namespace
}  // namespace kiln
