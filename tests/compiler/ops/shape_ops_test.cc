#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(ShapeOpsTest, Measures) {
  ExpectOp("Shape", "f32[2,0,3]", "i32[3] {2 0 3}");
  ExpectOp("ShapeN out_type=int64", "f32[2,3]; f32[]", "i64[2] {2 3}; i64[0]");
  ExpectOp("Size", "f32[2,3]", "i32[] {6}");
  ExpectOp("Rank", "f32[2,3]", "i32[] {2}");
  ExpectOp("Shape out_type=int64", "f32[0,3000000000]", "i64[2] {0 3000000000}");
  ExpectRefusal("Shape", "f32[0,3000000000]", "can hold 3000000000");
}

TEST(ShapeOpsTest, Reshape) {
  ExpectOp("Reshape", "f32[2,3]; i32[2] {-1 2}", "f32[3,2]");
  ExpectOp("Reshape", "f32[1]; i64[0]", "f32[]");
  ExpectOp("Reshape", "f32[0,6]; i32[3] {0 2 -1}", "f32[0,2,3]");
  ExpectOp("Reshape", "f32[0,6]; i32[2] {2 -1}", "f32[2,0]");
  ExpectRefusal("Reshape", "f32[6]; i32[2] {-1 4}", "the 6 elements of f32[6]");
  ExpectRefusal("Reshape", "f32[6]; i32[2] {-1 -1}", "at most one -1");
  ExpectRefusal("Reshape", "f32[6]; i32[1048577]", "at most 1048576 elements");
  ExpectRefusal("Reshape", "f32[0]; i64[3] {4294967296 4294967296 -1}", "expected a shape");
}

TEST(ShapeOpsTest, UnitAxes) {
  ExpectOp("Squeeze", "f32[1,2,1]", "f32[2]");
  ExpectOp("Squeeze squeeze_dims=[]", "f32[1,2,1]", "f32[2]");
  ExpectOp("Squeeze squeeze_dims=[-1,2]", "f32[1,2,1]", "f32[1,2]");
  ExpectRefusal("Squeeze squeeze_dims=[1]", "f32[1,2]", "axis 1 to have extent 1");
  ExpectOp("ExpandDims", "f32[2]; i32[1] {-1}", "f32[2,1]");
  ExpectRefusal("ExpandDims", "f32[2]; i32[] {2}", "axis 2");
  ExpectRefusal("ExpandDims", "f32[2]; i32[0]", "one axis");
}

TEST(ShapeOpsTest, TransposeAndBroadcast) {
  ExpectOp("Transpose", "f32[2,3]; i32[2] {-1 0}", "f32[3,2] {1 4 2 5 3 6}");
  ExpectOp("ConjugateTranspose", "f32[]; i32[0]", "f32[]");
  ExpectRefusal("Transpose", "f32[2,3]; i32[2] {0 0}", "permutation");
  ExpectOp("BroadcastTo", "f32[2,1]; i32[3] {1 2 2}", "f32[1,2,2] {1 1 2 2}");
  ExpectRefusal("BroadcastTo", "f32[2]; i32[1] {1}", "stretches to [1]");
  ExpectRefusal("BroadcastTo", "f32[1,1]; i32[1] {1}", "stretches to [1]");
}

TEST(ShapeOpsTest, BitcastIsLittleEndian) {
  ExpectOp("Bitcast type=int32", "f32[] {1}", "i32[] {1065353216}");
  ExpectOp("Bitcast type=int8", "i32[1] {-2}", "i8[1,4] {-2 -1 -1 -1}");
  ExpectOp("Bitcast type=float32", "u8[4] {0 0 128 191}", "f32[] {-1}");
  ExpectOp("Bitcast type=int64", "i32[1,2] {-1 1}", "i64[1] {8589934591}");
  ExpectRefusal("Bitcast type=int32", "u8[3]", "last axis of 4");
}

}  // namespace
}  // namespace kiln
