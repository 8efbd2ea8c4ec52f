#include <algorithm>

#include "compiler/passes/byte_formulas.h"
#include "tests/devices/network.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

class ByteProductsTest : public EachIsa {
 protected:
  // Half of the codes are the least or the greatest, where a sum of 16 bits would saturate.
  Tensor Bytes(DType dtype, const Dims& dims) {
    std::vector<int64_t> codes(NumElements(dims));
    for (int64_t& code : codes) {
      code = std::clamp<int64_t>(static_cast<int64_t>(random_() % 512) - 128, 0, 255);
      if (dtype == DType::kI8) code -= 128;
    }
    return Tensor::FromInts({dtype, dims}, codes);
  }
  Value Input(DType dtype, const Dims& dims) {
    return builder_->Param(args_.emplace_back(Bytes(dtype, dims)).type());
  }
  Value Weights(DType dtype, const Dims& dims) { return builder_->Constant(Bytes(dtype, dims)); }
  Value Zero(int code) { return builder_->Scalar(DType::kI32, code); }

  static Value Requantized(Value sums) {
    return Convert(Clamp(Unary(Prim::kRound, Convert(sums, DType::kF32) * 0x1p-10), -20, 235) + 20,
                   DType::kU8);
  }

  Graph Finish(Value result) {
    return std::move(*std::exchange(builder_, std::make_unique<Builder>()))
        .Finish({result})
        .value();
  }
  testing::AssertionResult Agrees(Value result) {
    return AgreesWithInterpreter(*device_, Finish(result), std::exchange(args_, {}), 0);
  }

  std::mt19937 random_{3};
  std::unique_ptr<Builder> builder_ = std::make_unique<Builder>();
  std::vector<Tensor> args_;
};

TEST_P(ByteProductsTest, DotsAreExactForEveryRemainder) {
  for (const Dims& mkn :
       {Dims{1, 1, 1}, Dims{1, 70, 130}, Dims{7, 3, 17}, Dims{13, 66, 65}, Dims{3, 2051, 9}}) {
    SCOPED_TRACE(Print(mkn));
    EXPECT_TRUE(Agrees(ByteDot({Input(DType::kU8, {mkn[0], mkn[1]}), Zero(7)},
                               {Weights(DType::kI8, {mkn[1], mkn[2]}), Zero(0)})));
    EXPECT_TRUE(Agrees(Requantized(ByteDot({Input(DType::kI8, {mkn[0], mkn[1]}), Zero(-3)},
                                           {Input(DType::kU8, {mkn[1], mkn[2]}), Zero(99)}))));
  }
}

TEST_P(ByteProductsTest, ConvolutionsAreExact) {
  struct Case {
    int64_t channels;
    Dims filter;
    int64_t stride;
  };
  for (const auto& [channels, filter, stride] :
       {Case{3, {3, 3, 3, 20}, 2}, Case{8, {3, 3, 8, 33}, 1}, Case{5, {1, 1, 5, 16}, 2},
        Case{6, {2, 3, 3, 4}, 1}, Case{70, {3, 3, 1, 70}, 1}, Case{19, {3, 3, 1, 19}, 2},
        Case{4, {5, 5, 1, 8}, 1}}) {
    SCOPED_TRACE(Print(filter));
    const Value image = Pad(Input(DType::kI8, {2, 7, 9, channels}), -5, {0, 1, 1, 0}, {0, 1, 0, 0});
    EXPECT_TRUE(Agrees(Requantized(ByteConv(
        {image, Zero(-5)}, {Weights(DType::kI8, filter), Zero(0)}, {stride, stride}, {1, 1}))));
  }
}

KILN_FOR_EACH_DEVICE(ByteProductsTest);
#ifdef __x86_64__
// These differ from the others only in how they multiply bytes.
INSTANTIATE_TEST_SUITE_P(ByteIsa, ByteProductsTest, testing::Values("avxvnni", "avx512"),
                         [](const auto& info) { return info.param; });
#endif

using DequantizedTest = ByteProductsTest;

// The terms cancel, which a sum in float32 misses by many steps.
TEST_P(DequantizedTest, AProductOfDequantizedBytesIsTakenOnTheBytes) {
  constexpr int64_t kDepth = 4096;
  std::vector<int64_t> codes(kDepth, 127);
  std::fill(codes.begin() + kDepth / 2, codes.end(), -127);
  args_ = {Tensor::FromInts({DType::kU8, {1, kDepth}}, std::vector<int64_t>(kDepth, 255))};
  const Value a = (Convert(builder_->Param(args_[0].type()), DType::kF32) - 4) * 0.1;
  const Value b =
      Convert(builder_->Constant(Tensor::FromInts({DType::kI8, {kDepth, 1}}, codes)), DType::kF32) *
      0.3;
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results,
                       RunOn(*device_, Finish(Dot(a, b)), args_));
  EXPECT_EQ(results[0].DoubleAt(0), 0);
}

TEST_P(DequantizedTest, KeepsFractionsOfZeroPointsAndRoundingsOnTheWay) {
  const auto real = [](Value bytes) { return Convert(bytes, DType::kF32); };
  const auto agrees = [&](Value a, Value b) {
    return AgreesWithInterpreter(*device_, Finish(Dot(a, b)), std::exchange(args_, {}), 1e-4);
  };
  const auto weights = [&] { return real(Weights(DType::kI8, {16, 9})) * 0.01; };
  EXPECT_TRUE(agrees(real(Input(DType::kU8, {5, 16})) * 0.013 - 1, weights() + 0.104));
  EXPECT_TRUE(agrees(real(Input(DType::kU8, {5, 16}) & 0) * 1000 + 0.05, weights()));
  EXPECT_TRUE(agrees((real(Input(DType::kU8, {5, 16})) * 0x1p-6 + 0x1.8p23) - 0x1.8p23, weights()));
}

KILN_FOR_EACH_ISA(DequantizedTest);

}  // namespace
}  // namespace kiln
