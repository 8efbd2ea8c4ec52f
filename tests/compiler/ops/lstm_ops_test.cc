#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "tests/compiler/ops/op_harness.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

TEST(LstmOpsTest, OneCell) {
  // The gates are sigmoid(0) and tanh(100), but for the forget bias.
  ExpectOp("LSTMBlockCell forget_bias=100 cell_clip=1.25",
           "f32[1,1]; f32[1,1]; f32[1,1]; f32[2,4] {1 50 2 3 -1 50 -2 -3}; f32[1]; f32[1]; f32[1]; "
           "f32[4] {0 0 0 0}",
           "f32[1,1] {0.5}; f32[1,1] {1.25}; f32[1,1] {1}; f32[1,1] {0.5}; f32[1,1] {1}; "
           "f32[1,1] {0.84828364}; f32[1,1] {0.42414182}");
  ExpectRefusal("LSTMBlockCell",
                "f32[1,1]; f32[1,1]; f32[1,1]; f32[2,4]; f32[]; f32[1]; f32[1]; f32[4]", "wci");
}

TEST(LstmOpsTest, TheGradientOfASequenceMatchesFiniteDifferences) {
  std::mt19937 random(1);
  std::vector<Tensor> inputs = ParseTensors("i64[] {2}");
  for (const Dims& dims :
       std::vector<Dims>{{3, 1, 2}, {1, 1}, {1, 1}, {3, 4}, {1}, {1}, {1}, {4}}) {
    inputs.push_back(RandomTensor({DType::kF32, dims}, random));
  }
  constexpr char kForward[] = "BlockLSTMV2 use_peephole=true";
  const auto loss = [&](size_t input, int64_t element, double step) {
    std::vector<Tensor> moved = inputs;
    std::vector<double> values = inputs[input].ToDoubles();
    values[element] += step;
    moved[input] = Tensor::FromDoubles(inputs[input].type(), values);
    const Tensor h = RunOp(kForward, moved)->back();
    return h.DoubleAt(0) + h.DoubleAt(1) + h.DoubleAt(2);
  };
  std::vector<Tensor> args = inputs;
  for (const std::vector<Tensor>& more :
       {RunOp(kForward, inputs).value(), ParseTensors("f32[3,1,1] {0 0 0}; f32[3,1,1] {1 1 1}")}) {
    args.insert(args.end(), more.begin(), more.end());
  }
  const std::vector<Tensor> gradients = RunOp("BlockLSTMGradV2 use_peephole=true", args).value();
  for (size_t k = 1; k < inputs.size(); ++k) {
    for (int64_t i = 0; i < inputs[k].size(); ++i) {
      EXPECT_NEAR(gradients[k - 1].DoubleAt(i), (loss(k, i, 0.005) - loss(k, i, -0.005)) / 0.01,
                  2e-4);
    }
  }
}

}  // namespace
}  // namespace kiln
