#include "base/tensor.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using ::testing::ElementsAre;

TEST(TensorTest, RefusesImpossibleShapes) {
  EXPECT_THAT(Tensor::Allocate({DType::kF32, {-1}}),
              StatusIs(absl::StatusCode::kInvalidArgument, "negative"));
  EXPECT_THAT(Tensor::Allocate({DType::kF32, {int64_t{1} << 40, int64_t{1} << 40}}),
              StatusIs(absl::StatusCode::kInvalidArgument, "too many elements"));
  EXPECT_THAT(Tensor::Allocate({DType::kF32, {int64_t{1} << 50}}),
              StatusIs(absl::StatusCode::kResourceExhausted, "limit"));
  EXPECT_THAT(Tensor::Allocate({DType{24}, {1}}),
              StatusIs(absl::StatusCode::kUnimplemented, "type 24"));
}

TEST(TensorTest, HalvesRoundToNearestEven) {
  EXPECT_THAT(MakeTensor(DType::kF16, {3}, {2049, 2051, 70000}).ToDoubles(),
              ElementsAre(2048, 2052, INFINITY));
  EXPECT_THAT(MakeTensor(DType::kBF16, {2}, {257, 259}).ToDoubles(), ElementsAre(256, 260));
}

TEST(TensorTest, FloatsBecomeIntegersAsOnX86) {
  constexpr int64_t kLowest = std::numeric_limits<int32_t>::min();
  EXPECT_THAT(MakeTensor(DType::kI32, {3}, {-1.9, NAN, 3e9}).ToInts(),
              ElementsAre(-1, kLowest, kLowest));
  EXPECT_THAT(MakeTensor(DType::kU8, {2}, {-1, 257.5}).ToInts(), ElementsAre(255, 1));
  EXPECT_EQ(PrintElement(MakeTensor(DType::kU64, {}, {1e19}), 0), "10000000000000000000");
}

TEST(TensorTest, MovedStringsOutliveTheirSource) {
  ASSERT_OK_AND_ASSIGN(Tensor moved, Tensor::Allocate({DType::kString, {3}}));
  {
    const Tensor source = Tensor::FromStrings({2}, {std::string(40, 'x'), "\xff"});
    std::memcpy(moved.mutable_data(), source.data(), source.bytes());
    moved = moved.OwningElements();
  }
  EXPECT_TRUE(Identical(moved, Tensor::FromStrings({3}, {std::string(40, 'x'), "\xff", ""})));
}

TEST(TensorTest, PrintsALimitedNumberOfElements) {
  EXPECT_EQ(PrintElements(MakeTensor(DType::kF32, {3}, {0.1, -2, 3}), 2), "0.1, -2, ...");
}

}  // namespace
}  // namespace kiln
