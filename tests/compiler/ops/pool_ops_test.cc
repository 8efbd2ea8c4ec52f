// Expected values follow TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(PoolOpsTest, MaxPool) {
  ExpectOp("MaxPool ksize=[1,2,2,1] strides=[1,2,2,1] padding=SAME", "f32[1,3,3,1]",
           "f32[1,2,2,1] {5 6 8 9}");
  ExpectOp(
      "MaxPool ksize=[1,1,2,1] strides=[1,1,1,1] padding=EXPLICIT "
      "explicit_paddings=[0,0,0,0,1,1,0,0]",
      "i8[1,1,2,1] {-5 -7}", "i8[1,1,3,1] {-5 -5 -7}");
  ExpectOp("MaxPool ksize=[1,1,1,2] strides=[1,1,1,2] padding=VALID data_format=NCHW",
           "f32[1,2,1,4]", "f32[1,2,1,2] {2 4 6 8}");
  ExpectOp("MaxPool ksize=[1,1,1,2] strides=[1,1,1,2] padding=VALID", "f32[1,1,2,4]",
           "f32[1,1,2,2] {2 4 6 8}");
  ExpectOp("MaxPool ksize=[1,1,2,1] strides=[1,1,2,1] padding=VALID",
           "f32[1,1,6,1] {nan 1 2 nan -inf nan}", "f32[1,1,3,1] {1 2 -3.4028235e38}");
  ExpectOp("MaxPoolV2 padding=VALID", "f16[1,2,3,1]; i32[4] {1 2 2 1}; i32[4] {1 1 1 1}",
           "f16[1,1,2,1] {5 6}");
  ExpectOp("MaxPool3D ksize=[1,2,1,2,1] strides=[1,1,1,2,1] padding=SAME", "f32[1,2,1,3,1]",
           "f32[1,2,1,2,1] {5 6 5 6}");
}

TEST(PoolOpsTest, AvgPoolDoesNotCountPadding) {
  ExpectOp("AvgPool ksize=[1,3,2,1] strides=[1,1,2,1] padding=SAME", "f32[1,3,3,1]",
           "f32[1,3,2,1] {3 4.5 4.5 6 6 7.5}");
  ExpectOp("AvgPool ksize=[1,2,2,1] strides=[1,1,1,1] padding=VALID", "f64[1,2,2,2]",
           "f64[1,1,1,2] {4 5}");
  ExpectOp("AvgPool3D ksize=[1,2,2,2,1] strides=[1,1,1,1,1] padding=SAME", "f32[1,2,1,2,1]",
           "f32[1,2,1,2,1] {2.5 3 3.5 4}");
}

TEST(PoolOpsTest, AHugeWindowCostsNoMoreThanTheImage) {
  ExpectOp("MaxPool ksize=[1,2147483647,2147483647,1] strides=[1,1,1,1] padding=SAME",
           "f32[1,2,2,1]", "f32[1,2,2,1] {4 4 4 4}");
  ExpectOp("AvgPool ksize=[1,1,2147483647,1] strides=[1,1,2147483647,1] padding=SAME",
           "f32[1,1,3,1]", "f32[1,1,1,1] {2}");
}

TEST(PoolOpsTest, ArgmaxIsTheFirstMaximum) {
  ExpectOp("MaxPoolWithArgmax ksize=[1,1,2,1] strides=[1,1,2,1] padding=SAME",
           "f32[2,1,3,1] {5 5 -inf 1 2 3}", "f32[2,1,2,1] {5 -inf 2 3}; i64[2,1,2,1] {0 2 1 2}");
  ExpectOp(
      "MaxPoolWithArgmax ksize=[1,1,2,1] strides=[1,1,2,1] padding=VALID "
      "include_batch_in_index=true",
      "f32[2,1,2,2] {nan 1 2 nan 5 6 7 0}", "f32[2,1,1,2] {nan 1 7 6}; i64[2,1,1,2] {0 1 6 5}");
  ExpectOp("MaxPoolWithArgmax ksize=[1,1,1,2] strides=[1,1,1,2] padding=VALID",
           "i32[1,1,2,2] {4 3 1 2}", "i32[1,1,2,2] {4 3 1 2}; i64[1,1,2,2] {0 1 2 3}");
}

TEST(PoolOpsTest, Patches) {
  ExpectOp("ExtractImagePatches ksizes=[1,2,2,1] strides=[1,2,2,1] rates=[1,1,1,1] padding=SAME",
           "i32[1,2,3,2]", "i32[1,1,2,8] {1 2 3 4 7 8 9 10 5 6 0 0 11 12 0 0}");
  ExpectOp("ExtractImagePatches ksizes=[1,1,2,1] strides=[1,1,1,1] rates=[1,1,2,1] padding=VALID",
           "f32[1,1,4,1]", "f32[1,1,2,2] {1 3 2 4}");
  ExpectOp("ExtractVolumePatches ksizes=[1,2,1,2,1] strides=[1,1,1,1,1] padding=SAME",
           "f32[1,2,1,2,1]", "f32[1,2,1,2,4] {1 2 3 4 2 0 4 0 3 4 0 0 4 0 0 0}");
  ExpectOp("ExtractVolumePatches ksizes=[1,1,1,1,1] strides=[1,1,1,3,1] padding=SAME",
           "f32[1,1,1,6,1]", "f32[1,1,1,2,1] {2 5}");
  ExpectOp("Dilation2D strides=[1,1,1,1] rates=[1,1,2,1] padding=SAME",
           "f32[1,1,3,1] {-9 nan -7}; f32[1,2,1] {1 2}",
           "f32[1,1,3,1] {-3.4028235e38 -5 -3.4028235e38}");
}

TEST(PoolOpsTest, RefusesBadWindows) {
  ExpectRefusal("MaxPool ksize=[1,0,1,1] strides=[1,1,1,1] padding=SAME", "f32[1,1,1,1]",
                "4 positive");
  ExpectRefusal("MaxPool ksize=[2,1,1,1] strides=[1,1,1,1] padding=SAME", "f32[2,1,1,1]",
                "batch and channels");
  ExpectRefusal("MaxPool ksize=[1,1,1,2] strides=[1,1,1,2] padding=SAME", "f32[1,1,1,3]",
                "dividing 3");
  ExpectRefusal(
      "MaxPool ksize=[1,1,1,1] strides=[1,1,1,1] padding=EXPLICIT "
      "explicit_paddings=[0,0,1,0,0,0,0,0]",
      "f32[1,1,1,1]", "smaller than the window");
  ExpectRefusal("AvgPool ksize=[1,3,3,1] strides=[1,1,1,1] padding=VALID", "f32[1,1,1,1]",
                "holds a window");
  ExpectRefusal("Dilation2D strides=[1,1,1,1] rates=[1,1,1,1] padding=SAME",
                "f32[1,1,1,2]; f32[1,1,1]", "for 2 channels");
}

}  // namespace
}  // namespace kiln
