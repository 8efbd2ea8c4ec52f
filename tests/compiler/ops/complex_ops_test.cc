#include <gtest/gtest.h>

#include "tests/compiler/ops/op_harness.h"

namespace kiln {
namespace {

// A complex tensor lists each element's real and imaginary part.
constexpr char kPair[] = "c64[2] {1 2 3 -4}";

TEST(ComplexOpsTest, TakesNumbersApartAndPutsThemTogether) {
  ExpectOp("Complex", "f32[2] {1 3}; f32[] {2}", "c64[2] {1 2 3 2}");
  ExpectOp("Real", kPair, "f32[2] {1 3}");
  ExpectOp("Imag Tout=float64", "c128[] {1 2}", "f64[] {2}");
  ExpectOp("Conj", kPair, "c64[2] {1 -2 3 4}");
  ExpectOp("Angle", "c64[2] {0 1 -1 0}", "f32[2] {1.5707963 3.1415927}");
  ExpectOp("ComplexAbs", "c64[4] {3e30 4e30 0 0 inf nan 3e-30 -4e-30}",
           "f32[4] {5e30 0 inf 5e-30}");
  ExpectOp("Cast DstT=int32", kPair, "i32[2] {1 3}");
  ExpectOp("Cast DstT=complex128", "i32[1] {7}", "c128[1] {7 0}");
  ExpectOp("Const dtype=complex64 value=c64[1]", "", "c64[1] {1 2}");
  ExpectRefusal("Real", "c128[1]", "output type of float64");
  ExpectRefusal("Complex", "f32[2]; f32[3]", "broadcast");
}

TEST(ComplexOpsTest, OpsThatMoveOrAddRunOnEachPart) {
  ExpectOp("Shape", "c64[3,1]", "i32[2] {3 1}");
  ExpectOp("ReverseV2", "c64[2]; i32[1] {-1}", "c64[2] {3 4 1 2}");
  ExpectOp("PadV2", "c64[1]; i32[1,2] {1 0}; c64[] {8 9}", "c64[2] {8 9 1 2}");
  ExpectOp("Mean", "c128[2]; i32[] {-1}", "c128[] {2 3}");
  ExpectOp("Sub", "c64[2]; c64[] {1 1}", "c64[2] {0 1 2 3}");
  ExpectOp("IdentityN", "c64[1]; i32[1]", "c64[1] {1 2}; i32[1] {1}");
  ExpectRefusal("Gather", "c64[2]; i32[1] {2}", "2");
  ExpectRefusal("Maximum", "c64[1]; c64[1]", "complex64", absl::StatusCode::kUnimplemented);
}

TEST(ComplexOpsTest, Arithmetic) {
  ExpectOp("OnesLike", kPair, "c64[2] {1 0 1 0}");
  ExpectOp("Mul", "c64[2] {1 2 3 -4}; c64[] {0 1}", "c64[2] {-2 1 4 3}");
  ExpectOp("RealDiv", "c64[2] {-5 10 2e30 0}; c64[2] {3 4 1e30 1e30}", "c64[2] {1 2 1 -1}");
  ExpectOp("DivNoNan", "c64[2]; c64[2] {0 0 0 1}", "c64[2] {0 0 4 -3}");
  ExpectOp("Exp", "c64[2] {0 1.5707963 100 0}", "c64[2] {0 1 inf 0}");
  ExpectOp("Sqrt", "c128[2] {-4 0 -4 -0.0}", "c128[2] {0 2 0 -2}");
  ExpectOp("Log", "c64[] {0 1}", "c64[] {0 1.5707963}");
  ExpectOp("Pow", "c64[] {1 1}; c64[2] {2 0 0 0}", "c64[2] {0 2 1 0}");
  ExpectOp("TanhGrad", "c64[] {1 1}; c64[] {1 0}", "c64[] {1 -2}");
  ExpectOp("ReciprocalGrad", "c64[] {1 1}; c64[] {1 0}", "c64[] {0 2}");
  ExpectOp("Equal", "c64[2] {1 2 1 3}; c64[] {1 2}", "bool[2] {true false}");
}

TEST(ComplexOpsTest, Products) {
  ExpectOp("MatMul transpose_a=true", "c64[2,1]; c64[2,1]", "c64[1,1] {-10 28}");
  ExpectOp("BatchMatMulV2 adj_x=true", "c64[2,1]; c64[2,1]", "c64[1,1] {30 0}");
  ExpectOp("Einsum equation=i,i->", "c64[2]; c64[2]", "c64[] {-10 28}");
  ExpectOp("ConjugateTranspose", "c64[1,2]; i32[2] {1 0}", "c64[2,1] {1 -2 3 -4}");
  ExpectOp("Prod", "c64[3]; i32[] {0}", "c64[] {-85 20}");
  ExpectOp("Prod", "c64[0]; i32[] {0}", "c64[] {1 0}");
  ExpectOp("Cumprod exclusive=true reverse=true", "c64[3]; i32[] {0}", "c64[3] {-9 38 5 6 1 0}");
  ExpectRefusal("MatMul", "c64[2]; c64[2,2]", "rank 2");
}

}  // namespace
}  // namespace kiln
