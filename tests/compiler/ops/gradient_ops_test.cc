#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(GradientOpsTest, Activations) {
  ExpectOp("ReluGrad", "f32[3]; f32[3] {-1 0 2}", "f32[3] {0 0 3}");
  ExpectOp("Relu6Grad", "f32[3]; f32[3] {0 5 6}", "f32[3] {0 2 0}");
  ExpectOp("LeakyReluGrad alpha=0.5", "f32[2]; f32[2] {0 1}", "f32[2] {0.5 2}");
  ExpectOp("EluGrad", "f32[2]; f32[2] {-0.5 3}", "f32[2] {0.5 2}");
  ExpectOp("SoftplusGrad", "f32[2]; f32[2] {0 200}", "f32[2] {0.5 2}");
  ExpectOp("TanhGrad", "f32[1] {0.5}; f32[1] {4}", "f32[1] {3}");
  ExpectOp("SqrtGrad", "f32[2] {0 2}; f32[2] {0 8}", "f32[2] {0 2}");
  ExpectOp("RsqrtGrad", "f32[2] {inf 2}; f32[2] {0 1}", "f32[2] {0 -4}");
  ExpectOp("BiasAddGrad data_format=NCHW", "f32[2,2,1]", "f32[2] {4 6}");
  ExpectRefusal("ReluGrad", "f32[3]; f32[1]", "the same shape");
}

TEST(GradientOpsTest, Normalisations) {
  constexpr char kInputs[] =
      "f32[2,1,1,1] {1 5}; f32[2,1,1,1] {1 3}; f32[1] {6}; f32[1] {2}; f32[1] {3}";
  ExpectOp("FusedBatchNormGrad epsilon=1.0", kInputs,
           "f32[2,1,1,1] {-4.5 4.5}; f32[1] {2}; f32[1] {6}; f32[0]; f32[0]");
  ExpectOp("FusedBatchNormGrad epsilon=1.0 is_training=false", kInputs,
           "f32[2,1,1,1] {3 15}; f32[1] {2}; f32[1] {6}; f32[0]; f32[0]");
  // y = x / sqrt(3 + x * x), whose slope at 1 is 3 / 8.
  ExpectOp("LRNGrad bias=3.0", "f32[1,1,1,1] {8}; f32[1,1,1,1]; f32[1,1,1,1] {0.5}",
           "f32[1,1,1,1] {3}");
}

TEST(GradientOpsTest, Convolutions) {
  ExpectOp("Conv2DBackpropFilter strides=[1,1,2,1] padding=SAME",
           "f32[1,1,3,1]; i32[4] {1 2 1 1}; f32[1,1,2,1] {1 10}", "f32[1,2,1,1] {31 2}");
  ExpectOp("DepthwiseConv2dNativeBackpropFilter strides=[1,1,1,1] padding=VALID",
           "f32[1,1,2,2]; i32[4] {1 1 2 1}; f32[1,1,2,2]", "f32[1,1,2,1] {10 20}");
  ExpectRefusal("Conv2DBackpropFilter strides=[1,1,1,1] padding=SAME",
                "f32[1,1,3,1]; i32[4] {1 2 1 1}; f32[1,1,2,1]",
                "expected a gradient of f32[1,1,3,1]");
}

TEST(GradientOpsTest, MaxPoolingTakesTheFirstMaximumAndOnlyAFirstNan) {
  ExpectOp("MaxPoolGrad ksize=[1,1,2,1] strides=[1,1,2,1] padding=SAME",
           "f32[1,1,7,1] {4 4 nan 9 1 nan -inf}; f32[1,1,4,1]; f32[1,1,4,1]",
           "f32[1,1,7,1] {1 0 2 0 3 0 4}");
  ExpectOp("MaxPoolGrad ksize=[1,1,3,1] strides=[1,1,1,1] padding=SAME",
           "f32[1,1,3,1] {-2 -1 -3}; f32[1,1,3,1]; f32[1,1,3,1]", "f32[1,1,3,1] {0 6 0}");
  ExpectOp("MaxPoolGradGrad ksize=[1,1,2,1] strides=[1,1,2,1] padding=VALID",
           "f32[1,1,4,1] {4 4 1 2}; f32[1,1,2,1] {4 2}; f32[1,1,4,1]", "f32[1,1,2,1] {1 4}");
  ExpectOp("MaxPool3DGrad ksize=[1,1,1,2,1] strides=[1,1,1,2,1] padding=VALID",
           "f32[1,1,1,4,1] {4 4 1 2}; f32[1,1,1,2,1] {4 2}; f32[1,1,1,2,1]",
           "f32[1,1,1,4,1] {1 1 0 2}");
  constexpr char kWithArgmax[] =
      "MaxPoolGradWithArgmax ksize=[1,1,2,1] strides=[1,1,2,1] padding=VALID";
  ExpectOp(kWithArgmax, "f32[2,1,2,1]; f32[2,1,1,1]; i64[2,1,1,1] {1 0}", "f32[2,1,2,1] {0 1 2 0}");
  ExpectRefusal(kWithArgmax, "f32[2,1,2,1]; f32[2,1,1,1]; i64[2,1,1,1] {2 0}", "got 2");
}

TEST(GradientOpsTest, Dilation) {
  constexpr char kInputs[] = "f32[1,1,3,1] {5 1 1}; f32[1,2,1] {0 1}; f32[1,1,2,1] {1 10}";
  ExpectOp("Dilation2DBackpropInput strides=[1,1,1,1] rates=[1,1,1,1] padding=VALID", kInputs,
           "f32[1,1,3,1] {1 0 10}");
  ExpectOp("Dilation2DBackpropFilter strides=[1,1,1,1] rates=[1,1,1,1] padding=VALID", kInputs,
           "f32[1,2,1] {1 10}");
}

TEST(GradientOpsTest, LinearOps) {
  ExpectOp("AvgPoolGrad ksize=[1,1,2,1] strides=[1,1,1,1] padding=SAME",
           "i32[4] {1 1 2 1}; f32[1,1,2,1] {2 5}", "f32[1,1,2,1] {1 6}");
  ExpectOp("StridedSliceGrad", "i32[1] {5}; i32[1] {3}; i32[1] {0}; i32[1] {-2}; i64[2]",
           "i64[5] {0 2 0 1 0}");
  ExpectOp("MirrorPadGrad mode=REFLECT", "f32[5]; i32[1,2] {1 1}", "f32[3] {2 9 4}");
  ExpectOp("ResizeNearestNeighborGrad", "f32[1,1,4,1]; i32[2] {1 2}", "f32[1,1,2,1] {3 7}");
  ExpectOp("ResizeBilinearGrad align_corners=true", "f32[1,1,3,1]; f64[1,1,2,1]",
           "f64[1,1,2,1] {2 4}");
  ExpectRefusal("MirrorPadGrad mode=REFLECT", "f32[2]; i32[1,2] {2 1}", "paddings that fit");
}

TEST(GradientOpsTest, CropsRepeatTheForwardChecks) {
  ExpectOp("CropAndResizeGradImage T=float32",
           "f32[1,1,1,1] {4}; f32[1,4] {0 0 0 0.5}; i32[1] {0}; i32[4] {1 1 2 1}",
           "f32[1,1,2,1] {3 1}");
  ExpectRefusal("CropAndResizeGradBoxes", "f32[1,1,1,1]; f32[1,2,2,1]; f32[1,4]; i32[1] {1}",
                "box_ind");
}

}  // namespace
}  // namespace kiln
