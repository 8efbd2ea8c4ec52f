// Expected values follow TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include <random>
#include <string>

#include "absl/strings/str_format.h"
#include "tests/compiler/ops/op_harness.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

TEST(ConvOpsTest, Paddings) {
  ExpectOp("Conv2D strides=[1,1,1,1] padding=VALID", "f32[1,2,3,2]; f32[2,2,2,2]",
           "f32[1,1,2,2] {468 512 596 656}");
  ExpectOp("Conv2D strides=[1,2,2,1] padding=SAME", "f32[1,3,4,1]; f32[3,3,1,1]",
           "f32[1,2,2,1] {178 145 190 127}");
  ExpectOp("Conv2D strides=[1,1,2,1] padding=EXPLICIT explicit_paddings=[0,0,1,0,0,2,0,0]",
           "i32[1,2,2,1]; i32[2,2,1,1]", "i32[1,2,2,1] {11 0 30 0}");
  ExpectOp("Conv2D strides=[1,1,1,1] padding=SAME", "f32[0,2,2,1]; f32[1,1,1,3]", "f32[0,2,2,3]");
}

TEST(ConvOpsTest, DilationsGroupsAndFormats) {
  ExpectOp("Conv2D strides=[1,1,1,1] dilations=[1,1,2,1] padding=SAME",
           "f16[1,1,4,1]; f16[1,2,1,1]", "f16[1,1,4,1] {4 7 10 3}");
  ExpectOp("Conv2D strides=[1,1,1,1] padding=VALID", "f32[1,1,2,4]; f32[1,1,2,2]",
           "f32[1,1,2,2] {7 22 23 46}");
  ExpectOp("Conv2D strides=[1,1,1,2] padding=SAME data_format=NCHW", "f32[1,2,1,3]; f32[1,2,2,2]",
           "f32[1,2,1,2] {58 21 70 30}");
  ExpectOp("DepthwiseConv2dNative strides=[1,1,1,1] padding=VALID", "f32[1,2,2,2]; f32[2,1,2,2]",
           "f32[1,1,2,4] {26 32 48 56 38 48 68 80}");
  ExpectOp("Conv3D strides=[1,1,2,1,1] padding=SAME", "f32[1,2,2,2,1]; f32[2,1,2,1,1]",
           "f32[1,2,1,2,1] {44 20 17 6}");
  ExpectOp("Conv strides=[1,1,1,1] padding=VALID batch_dims=2", "f32[2,1,1,3,1]; f32[1,2,1,1]",
           "f32[2,1,1,2,1] {5 8 14 17}");
}

TEST(ConvOpsTest, Transposed) {
  ExpectOp("Conv2DBackpropInput strides=[1,2,2,1] padding=SAME",
           "i32[4] {1 4 3 1}; f32[3,3,1,2]; f32[1,2,2,2]",
           "f32[1,4,3,1] {11 28 25 29 88 67 86 232 162 105 240 143}");
  ExpectOp("Conv2DBackpropInput strides=[1,1,3,1] padding=VALID",
           "i32[2] {1 6}; f32[1,2,1,1]; f32[1,1,2,1]", "f32[1,1,6,1] {1 2 0 2 4 0}");
  ExpectOp("Conv3DBackpropInputV2 strides=[1,2,1,1,1] padding=VALID",
           "i32[5] {1 4 1 2 1}; f32[2,1,2,1,1]; f32[1,2,1,1,1]",
           "f32[1,4,1,2,1] {1 2 3 4 2 4 6 8}");
  ExpectOp("Conv3DBackpropInput strides=[1,1,1,1,1] padding=SAME",
           "f32[1,2,1,1,1]; f32[2,1,1,1,1]; f32[1,2,1,1,1]", "f32[1,2,1,1,1] {1 4}");
  ExpectOp("DepthwiseConv2dNativeBackpropInput strides=[1,2,2,1] padding=SAME",
           "i32[4] {1 1 3 2}; f32[1,3,2,2]; f32[1,1,2,4]", "f32[1,1,3,2] {17 53 46 134 61 113}");
}

TEST(ConvOpsTest, RefusesWhatDoesNotFit) {
  ExpectRefusal("Conv2D strides=[1,1,1,1] padding=SAME", "f32[1,1,1,3]; f32[1,1,2,2]",
                "equal groups of 3 channels");
  ExpectRefusal("Conv2D strides=[1,1,1,1] padding=SAME", "f32[1,1,1,1]; f32[1,1,0,1]",
                "a filter with elements");
  ExpectRefusal("Conv2D strides=[1,1,1,1] padding=VALID", "f32[1,1,1,1]; f32[3,3,1,1]",
                "holds a window");
  ExpectRefusal("Conv2D strides=[1,0,1,1] padding=SAME", "f32[1,1,1,1]; f32[1,1,1,1]",
                "4 positive");
  ExpectRefusal("Conv2D strides=[2,1,1,1] padding=SAME", "f32[1,1,1,1]; f32[1,1,1,1]",
                "batch and channels");
  ExpectRefusal("Conv2D strides=[1,1,1,1] padding=EXPLICIT", "f32[1,1,1,1]; f32[1,1,1,1]",
                "explicit_paddings");
  ExpectRefusal("DepthwiseConv2dNative strides=[1,1,1,1] padding=SAME",
                "f32[1,1,1,2]; f32[1,1,1,2]", "for 2 channels");
  ExpectRefusal("Conv2DBackpropInput strides=[1,1,1,1] padding=SAME",
                "i32[4] {1 2 2 1}; f32[1,1,1,1]; f32[1,1,1,1]", "out_backprop of shape [1,2,2,1]");
  ExpectRefusal("Conv2DBackpropInput strides=[1,1,1,1] padding=SAME",
                "i32[4] {1 -2 2 1}; f32[1,1,1,1]; f32[1,1,1,1]", "input_sizes");
}

double InnerProduct(const Tensor& a, const Tensor& b) {
  double sum = 0;
  for (int64_t i = 0; i < a.size(); ++i) sum += a.DoubleAt(i) * b.DoubleAt(i);
  return sum;
}

// The transpose's defining property, <conv(x), y> = <x, transposed(y)>, holds exactly on integers.
TEST(ConvOpsTest, TransposedIsTheAdjointOfForward) {
  std::mt19937 random(1);
  const auto pick = [&](int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  for (int trial = 0; trial < 200; ++trial) {
    const int64_t groups = pick(1, 2);
    const int64_t depth = pick(1, 2);
    const Dims dims = {pick(1, 2), groups * depth, pick(7, 9), pick(5, 8)};
    const Tensor x = RandomTensor({DType::kI32, dims}, random);
    const Tensor filter =
        RandomTensor({DType::kI32, {pick(1, 4), pick(1, 5), depth, groups * pick(1, 2)}}, random);
    const Dims strides = {1, 1, pick(1, 3), pick(1, 4)};
    const Dims dilations = {1, 1, pick(1, 2), 1};
    const Dims padding = {0, 0, 0, 0, pick(0, 4), pick(0, 4), pick(0, 6), pick(0, 6)};
    const std::string attrs = absl::StrFormat(
        " data_format=NCHW strides=%s dilations=%s padding=EXPLICIT explicit_paddings=%s",
        Print(strides), Print(dilations), Print(padding));
    SCOPED_TRACE(Print(x.type()) + " " + Print(filter.type()) + attrs);

    ASSERT_OK_AND_ASSIGN(const auto forward, RunOp("Conv2D" + attrs, {x, filter}));
    const Tensor y = RandomTensor(forward[0].type(), random);
    const Tensor sizes = Tensor::FromInts({DType::kI32, {4}}, dims);
    ASSERT_OK_AND_ASSIGN(const auto back, RunOp("Conv2DBackpropInput" + attrs, {sizes, filter, y}));
    ASSERT_EQ(back[0].type(), x.type());
    ASSERT_EQ(InnerProduct(forward[0], y), InnerProduct(x, back[0]));
  }
}

TEST(ConvOpsTest, TransposedMultipliesNoInsertedZeros) {
  ASSERT_OK_AND_ASSIGN(const Graph graph,
                       LowerOp("Conv2DBackpropInput strides=[1,2,2,1] padding=SAME",
                               ParseTensors("i32[4] {1 8 8 1}; f32[3,3,1,1]; f32[1,4,4,1]")));
  int64_t products = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph[id].prim != Prim::kConv) continue;
    const TensorType& filter = graph[graph[id].inputs[1]].type;
    products += graph[id].type.size() * filter.size() / filter.dims.back();
  }
  EXPECT_EQ(products, 4 * 4 * 3 * 3);
}

}  // namespace
}  // namespace kiln
