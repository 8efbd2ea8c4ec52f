// Expected values follow TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(LogicOpsTest, ComparisonsWithNanAreFalse) {
  ExpectOp("Equal", "f32[4] {1 2 3 nan}; f32[] {2}", "bool[4] {false true false false}");
  ExpectOp("NotEqual", "f32[4] {1 2 3 nan}; f32[] {2}", "bool[4] {true false true true}");
  ExpectOp("Less", "f32[4] {1 2 3 nan}; f32[] {2}", "bool[4] {true false false false}");
  ExpectOp("LessEqual", "f32[4] {1 2 3 nan}; f32[] {2}", "bool[4] {true true false false}");
  ExpectOp("Greater", "f32[4] {1 2 3 nan}; f32[] {2}", "bool[4] {false false true false}");
  ExpectOp("GreaterEqual", "f32[4] {1 2 3 nan}; f32[] {2}", "bool[4] {false true true false}");
  ExpectOp("Less", "u32[1] {4294967295}; u32[] {1}", "bool[1] {false}");
  ExpectOp("ApproximateEqual tolerance=0.5", "f32[3] {1 1 inf}; f32[3] {1.5 2 inf}",
           "bool[3] {true false false}");
  ExpectRefusal("ApproximateEqual", "f32[2]; f32[]", "same shape");
}

TEST(LogicOpsTest, EqualityOfIncompatibleShapes) {
  ExpectOp("Equal incompatible_shape_error=false", "i32[2]; i32[3]", "bool[] {false}");
  ExpectOp("NotEqual incompatible_shape_error=false", "i32[2]; i32[3]", "bool[] {true}");
  ExpectRefusal("Equal", "i32[2]; i32[3]", "broadcast together");
}

TEST(LogicOpsTest, SelectPicksRowsAndSelectV2Broadcasts) {
  ExpectOp("Select", "bool[2] {true false}; i32[2,2]; i32[2,2] {5 6 7 8}", "i32[2,2] {1 2 7 8}");
  ExpectOp("SelectV2", "bool[2] {true false}; i32[2,2]; i32[2,2] {5 6 7 8}", "i32[2,2] {1 6 3 8}");
  ExpectOp("Select", "bool[] {false}; f32[2]; f32[2] {8 9}", "f32[2] {8 9}");
  ExpectOp("SelectV2", "bool[2,1] {true false}; f32[2]; f32[] {nan}", "f32[2,2] {1 2 nan nan}");
  ExpectRefusal("Select", "bool[3]; f32[2,3]; f32[2,3]", "each row");
  ExpectRefusal("Select", "bool[2]; f32[2]; f32[]", "same shape");
}

TEST(LogicOpsTest, Bools) {
  ExpectOp("LogicalNot", "bool[2] {true false}", "bool[2] {false true}");
  ExpectOp("LogicalAnd", "bool[2,1] {true false}; bool[2] {true false}",
           "bool[2,2] {true false false false}");
  ExpectOp("LogicalOr", "bool[2,1] {true false}; bool[2] {true false}",
           "bool[2,2] {true true true false}");
}

TEST(LogicOpsTest, Bits) {
  ExpectOp("Invert", "u8[2] {0 5}", "u8[2] {255 250}");
  ExpectOp("BitwiseAnd", "i16[2] {12 -1}; i16[] {10}", "i16[2] {8 10}");
  ExpectOp("BitwiseOr", "i16[2] {12 -1}; i16[] {10}", "i16[2] {14 -1}");
  ExpectOp("BitwiseXor", "i16[2] {12 -1}; i16[] {10}", "i16[2] {6 -11}");
  ExpectOp("PopulationCount", "i16[3] {0 7 -1}", "u8[3] {0 3 16}");
  ExpectOp("LeftShift", "i8[4] {-5 -5 -5 5}; i8[4] {1 -1 100 2}", "i8[4] {-10 -5 -128 20}");
  ExpectOp("RightShift", "i8[4] {-5 -5 -5 5}; i8[4] {1 -1 100 2}", "i8[4] {-3 -5 -1 1}");
  ExpectOp("RightShift", "u32[1] {4294967295}; u32[] {40}", "u32[1] {1}");
}

}  // namespace
}  // namespace kiln
