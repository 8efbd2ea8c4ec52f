#include "compiler/ir/interpreter.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/ir/text.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

// Interprets a graph without params, and prints its node `y`.
std::string Y(const std::string& text) {
  const absl::StatusOr<Graph> graph = ParseGraph(text + "\nreturn y");
  if (!graph.ok()) return graph.status().ToString();
  const absl::StatusOr<std::vector<Tensor>> results = Interpret(*graph, {});
  if (!results.ok()) return std::string(results.status().message());
  return absl::StrCat(Print((*results)[0].type()), " ", PrintElements((*results)[0], 99));
}

std::string Binary(const char* prim, const char* type, const char* a, const char* b) {
  return Y(absl::StrFormat("a = constant %s {%s}\nb = constant %s {%s}\ny = %s a b", type, a, type,
                           b, prim));
}

constexpr char kMatrix[] = "x = constant i32[2,3] {1, 2, 3, 4, 5, 6}\n";

TEST(InterpreterTest, IntegerArithmeticIsTotalAndWraps) {
  EXPECT_EQ(Binary("div", "i8[3]", "-7, 5, -128", "2, 0, -1"), "i8[3] -3, 5, -128");
  EXPECT_EQ(Binary("rem", "i8[3]", "-7, 5, -128", "2, 0, -1"), "i8[3] -1, 0, 0");
  EXPECT_EQ(Binary("shr", "i8[3]", "-8, -8, 8", "1, 9, -1"), "i8[3] -4, -1, 0");
  EXPECT_EQ(Binary("mulhigh", "u64[]", "18446744073709551615", "18446744073709551615"),
            "u64[] 18446744073709551614");
  EXPECT_EQ(Binary("lt", "u64[]", "1", "18446744073709551615"), "bool[] true");
}

TEST(InterpreterTest, FloatsKeepNanAndFlushDenormals) {
  EXPECT_EQ(Binary("max", "f32[2]", "nan, 1", "1, nan"), "f32[2] nan, nan");
  EXPECT_EQ(Binary("mul", "f32[]", "1e-20", "1e-20"), "f32[] 0");
  EXPECT_EQ(Binary("logaddexp", "f32[2]", "-inf, 1000", "-inf, -inf"), "f32[2] -inf, 1000");
}

TEST(InterpreterTest, MovesData) {
  EXPECT_EQ(Y(std::string(kMatrix) + "y = transpose x axes=[1,0]"), "i32[3,2] 1, 4, 2, 5, 3, 6");
  EXPECT_EQ(Y(std::string(kMatrix) + "y = slice i32[1,2] x start=[1,2] stride=[1,-2]"),
            "i32[1,2] 6, 4");
  EXPECT_EQ(Y(std::string(kMatrix) + "y = window i32[2,2,2] x axes=[1] stride=[1] dilation=[1]"),
            "i32[2,2,2] 1, 2, 2, 3, 4, 5, 5, 6");
  EXPECT_EQ(Y(std::string(kMatrix) +
              "z = constant i32[] {0}\ny = pad i32[2,6] x z start=[0,1] stride=[1,2]"),
            "i32[2,6] 0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 0, 6");
  EXPECT_EQ(Y(std::string(kMatrix) + "i = iota i32[2,1] axes=[0]\ny = concat x i axes=[1]"),
            "i32[2,4] 1, 2, 3, 0, 4, 5, 6, 1");
}

TEST(InterpreterTest, ClampsIndices) {
  const std::string indices = std::string(kMatrix) + "i = constant i64[3] {7, -1, 1}\n";
  EXPECT_EQ(Y(indices + "y = gather x i i"), "i32[3] 6, 1, 5");
  EXPECT_EQ(Y(indices + "u = iota i32[3,3] axes=[0]\ny = scatter x u i combiner=add"),
            "i32[2,3] 2, 3, 4, 6, 7, 8");
}

TEST(InterpreterTest, ReducesAndMultiplies) {
  EXPECT_EQ(Y(std::string(kMatrix) + "y = reduce x axes=[0] combiner=mul"), "i32[3] 4, 10, 18");
  EXPECT_EQ(Y(std::string(kMatrix) + "y = scan x axes=[1] combiner=add"),
            "i32[2,3] 1, 3, 6, 4, 9, 15");
  EXPECT_EQ(Y("x = constant i8[0] {}\ny = reduce x axes=[0] combiner=max"), "i8[] -128");
  EXPECT_EQ(Y(std::string(kMatrix) + "t = transpose x axes=[1,0]\ny = dot x t"),
            "i32[2,2] 14, 32, 32, 77");
  EXPECT_EQ(Y(std::string(kMatrix) + R"(image = reshape i32[1,3,2] x
                           filter = constant i32[2,1,2] {1, 10, 2, 20}
                           y = conv image filter stride=[1] dilation=[2])"),
            "i32[1,1,2] 11, 140");
}

TEST(InterpreterTest, ReportsAFailedCheckWithItsDetails) {
  EXPECT_EQ(Y(std::string(kMatrix) + R"(t = token
                           no = constant bool[] {false}
                           y = check t no x code=3 message="saw [{}] and {}")"),
            "saw [1, 2, 3, 4, 5, 6] and {}");
}

}  // namespace
}  // namespace kiln
