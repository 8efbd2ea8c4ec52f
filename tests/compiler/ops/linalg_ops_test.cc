#include <gtest/gtest.h>

#include <random>

#include "tests/compiler/ops/op_harness.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

TEST(LinalgOpsTest, Factors) {
  ExpectOp("Cholesky", "f32[2,2,2] {4 99 2 10 1 2 2 1}", "f32[2,2,2] {2 0 1 3 nan 0 nan nan}");
  ExpectOp("Cholesky", "c64[2,2] {1 0 0 0 0 2 5 0}", "c64[2,2] {1 0 0 0 0 2 1 0}");
  ExpectOp("Lu", "f32[3,3] {0 2 0 0 0 3 1 0 0}", "f32[3,3] {1 0 0 0 2 0 0 0 3}; i32[3] {2 0 1}");
  ExpectOp("MatrixDeterminant", "f32[2,2,2] {1 2 3 4 1 2 2 4}", "f32[2] {-2 0}");
  ExpectOp("MatrixDeterminant", "f32[2,2] {inf 1 1 1}", "f32[] {inf}");
  ExpectOp("MatrixDeterminant", "f32[0,0]", "f32[] {1}");
  ExpectOp("LogMatrixDeterminant", "f32[2,2]", "f32[] {-1}; f32[] {0.6931472}");
  ExpectOp("SelfAdjointEigV2 compute_v=false", "f32[2,2] {2 99 1 2}", "f32[2] {1 3}; f32[] {0}");
  ExpectOp("Svd compute_uv=false", "f32[2,1,2] {3 4 nan 1}",
           "f32[2,1] {5 nan}; f32[] {0}; f32[] {0}");
  ExpectRefusal("Cholesky", "f32[2,3]", "square");
  ExpectRefusal("Lu", "f32[2,2] {1 2 2 4}", "not invertible");
  ExpectRefusal("Qr full_matrices=true", "f32[4097,1]", "limit",
                absl::StatusCode::kResourceExhausted);
}

TEST(LinalgOpsTest, OrthogonalFactorsGiveTheMatrixBack) {
  std::mt19937 random(1);
  const auto recomposed = [](const Tensor& left, const Tensor& values, const Tensor& right) {
    return RunOp("MatMul transpose_b=true", {RunOp("Mul", {left, values})->at(0), right})->at(0);
  };
  for (const Dims& dims : {Dims{5, 3}, Dims{3, 5}, Dims{2, 0}}) {
    const Tensor a = RandomTensor({DType::kF64, dims}, random);
    for (const char* qr : {"Qr", "Qr full_matrices=true"}) {
      EXPECT_TRUE(Near(RunOp("MatMul", RunOp(qr, {a}).value())->at(0), a, 1e-13));
    }
    const std::vector<Tensor> svd = RunOp("Svd", {a}).value();
    EXPECT_TRUE(Near(recomposed(svd[1], svd[0], svd[2]), a, 1e-13));
    const Tensor gram = RunOp("MatMul transpose_b=true", {a, a})->at(0);
    const std::vector<Tensor> eig = RunOp("SelfAdjointEigV2", {gram}).value();
    EXPECT_TRUE(Near(recomposed(eig[1], eig[0], eig[1]), gram, 1e-13));
  }
}

TEST(LinalgOpsTest, Solvers) {
  ExpectOp("MatrixInverse adjoint=true", "f32[2,2]", "f32[2,2] {-2 1.5 1 -0.5}");
  ExpectOp("MatrixSolve", "f32[2,2]; f32[2,1] {5 11}", "f32[2,1] {1 2}");
  ExpectOp("MatrixSolve adjoint=true", "c64[1,1] {0 1}; c64[1,1] {2 0}", "c64[1,1] {0 2}");
  ExpectOp("MatrixTriangularSolve", "f32[2,2]; f32[2,2,1] {1 7 2 6}", "f32[2,2,1] {1 1 2 0}");
  ExpectOp("MatrixSolveLs", "f32[2,1] {1 1}; f32[2,1] {1 5}; f64[] {1}", "f32[1,1] {2}");
  ExpectOp("MatrixSolveLs", "f32[1,2] {1 1}; f32[1,1] {4}; f64[] {0}", "f32[2,1] {2 2}");
  ExpectOp("MatrixSolveLs fast=false", "f32[2,2] {1 1 1 1}; f32[2,1] {1 3}; f64[] {0}",
           "f32[2,1] {1 1}");
  ExpectRefusal("MatrixInverse", "f32[2,2] {1 2 2 4}", "not invertible");
  ExpectRefusal("MatrixSolve", "f32[2,2]; f32[3,1]", "2 rows");
  ExpectRefusal("MatrixSolve", "f32[2,2]; f32[3,2,1]", "batch");
}

TEST(LinalgOpsTest, BandedMatrices) {
  // The matrix is {0 1 0; 2 3 4; 0 5 6}.
  constexpr char kSystem[] = "f32[3,3] {1 4 99 0 3 6 99 2 5}; f32[3,1] {2 20 28}";
  ExpectOp("TridiagonalSolve", kSystem, "f32[3,1] {1 2 3}");
  ExpectOp("TridiagonalSolve partial_pivoting=false", kSystem, "f32[3,1] {nan nan nan}");
  ExpectOp("TridiagonalSolve perturb_singular=true", "f32[3,1] {0 0 0}; f32[1,1]",
           "f32[1,1] {8388608}");
  ExpectOp("TridiagonalMatMul", "f32[1,3] {1 4 99}; f32[1,3] {0 3 6}; f32[1,3] {99 2 5}; f32[3,1]",
           "f32[3,1] {2 20 28}");
  ExpectOp("BandedTriangularSolve", "f32[2,2] {1 4 99 3}; f32[2,1] {1 11}", "f32[2,1] {1 2}");
  ExpectOp("BandedTriangularSolve lower=false adjoint=true", "f32[2,2] {3 99 1 4}; f32[2,1] {1 11}",
           "f32[2,1] {1 2}");
}

}  // namespace
}  // namespace kiln
