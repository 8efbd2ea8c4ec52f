#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

TEST(DiagonalOpsTest, MainDiagonal) {
  ExpectOp("Diag", "f32[2,1]", "f32[2,1,2,1] {1 0 0 2}");
  ExpectOp("DiagPart", "f32[2,1,2,1]", "f32[2,1] {1 4}");
  ExpectRefusal("DiagPart", "f32[2,3]", "equal halves");
  ExpectOp("MatrixDiag", "f32[2,2]", "f32[2,2,2] {1 0 0 2 3 0 0 4}");
  ExpectOp("MatrixDiagPart", "f32[3,2]", "f32[2] {1 4}");
  ExpectOp("MatrixDiagPart", "f32[2,0,3]", "f32[2,0]");
  ExpectOp("MatrixSetDiag", "f32[2,3]; f32[2] {8 9}", "f32[2,3] {8 2 3 4 9 6}");
  ExpectRefusal("MatrixSetDiag", "f32[2,3]; f32[3]", "diagonals of shape [2]");
}

TEST(DiagonalOpsTest, OneOtherDiagonal) {
  ExpectOp("MatrixDiagV3", "f32[2]; i32[] {1}; i32[] {-1}; i32[] {-1}; f32[] {9}",
           "f32[3,3] {9 1 9 9 9 2 9 9 9}");
  ExpectOp("MatrixDiagV3", "f32[2]; i32[] {-1}; i32[] {3}; i32[] {-1}; f32[] {0}",
           "f32[3,2] {0 0 1 0 0 2}");
  ExpectOp("MatrixDiagPartV3", "f32[3,3]; i32[1] {-1}; f32[]", "f32[2] {4 8}");
  ExpectRefusal("MatrixDiagV3", "f32[2]; i32[] {0}; i32[] {3}; i32[] {3}; f32[]", "has 2 elements");
  ExpectRefusal("MatrixDiagPartV3", "f32[3,3]; i32[] {3}; f32[]", "a diagonal of f32[3,3], got 3");
}

TEST(DiagonalOpsTest, BandsAreAligned) {
  const char* const inputs = "f32[3,3]; i32[2] {-1 1}; f32[] {0}";
  ExpectOp("MatrixDiagPartV3", inputs, "f32[3,3] {0 2 6 1 5 9 4 8 0}");
  ExpectOp("MatrixDiagPartV3 align=LEFT_RIGHT", inputs, "f32[3,3] {2 6 0 1 5 9 0 4 8}");
  ExpectOp("MatrixDiagPartV2", inputs, "f32[3,3] {2 6 0 1 5 9 4 8 0}");
  ExpectOp("MatrixDiagV3 align=RIGHT_RIGHT",
           "f32[3,3]; i32[2] {-1 1}; i32[] {-1}; i32[] {-1}; f32[] {0}",
           "f32[3,3] {4 2 0 8 5 3 0 9 6}");
  ExpectOp("MatrixSetDiagV3", "f32[1,2,3]; f32[1,2,2] {-1 -2 -3 -4}; i32[2] {1 2}",
           "f32[1,2,3] {1 -3 -2 4 5 -4}");
  ExpectRefusal("MatrixDiagPartV3", "f32[3,3]; i32[2] {1 0}; f32[]", "the lowest and the highest");
  ExpectRefusal("MatrixDiagV2", "f32[2,2]; i32[2] {-2147483648 2147483647}; i32[]; i32[]; f32[]",
                "expected 4294967296 diagonals");
}

TEST(DiagonalOpsTest, BandPart) {
  ExpectOp("MatrixBandPart", "f32[3,3]; i64[] {-1}; i64[] {0}", "f32[3,3] {1 0 0 4 5 0 7 8 9}");
  ExpectOp("MatrixBandPart", "f32[2,3]; i32[] {0}; i32[] {1}", "f32[2,3] {1 2 0 0 5 6}");
  ExpectRefusal("MatrixBandPart", "f32[2,3]; i32[] {3}; i32[] {0}",
                "num_lower to be at most 2, got 3");
}

}  // namespace
}  // namespace kiln
