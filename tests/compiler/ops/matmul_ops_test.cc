// Expected values follow TensorFlow's CPU kernels.
#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(MatMulOpsTest, MatMul) {
  ExpectOp("MatMul", "f32[2,3]; f32[3,2]", "f32[2,2] {22 28 49 64}");
  ExpectOp("MatMul transpose_a=true transpose_b=true", "i32[3,2]; i32[1,3]", "i32[2,1] {22 28}");
  ExpectOp("MatMul", "f32[1,0]; f32[0,2]", "f32[1,2] {0 0}");
  ExpectOp("MatMul", "bf16[1,2]; bf16[2,1]", "bf16[1,1] {5}");
  ExpectOp("SparseMatMul", "bf16[1,2]; f32[2,1]", "f32[1,1] {5}");
  ExpectRefusal("MatMul", "f32[2,3]; f32[2,3]",
                "equal inner dimensions, got f32[2,3] and f32[2,3]");
  ExpectRefusal("MatMul", "f32[2]; f32[2,2]", "rank 2");
}

TEST(MatMulOpsTest, OnlyLaterBatchVersionsBroadcast) {
  ExpectOp("BatchMatMul adj_y=true", "f32[2,1,2]; f32[2,1,2]", "f32[2,1,1] {5 25}");
  ExpectOp("BatchMatMulV2", "f32[2,1,1,2]; f32[3,2,1]", "f32[2,3,1,1] {5 11 17 11 25 39}");
  ExpectOp("BatchMatMulV2 adj_x=true", "f64[2,2,1]; f64[1,2,2]", "f64[2,1,2] {7 10 15 22}");
  ExpectOp("BatchMatMulV3 Tout=int32", "i8[1,2] {-128 127}; u8[2,1] {255 2}", "i32[1,1] {-32386}");
  ExpectRefusal("BatchMatMul", "f32[2,1,1]; f32[1,1,1]", "equal batch dimensions");
  ExpectRefusal("BatchMatMulV2", "f32[2,1,1]; f32[3,1,1]", "broadcast together");
  ExpectRefusal("BatchMatMulV3 Tout=int32", "f32[1,1]; f32[1,1]", "8-bit integers");
}

TEST(MatMulOpsTest, EinsumOfOneOperand) {
  ExpectOp("Einsum equation=ij->ji", "f32[2,3]", "f32[3,2] {1 4 2 5 3 6}");
  ExpectOp("Einsum equation=ii->", "f32[3,3]", "f32[] {15}");
  ExpectOp("Einsum equation=iji->ji", "i32[2,2,2]", "i32[2,2] {1 6 3 8}");
  ExpectOp("Einsum equation=i->ii", "f32[2]", "f32[2,2] {1 0 0 2}");
  ExpectOp("Einsum equation=a...b->...", "f32[2,2,2]", "f32[2] {14 22}");
}

TEST(MatMulOpsTest, EinsumOfTwoOperands) {
  ExpectOp("Einsum equation=ij,kj->ki", "f32[2,2]; f32[3,2]", "f32[3,2] {5 11 11 25 17 39}");
  ExpectOp("Einsum equation=bqh,bkh->bqk", "f32[2,1,2]; f32[2,2,2]", "f32[2,1,2] {5 11 39 53}");
  ExpectOp("Einsum equation=i,j->ij", "f32[2]; f32[3]", "f32[2,3] {1 2 3 2 4 6}");
  ExpectOp("Einsum equation=ab,c->", "f32[2,2]; f32[3]", "f32[] {60}");
  ExpectOp("Einsum equation=...i,...i->...", "f32[2,1,2]; f32[3,2]", "f32[2,3] {5 11 17 11 25 39}");
  ExpectOp("Einsum equation=ij,jk->ik", "f32[1,0]; f32[0,2]", "f32[1,2] {0 0}");
}

TEST(MatMulOpsTest, EinsumRefusesBadEquations) {
  ExpectRefusal("Einsum equation=ij", "f32[2,2]", "exactly one");
  ExpectRefusal("Einsum equation=i,i->", "f32[2]", "one or two operands");
  ExpectRefusal("Einsum equation=ij->i", "f32[2]", "a label per axis");
  ExpectRefusal("Einsum equation=i,i->", "f32[2]; f32[1]", "one extent per label");
  ExpectRefusal("Einsum equation=...i->i", "f32[2,2]", "an ellipsis in the result");
  ExpectRefusal("Einsum equation=i->j", "f32[2]", "labels in an operand");
  ExpectRefusal("Einsum equation=......->", "f32[2]", "dots only in one ellipsis");
}

}  // namespace
}  // namespace kiln
