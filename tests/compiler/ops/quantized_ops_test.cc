// Expected values are those of TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(QuantizedOpsTest, FakeQuantNudgesItsRange) {
  ExpectOp("FakeQuantWithMinMaxArgs min=-1.0 max=2.1 num_bits=4", "f32[2,3] {-7 -0.3 0 0.26 1.9 7}",
           "f32[2,3] {-1.0333333 -0.20666666 0 0.20666666 1.86 2.0666666}");
  ExpectOp("FakeQuantWithMinMaxVars narrow_range=true",
           "f32[2,3] {-7 -0.3 0 0.26 1.9 7}; f32[] {0.5}; f32[] {3}",
           "f32[2,3] {0 0 0 0.2559055 1.8996063 2.5}");
  ExpectOp("FakeQuantWithMinMaxVarsPerChannel num_bits=3",
           "f32[2,3] {-7 -0.3 0 0.26 1.9 7}; f32[3] {-1 -2 0}; f32[3] {1 0 5}",
           "f32[2,3] {-0.8571429 -0.2857143 0 0.2857143 0 5}");
  ExpectOp("FakeQuantWithMinMaxVarsGradient",
           "f32[2,3] {1 2 3 4 5 6}; f32[2,3] {-7 -0.3 0 0.26 1.9 7}; f32[] {-1}; f32[] {2}",
           "f32[2,3] {0 2 3 4 5 0}; f32[] {1}; f32[] {6}");
  ExpectOp("QuantizeAndDequantizeV2 axis=0 num_bits=5",
           "f32[2,3] {-7 -0.3 0 0.26 1.9 7}; f32[2] {0 0}; f32[2] {0 0}",
           "f32[2,3] {-7 -0.4375 0 0.46666667 1.8666667 7}");
  ExpectOp("QuantizeAndDequantizeV3",
           "f32[2,3] {-7 -0.3 0 0.26 1.9 7}; f32[] {-1}; f32[] {2}; i32[] {4}",
           "f32[2,3] {-2.2857144 -0.2857143 0 0.2857143 2 2}");
}

TEST(QuantizedOpsTest, EachModeOfQuantizeAndDequantize) {
  ExpectOp("QuantizeV2 T=qint8 mode=MIN_COMBINED",
           "f32[2,3] {-7 -0.3 0 0.26 1.9 7}; f32[] {-1}; f32[] {3}",
           "qint8[2,3] {-128 -83 -64 -48 57 127}; f32[] {-1}; f32[] {3}");
  ExpectOp("Dequantize mode=MIN_COMBINED", "qint8[3] {1 17 127}; f32[] {-1}; f32[] {3}",
           "f32[3] {1.0235295 1.2745099 3}");
  ExpectOp("QuantizeV2 T=quint8 mode=MIN_FIRST",
           "f32[2,3] {-7 -0.3 0 0.26 1.9 7}; f32[] {-1}; f32[] {3}",
           "quint8[2,3] {0 45 64 81 185 255}; f32[] {-1}; f32[] {3}");
  ExpectOp("Dequantize mode=MIN_FIRST", "quint8[3] {1 17 127}; f32[] {-1}; f32[] {3}",
           "f32[3] {-0.98823535 -0.737255 0.98823535}");
  ExpectOp("QuantizeV2 T=qint16 mode=SCALED",
           "f32[2,3] {-7 -0.3 0 0.26 1.9 7}; f32[] {-1}; f32[] {3}",
           "qint16[2,3] {-32768 -3277 0 2840 20752 32767}; f32[] {-3.0000916}; f32[] {3}");
  ExpectOp("Dequantize mode=SCALED", "qint16[3] {1 17 127}; f32[] {-1}; f32[] {3}",
           "f32[3] {0.00009155553 0.001556444 0.011627552}");
  ExpectOp("QuantizeV2 T=qint8 mode=SCALED axis=0 narrow_range=true",
           "f32[2,3] {-7 -0.3 0 0.26 1.9 7}; f32[2] {-1 -2}; f32[2] {1 9}",
           "qint8[2,3] {-127 -38 0 4 27 99}; f32[2] {-1 -9}; f32[2] {1 9}");
}

TEST(QuantizedOpsTest, Requantizes) {
  ExpectOp("Requantize out_type=quint8",
           "qint32[5] {-2000000000 -5000000 0 70000000 900000000}; f32[] {-100}; f32[] "
           "{100}; f32[] {-1}; f32[] {5}",
           "quint8[5] {0 33 43 181 255}; f32[] {-1}; f32[] {5}");
  ExpectOp("RequantizationRange",
           "qint32[5] {-2000000000 -5000000 0 70000000 900000000}; f32[] {-100}; f32[] {100}",
           "f32[] {-93.132256}; f32[] {41.909515}");
  ExpectOp("QuantizeDownAndShrinkRange out_type=quint8",
           "qint32[5] {-2000000000 -5000000 0 70000000 900000000}; f32[] {-100}; f32[] {100}",
           "quint8[5] {0 175 176 182 255}; f32[] {-93.132256}; f32[] {41.909515}");
}

TEST(QuantizedOpsTest, LayersPadWithTheZeroPoint) {
  ExpectOp("QuantizedConv2D strides=[1,1,1,1] padding=SAME",
           "quint8[1,2,3,1] {255 0 31 200 90 7}; quint8[2,2,1,1] {255 3 100 180}; f32[] "
           "{-1}; f32[] {3}; f32[] {-2}; f32[] {1}",
           "qint32[1,2,3,1] {17663 -2319 1185 7218 11729 -4845}; f32[] {-396306.12}; f32[] "
           "{396306.12}");
  ExpectOp("QuantizedConv2D strides=[1,3,3,1] padding=SAME",
           "quint8[1,1,6,1] {10 11 12 13 14 15}; quint8[1,1,1,1] {1}; f32[] {0}; f32[] "
           "{255}; f32[] {0}; f32[] {255}",
           "qint32[1,1,2,1] {11 14}; f32[] {-2147483600}; f32[] {2147483600}");
  ExpectOp("QuantizedConv2D strides=[1,6,6,1] padding=VALID",
           "quint8[1,1,6,1] {10 11 12 13 14 15}; quint8[1,1,1,1] {1}; f32[] {0}; f32[] "
           "{255}; f32[] {0}; f32[] {255}",
           "qint32[1,1,1,1] {12}; f32[] {-2147483600}; f32[] {2147483600}");
  ExpectOp("QuantizedMatMul transpose_b=true",
           "quint8[1,3] {255 255 1}; quint8[2,3] {255 255 9 0 3 77}; f32[] {-1}; f32[] {3}; "
           "f32[] {0}; f32[] {1}",
           "qint32[1,2] {96843 -4278}; f32[] {-132102.05}; f32[] {132102.05}");
  ExpectOp("QuantizedBiasAdd out_type=qint32",
           "quint8[1,2] {255 4}; quint8[2] {9 200}; f32[] {-1}; f32[] {3}; f32[] {-2}; f32[]"
           " {1}",
           "qint32[1,2] {6019 -3212}; f32[] {-393216}; f32[] {393216}");
  ExpectOp("QuantizedRelu6", "quint8[1,2,3,1] {255 0 31 200 90 7}; f32[] {-4}; f32[] {9}",
           "quint8[1,2,3,1] {196 78 78 196 90 78}; f32[] {-4}; f32[] {9}");
  ExpectOp("QuantizedMaxPool ksize=[1,2,2,1] strides=[1,1,2,1] padding=SAME",
           "quint8[1,2,3,1] {255 0 31 200 90 7}; f32[] {-1}; f32[] {3}",
           "quint8[1,2,2,1] {255 31 200 7}; f32[] {-1}; f32[] {3}");
  ExpectOp("QuantizedAvgPool ksize=[1,2,2,1] strides=[1,1,2,1] padding=SAME",
           "quint8[1,2,3,1] {255 0 31 200 90 7}; f32[] {-1}; f32[] {3}",
           "quint8[1,2,2,1] {136 19 145 7}; f32[] {-1}; f32[] {3}");
  ExpectOp("QuantizedConcat N=2",
           "i32[] {0}; quint8[2] {0 99}; quint8[2] {7 255}; f32[] {-1}; f32[] {0}; f32[] "
           "{1}; f32[] {4}",
           "quint8[4] {0 40 57 255}; f32[] {-1}; f32[] {4}");
}

TEST(QuantizedOpsTest, UniformScalesPerTensorAndPerChannel) {
  ExpectOp(
      "UniformQuantize Tout=qint8 quantization_axis=0 quantization_min_val=-128 "
      "quantization_max_val=127",
      "f32[2,3] {-7 -0.3 0 0.26 1.9 7}; f32[2] {0.02 0.5}; i32[2] {3 -9}",
      "qint8[2,3] {-128 -12 3 -8 -5 5}");
  ExpectOp("UniformDequantize Tout=float32", "qint8[2] {-128 5}; f32[] {0.25}; i32[] {3}",
           "f32[2] {-32.75 0.5}");
  ExpectOp(
      "UniformRequantize Tout=qint8 output_quantization_min_val=-128 "
      "output_quantization_max_val=127",
      "qint8[3] {-128 5 90}; f32[] {0.25}; i32[] {3}; f32[] {0.15}; i32[] {-7}",
      "qint8[3] {-128 -4 127}");
  ExpectOp(
      "UniformQuantizedDot Tout=qint32 rhs_quantization_axis=1 "
      "output_quantization_min_val=-2147483648 output_quantization_max_val=2147483647",
      "qint8[1,3] {-128 127 4}; qint8[3,2] {-128 1 127 2 5 -3}; f32[] {0.5}; i32[] {3};"
      " f32[2] {0.25 2}; i32[2] {0 -4}; f32[] {0.5}; i32[] {1}",
      "qint32[1,2] {8131 181}");
  ExpectOp(
      "UniformQuantizedConvolution Tout=qint32 rhs_quantization_axis=0 padding=SAME "
      "output_quantization_min_val=-2147483648 output_quantization_max_val=2147483647",
      "qint8[1,1,1,3] {-128 127 4}; qint8[2,1,1,2] {-128 1 127 2}; f32[] {0.5}; i32[] "
      "{3}; f32[2] {0.25 2}; i32[2] {0 -4}; f32[] {0.5}; i32[] {1}",
      "qint32[1,2,1,3] {4224 -3967 -31 -32833 32501 263}");
  ExpectOp("UniformQuantizedDotHybrid Tout=float32",
           "f32[2,3] {-7 -0.3 0 0.26 1.9 7}; qint8[3,2] {-128 1 127 2 5 -3}; f32[] {0.25}; "
           "i32[] {2}",
           "f32[2,2] {218.06372 1.75 56.411766 -8.811765}");
}

TEST(QuantizedOpsTest, RefusesRangesThatDoNotFit) {
  ExpectRefusal("FakeQuantWithMinMaxArgs num_bits=1", "f32[2]", "num_bits");
  ExpectRefusal("FakeQuantWithMinMaxVarsPerChannel", "f32[2,3]; f32[2]; f32[3]", "min");
  ExpectRefusal("QuantizeAndDequantizeV2 range_given=true", "f32[2]; f32[1]; f32[1]",
                "a scalar input_min");
  ExpectRefusal("QuantizeAndDequantizeV4 range_given=true axis=0", "f32[2]; f32[2]; f32[2]",
                "a scalar input_min");
  ExpectRefusal("QuantizeV2 T=qint8", "f32[2]; f32[] {3}; f32[] {1}", "max");
}

}  // namespace
}  // namespace kiln
