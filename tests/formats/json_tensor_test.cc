#include "formats/json_tensor.h"

#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using ::testing::HasSubstr;

std::string Parse(const std::string& text, std::optional<DType> dtype = std::nullopt) {
  const absl::StatusOr<Tensor> tensor = ParseJsonTensor(text, dtype);
  if (!tensor.ok()) return tensor.status().ToString();
  return Print(tensor->type()) + " " + PrintElements(*tensor, 20);
}

TEST(JsonTensorTest, NestingGivesTheShapeAndValuesTheType) {
  EXPECT_EQ(Parse("7"), "i64[] 7");
  EXPECT_EQ(Parse(" [[1, 2.5], [3, 4]]\r\n"), "f64[2,2] 1, 2.5, 3, 4");
  EXPECT_EQ(Parse("[true, false]"), "bool[2] true, false");
  EXPECT_EQ(Parse(R"([["a"]])"), R"(string[1,1] "a")");
  EXPECT_EQ(Parse("[[], []]", DType::kString), "string[2,0] ");
}

TEST(JsonTensorTest, TakesValuesThatFit) {
  EXPECT_EQ(Parse("[1, 0.1]", DType::kF32), "f32[2] 1, 0.1");
  EXPECT_EQ(Parse(R"(["NaN", "-Infinity"])", DType::kF16), "f16[2] nan, -inf");
  EXPECT_EQ(Parse("[-128, 2.0, 1e2]", DType::kI8), "i8[3] -128, 2, 100");
  EXPECT_EQ(Parse("9007199254740993", DType::kI64), "i64[] 9007199254740993");
  EXPECT_EQ(Parse("18446744073709551615", DType::kU64), "u64[] 18446744073709551615");
  EXPECT_EQ(Parse("[0, 1]", DType::kBool), "bool[2] false, true");
}

TEST(JsonTensorTest, RefusesValuesThatDoNot) {
  EXPECT_THAT(Parse("[1, 1.5]", DType::kI32), HasSubstr("int32 values, got 1.5 at element 1"));
  const std::pair<const char*, DType> misfits[] = {
      {"128", DType::kI8},   {"-1", DType::kU64},   {"9223372036854775808", DType::kI64},
      {"1e30", DType::kI64}, {"1e39", DType::kF32}, {"\"1.5\"", DType::kF32},
      {"true", DType::kF32}, {"2", DType::kBool},   {"1", DType::kString}};
  for (const auto& [text, dtype] : misfits) {
    EXPECT_THAT(Parse(text, dtype), HasSubstr("INVALID_ARGUMENT: expected " + Name(dtype)));
  }
}

TEST(JsonTensorTest, RefusesWhatIsNotATensor) {
  for (const char* text : {"[[1], [2, 3]]", "[1, [2]]", "[[1], 2]", "[[], [[]]]", "[[[]], []]"}) {
    EXPECT_THAT(Parse(text), HasSubstr("ragged")) << text;
  }
  EXPECT_THAT(Parse("[1, null]"), HasSubstr("null"));
  EXPECT_THAT(Parse("{}"), HasSubstr("object"));
  EXPECT_THAT(Parse("[1, 2"), HasSubstr("not JSON"));
  EXPECT_THAT(Parse("1,2"), HasSubstr("not JSON"));
  EXPECT_THAT(Parse(std::string(100'000, '[')), HasSubstr("deeper than 64"));
}

}  // namespace
}  // namespace kiln
