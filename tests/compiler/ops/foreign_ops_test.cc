// The ops that only the importers of TFLite and StableHLO write. tests/importers compares them with
// those programs themselves.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(LiteOpsTest, CodesHaveAScaleAndAZeroPointPerChannel) {
  ExpectOp("_LiteDequantize scales=[0.5,2.0] zeros=[-128,1] axis=1", "i8[2,2] {-128 127 0 1}",
           "f32[2,2] {0 252 64 0}");
  ExpectOp("_LiteQuantize scales=[0.5] zeros=[10] Tout=uint8", "f32[4] {-9 0.2 3.4 900}",
           "u8[4] {0 10 17 255}");
}

TEST(LiteOpsTest, LayersRequantizeAndClamp) {
  ExpectOp(
      "_LiteMatMul N=1 Tout=int8 scales=[0.01,0.5] input_zero=-128 output_zero=-100 low=-100 "
      "high=127",
      "i8[2,2] {127 127 -128 -127}; i8[2,2] {10 1 20 1}; i32[2] {-140 9}",
      "i8[2,2] {-25 127 -100 -95}");
  ExpectOp(
      "_LiteConv N=0 Tout=uint8 scales=[1.0] input_zero=100 weights_zero=3 high=255 "
      "strides=[1,1,1,1] "
      "dilations=[1,1,1,1] padding=SAME",
      "u8[1,1,2,1] {101 110}; u8[1,2,1,1] {4 5}", "u8[1,1,2,1] {21 10}");
}

TEST(LiteOpsTest, DetectionSuppressesOverlaps) {
  ExpectOp(
      "_LiteDetection max_detections=2 max_classes_per_detection=1 nms_score_threshold=0.1 "
      "nms_iou_threshold=0.5 num_classes=2 y_scale=1.0 x_scale=1.0 h_scale=1.0 w_scale=1.0",
      "f32[1,3,4] {0 0 0 0 0 0 0 0 0 0 0 0}; f32[1,3,2] {0.75 0 0 0.875 0.5 0}; f32[3,4] {1 1 2 2 "
      "1 1.25 2 2 7 7 2 2}",
      "f32[1,2,4] {0 0.25 2 2.25 6 6 8 8}; f32[1,2] {1 0}; f32[1,2] {0.875 0.5}; f32[1] {2}");
}

TEST(HloOpsTest, IntegersNeverTrap) {
  ExpectOp("_HloDivide", "i32[3] {7 -2147483648 -7}; i32[3] {0 -1 2}",
           "i32[3] {-1 -2147483648 -3}");
  ExpectOp("_HloRemainder", "i32[3] {7 -2147483648 -7}; i32[3] {0 -1 2}", "i32[3] {7 0 -1}");
  ExpectOp("_HloShiftRightLogical", "i8[2] {-1 -1}; i8[2] {1 8}", "i8[2] {127 0}");
  ExpectOp("_HloSaturatingCast DstT=int8", "f32[4] {nan -900 900 -1.5}", "i8[4] {0 -128 127 -1}");
}

TEST(HloOpsTest, TheTotalOrderHasBothZerosAndNan) {
  ExpectOp("_HloCompare direction=LT total=true", "f32[3] {-0 inf 2}; f32[3] {0 nan 1}",
           "bool[3] {true true false}");
}

TEST(HloOpsTest, WindowsAreClampedAndPadsMayCrop) {
  ExpectOp("XlaDynamicSlice", "f32[2,3]; i32[2] {9 -1}; i32[2] {1 2}", "f32[1,2] {4 5}");
  ExpectOp("XlaPad", "f32[3]; f32[] {9}; i32[1] {-1}; i32[1] {1}; i32[1] {1}",
           "f32[5] {9 2 9 3 9}");
}

}  // namespace
}  // namespace kiln
