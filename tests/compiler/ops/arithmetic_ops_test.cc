// Expected values follow TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(ArithmeticOpsTest, BroadcastsAndWraps) {
  ExpectOp("AddV2", "f32[2,1]; f32[3]", "f32[2,3] {2 3 4 3 4 5}");
  ExpectOp("Add", "i8[1] {127}; i8[] {1}", "i8[1] {-128}");
  ExpectOp("Sub", "u32[1] {1}; u32[1] {2}", "u32[1] {4294967295}");
  ExpectOp("Mul", "f32[0,1]; f32[3]", "f32[0,3]");
  ExpectOp("SquaredDifference", "i32[2] {1 7}; i32[] {4}", "i32[2] {9 9}");
  ExpectOp("Maximum", "f32[3] {1 nan 3}; f32[3] {2 2 nan}", "f32[3] {2 nan nan}");
  ExpectOp("Minimum", "u64[1] {18446744073709551615}; u64[] {1}", "u64[1] {1}");
  ExpectOp("Atan2", "f32[3] {1 0 -inf}; f32[3] {-1 -1 inf}",
           "f32[3] {2.3561945 3.1415927 -0.7853982}");
  ExpectRefusal("AddV2", "f32[2]; f32[3]", "broadcast together");
  ExpectRefusal("Mul", "f32[2]; f64[2]", "expected y to be float32");
}

TEST(ArithmeticOpsTest, DivisionsRoundAsNamed) {
  ExpectOp("RealDiv", "f32[3] {1 1 0}; f32[3] {4 0 0}", "f32[3] {0.25 inf nan}");
  ExpectOp("Div", "i32[5] {7 -7 7 -7 6}; i32[5] {2 2 -2 -2 -3}", "i32[5] {3 -3 -3 3 -2}");
  ExpectOp("TruncateDiv", "i32[5] {7 -7 7 -7 6}; i32[5] {2 2 -2 -2 -3}", "i32[5] {3 -3 -3 3 -2}");
  ExpectOp("FloorDiv", "i32[5] {7 -7 7 -7 6}; i32[5] {2 2 -2 -2 -3}", "i32[5] {3 -4 -4 3 -2}");
  ExpectOp("Mod", "i32[5] {7 -7 7 -7 6}; i32[5] {2 2 -2 -2 -3}", "i32[5] {1 -1 1 -1 0}");
  ExpectOp("TruncateMod", "i32[5] {7 -7 7 -7 6}; i32[5] {2 2 -2 -2 -3}", "i32[5] {1 -1 1 -1 0}");
  ExpectOp("FloorMod", "i32[5] {7 -7 7 -7 6}; i32[5] {2 2 -2 -2 -3}", "i32[5] {1 1 -1 -1 0}");
  ExpectOp("TruncateDiv", "f32[4] {5.5 -5.5 5.5 -1}; f32[4] {2 2 -2 inf}", "f32[4] {2 -2 -2 -0}");
  ExpectOp("FloorDiv", "f32[4] {5.5 -5.5 5.5 -1}; f32[4] {2 2 -2 inf}", "f32[4] {2 -3 -3 -0}");
  ExpectOp("Mod", "f32[4] {5.5 -5.5 5.5 -1}; f32[4] {2 2 -2 inf}", "f32[4] {1.5 -1.5 1.5 -1}");
  ExpectOp("FloorMod", "f32[4] {5.5 -5.5 5.5 -1}; f32[4] {2 2 -2 inf}",
           "f32[4] {1.5 0.5 -0.5 inf}");
  ExpectOp("FloorDiv", "u8[1] {200}; u8[1] {129}", "u8[1] {1}");
  ExpectOp("FloorMod", "u8[1] {200}; u8[1] {129}", "u8[1] {71}");
}

TEST(ArithmeticOpsTest, IntegerDivisionByZeroFails) {
  ExpectRefusal("Div", "i32[2]; i32[2] {1 0}", "division by zero");
  ExpectRefusal("FloorDiv", "u8[2]; u8[] {0}", "division by zero");
  ExpectRefusal("FloorMod", "i64[]; i64[] {0}", "division by zero");
  ExpectOp("Div", "i32[0]; i32[] {0}", "i32[0]");
}

TEST(ArithmeticOpsTest, AZeroOverridesNan) {
  ExpectOp("MulNoNan", "f32[3] {inf 0 2}; f32[3] {0 inf 3}", "f32[3] {0 nan 6}");
  ExpectOp("DivNoNan", "f32[3] {1 nan 3}; f32[3] {0 0 2}", "f32[3] {0 0 1.5}");
  ExpectOp("Xdivy", "f32[4] {0 0 2 2}; f32[4] {0 nan 0 3}", "f32[4] {0 0 inf 0.6666667}");
  ExpectOp("Xlogy", "f32[4] {0 0 2 2}; f32[4] {0 nan 0 3}", "f32[4] {0 0 -inf 2.1972246}");
  ExpectOp("Xlog1py", "f32[4] {0 0 2 2}; f32[4] {0 nan 0 3}", "f32[4] {0 0 0 2.7725887}");
}

TEST(ArithmeticOpsTest, Pow) {
  ExpectOp("Pow", "f32[3] {-1.5 inf nan}; f32[2,1] {3 3}",
           "f32[2,3] {-3.375 inf nan -3.375 inf nan}");
  ExpectOp("Pow", "f16[2] {-3 0.1}; f16[] {2}", "f16[2] {9 0.009994507}");
  ExpectOp("Pow", "f32[2] {4 -4}; f32[] {2.5}", "f32[2] {32 nan}");
  ExpectOp("Pow", "f32[5] {2 -2 -2 nan 0}; f32[5] {0.5 3 0.5 0 -1}",
           "f32[5] {1.4142135 -8 nan 1 inf}");
  ExpectOp("Pow", "i32[5] {0 -2 3 3 -1}; i32[5] {0 3 19 21 2147483647}",
           "i32[5] {1 -8 1162261467 1870418611 -1}");
  ExpectOp("Pow", "i64[1] {3}; i64[] {39}", "i64[1] {4052555153018976267}");
  ExpectRefusal("Pow", "i32[2]; i32[2] {1 -1}", "negative integer powers");
  ExpectRefusal("Pow", "i32[2]; i32[3]", "broadcast together");
}

TEST(ArithmeticOpsTest, AddN) {
  ExpectOp("AddN", "i32[2]; i32[2]; i32[2] {10 20}", "i32[2] {12 24}");
  ExpectOp("AddN", "f16[] {1.5}", "f16[] {1.5}");
  ExpectOp("AccumulateNV2", "f32[2]; f32[2]", "f32[2] {2 4}");
  ExpectRefusal("AddN", "f32[2]; f32[1]", "same shape");
  ExpectRefusal("AddN N=0 T=float32", "", "at least one input");
}

TEST(ArithmeticOpsTest, ClipByValue) {
  ExpectOp("ClipByValue", "f32[4] {-5 0.5 5 nan}; f32[] {0}; f32[] {1}", "f32[4] {0 0.5 1 nan}");
  ExpectOp("ClipByValue", "i32[2] {0 9}; i32[2] {5 1}; i32[] {3}", "i32[2] {5 3}");
  ExpectRefusal("ClipByValue", "f32[2]; f32[1]; f32[]", "same shape");
}

TEST(ArithmeticOpsTest, Cross) {
  ExpectOp("Cross", "f32[2,3]; f32[2,3] {0 1 0 2 -1 5}", "f32[2,3] {-3 0 1 31 -8 -14}");
  ExpectRefusal("Cross", "f32[2]; f32[2]", "3 elements");
}

}  // namespace
}  // namespace kiln
