// Decompositions of dense matrices, and the solvers built on them.
#include <algorithm>
#include <cmath>

#include "compiler/ops/matrix_batch.h"

namespace kiln {
namespace {

template <typename T>
using In = absl::Span<const Matrix<T>>;
template <typename T>
using Out = absl::Span<Matrix<T>>;

// Iterative methods sweep a matrix many times.
constexpr double kSvdSweeps = 128;
constexpr double kEigenvalueSweeps = 8;

// Of factoring the first input, and applying that to the last.
double Operations(const HostContext& op) {
  const auto rows = static_cast<double>(RowsOf(op.Input(0)));
  const auto cols = static_cast<double>(ColumnsOf(op.Input(0)));
  const auto sides = static_cast<double>(op.num_inputs() > 1 ? ColumnsOf(op.Input(1)) : 0);
  return rows * cols * std::max(std::min(rows, cols), sides);
}

Dims ShapeOf(const Tensor& x) { return {RowsOf(x), ColumnsOf(x)}; }

template <typename T>
Matrix<T> Filled(int64_t rows, int64_t cols, T value) {
  Matrix<T> a(rows, cols);
  std::ranges::fill(a.elements, value);
  return a;
}

template <typename T>
Matrix<T> IdentityMatrix(int64_t rows, int64_t cols) {
  Matrix<T> a(rows, cols);
  for (int64_t i = 0; i < std::min(rows, cols); ++i) a(i, i) = 1;
  return a;
}

template <typename T>
Matrix<T> Adjoint(const Matrix<T>& a) {
  Matrix<T> adjoint(a.cols, a.rows);
  for (int64_t j = 0; j < a.cols; ++j) {
    for (int64_t i = 0; i < a.rows; ++i) adjoint(j, i) = Conjugate(a(i, j));
  }
  return adjoint;
}

template <typename T>
absl::Status RequireInvertible(const Matrix<T>& triangular) {
  for (int64_t i = 0; i < triangular.rows; ++i) {
    const bool is_pivot = std::abs(triangular(i, i)) > 0;  // NaN is not.
    if (!is_pivot) return Invalid("the matrix is not invertible");
  }
  return absl::OkStatus();
}

template <typename T>
absl::Status Solve(const Matrix<T>& a, bool adjoint, const Matrix<T>& rhs, Matrix<T>& x) {
  const LuFactors<T> lu = adjoint ? FactorLu(Adjoint(a)) : FactorLu(a);
  KILN_RETURN_IF_ERROR(RequireInvertible(lu.packed));
  x = rhs;
  for (int64_t j = 0; j < x.cols; ++j) {
    for (int64_t i = 0; i < x.rows; ++i) x(i, j) = rhs(lu.order[i], j);
  }
  x = SolveTriangular(lu.packed, Triangle::kUpper,
                      SolveTriangular(lu.packed, Triangle::kUnitLower, x));
  return absl::OkStatus();
}

// For an op whose result is shaped like its last input.
absl::Status ForEachSystem(HostContext& op, bool broadcasts, const auto& function) {
  KILN_RETURN_IF_ERROR(RequireSquare(op.Input(0)));
  KILN_RETURN_IF_ERROR(RequireRows(op.Inputs().back(), RowsOf(op.Input(0))));
  return ForEachRealOrComplex(op, {{ShapeOf(op.Inputs().back())}, broadcasts, Operations(op)},
                              function);
}

absl::Status RunCholesky(HostContext& op) {
  return ForEachSystem(op, false, []<typename T>(In<T> in, Out<T> out) {
    std::optional<Matrix<T>> factor = CholeskyFactor(in[0]);
    if (!factor) {
      Matrix<T>& nans = factor.emplace(in[0].rows, in[0].cols);
      for (int64_t j = 0; j < nans.cols; ++j) std::fill_n(&nans(j, j), nans.rows - j, kNotANumber);
    }
    out[0] = *std::move(factor);
    return absl::OkStatus();
  });
}

absl::Status RunMatrixInverse(HostContext& op) {
  return ForEachSystem(op, false, [&]<typename T>(In<T> in, Out<T> out) {
    return Solve(in[0], op.Bool("adjoint"), IdentityMatrix<T>(in[0].rows, in[0].rows), out[0]);
  });
}

absl::Status RunMatrixSolve(HostContext& op) {
  return ForEachSystem(op, false, [&]<typename T>(In<T> in, Out<T> out) {
    return Solve(in[0], op.Bool("adjoint"), in[1], out[0]);
  });
}

absl::Status RunMatrixTriangularSolve(HostContext& op) {
  const bool adjoint = op.Bool("adjoint");
  const Triangle triangle = op.Bool("lower") != adjoint ? Triangle::kLower : Triangle::kUpper;
  return ForEachSystem(op, true, [&]<typename T>(In<T> in, Out<T> out) {
    out[0] = SolveTriangular(adjoint ? Adjoint(in[0]) : in[0], triangle, in[1]);
    return absl::OkStatus();
  });
}

// Solves the smaller of the two forms of the normal equations.
absl::StatusOr<RealMatrix> SolveRegularised(const RealMatrix& a, const RealMatrix& rhs, double l2) {
  const RealMatrix at = Adjoint(a);
  const bool tall = a.rows >= a.cols;
  RealMatrix gram = tall ? MatrixProduct(at, a) : MatrixProduct(a, at);
  for (int64_t i = 0; i < gram.rows; ++i) gram(i, i) += l2;
  const std::optional<RealMatrix> factor = CholeskyFactor(gram);
  if (!factor) return Invalid("the matrix is rank deficient: raise l2_regularizer, or unset fast");
  const RealMatrix half =
      SolveTriangular(*factor, Triangle::kLower, tall ? MatrixProduct(at, rhs) : rhs);
  const RealMatrix x = SolveTriangular(Adjoint(*factor), Triangle::kUpper, half);
  return tall ? x : MatrixProduct(at, x);
}

absl::Status RunMatrixSolveLs(HostContext& op) {
  const Tensor& a = op.Input(0);
  const Dims shape = {ColumnsOf(a), ColumnsOf(op.Input(1))};
  const double l2 = op.Input(2).DoubleAt(0);
  KILN_RETURN_IF_ERROR(RequireRows(op.Input(1), RowsOf(a)));
  if (l2 < 0) return Invalid("expected a non-negative l2_regularizer, got %g", l2);
  const double tolerance =
      EpsilonOf(a.dtype()) * static_cast<double>(std::min(RowsOf(a), shape[0]));
  const auto solve = [&](In<double> in, Out<double> out) -> absl::Status {
    if (in[0].rows == 0) {
      out[0] = RealMatrix(shape[0], shape[1]);
    } else if (op.Bool("fast")) {
      KILN_ASSIGN_OR_RETURN(out[0], SolveRegularised(in[0], in[1], l2));
    } else {
      out[0] = SolveLeastSquares(in[0], in[1], tolerance);
    }
    return absl::OkStatus();
  };
  return ForEachMatrix<double>(op, {.outputs = {shape}, .operations = Operations(op)}, solve);
}

template <typename T>
T Determinant(const Matrix<T>& a) {
  if (a.rows == 0) return 1;
  const LuFactors<T> lu = FactorLu(a);
  T product = lu.sign;
  for (int64_t i = 0; i < a.rows; ++i) product *= lu.packed(i, i);
  return product;
}

// The sign and the logarithm of the magnitude, which neither overflow nor underflow on the way.
template <typename T>
std::pair<T, double> LogDeterminant(const Matrix<T>& a) {
  if (a.rows == 0) return {1, 0};
  const LuFactors<T> lu = FactorLu(a);
  T sign = lu.sign;
  double log = 0;
  for (int64_t i = 0; i < a.rows; ++i) {
    sign *= lu.packed(i, i) / std::abs(lu.packed(i, i));
    log += std::log(std::abs(lu.packed(i, i)));
  }
  return {std::isinf(log) ? 0 : sign, log};
}

absl::Status RunDeterminant(HostContext& op) {
  KILN_RETURN_IF_ERROR(RequireSquare(op.Input(0)));
  const MatrixBatch batch{.outputs = {Dims(), Dims()}, .operations = Operations(op)};
  return ForEachRealOrComplex(op, batch, []<typename T>(In<T> in, Out<T> out) {
    if (out.size() == 1) {
      out[0] = Filled<T>(1, 1, Determinant(in[0]));
    } else {
      const auto [sign, log] = LogDeterminant(in[0]);
      out[0] = Filled<T>(1, 1, sign);
      out[1] = Filled<T>(1, 1, log);
    }
    return absl::OkStatus();
  });
}

absl::Status RunLu(HostContext& op) {
  KILN_RETURN_IF_ERROR(RequireSquare(op.Input(0)));
  const int64_t n = RowsOf(op.Input(0));
  const MatrixBatch batch{.outputs = {Dims{n, n}, Dims{n}}, .operations = Operations(op)};
  return ForEachRealOrComplex(op, batch, [&]<typename T>(In<T> in, Out<T> out) {
    LuFactors<T> lu = FactorLu(in[0]);
    out[0] = std::move(lu.packed);
    out[1] = Matrix<T>(n, 1);
    for (int64_t i = 0; i < n; ++i) out[1](i, 0) = static_cast<double>(lu.order[i]);
    return RequireInvertible(out[0]);
  });
}

absl::Status RunQr(HostContext& op) {
  const int64_t m = RowsOf(op.Input(0));
  const int64_t n = ColumnsOf(op.Input(0));
  const bool full = op.Bool("full_matrices");
  const int64_t inner = full ? m : std::min(m, n);
  const MatrixBatch batch{.outputs = {Dims{m, inner}, Dims{inner, n}},
                          .operations = Operations(op)};
  return ForEachMatrix<double>(op, batch, [&](In<double> in, Out<double> out) {
    QrFactors qr = n == 0 ? QrFactors{IdentityMatrix<double>(m, inner)} : FactorQr(in[0], full);
    out[0] = std::move(qr.q);
    out[1] = std::move(qr.r);
    return absl::OkStatus();
  });
}

absl::Status RunSvd(HostContext& op) {
  const int64_t m = RowsOf(op.Input(0));
  const int64_t n = ColumnsOf(op.Input(0));
  const int64_t count = std::min(m, n);
  const bool vectors = op.Bool("compute_uv");
  const bool full = op.Bool("full_matrices");
  const Dims u = vectors ? Dims{m, full ? m : count} : Dims{0, 0};
  const Dims v = vectors ? Dims{n, full ? n : count} : Dims{0, 0};
  // A long matrix is first reduced to a square one.
  MatrixBatch batch{.outputs = {Dims{count}, u, v},
                    .operations = Operations(op) + kSvdSweeps * std::pow(count, 3)};
  if (!vectors) batch.outputs[1] = batch.outputs[2] = std::nullopt;
  return ForEachMatrix<double>(op, batch, [&](In<double> in, Out<double> out) {
    if (count == 0) {
      out[1] = IdentityMatrix<double>(u[0], u[1]);
      out[2] = IdentityMatrix<double>(v[0], v[1]);
    } else if (std::optional<Spectrum> svd = SingularValues(in[0], vectors, full)) {
      out[0] = std::move(svd->values);
      out[1] = std::move(svd->left);
      out[2] = std::move(svd->right);
    } else {
      out[0] = Filled(count, 1, kNotANumber);
      out[1] = Filled(u[0], u[1], kNotANumber);
      out[2] = Filled(v[0], v[1], kNotANumber);
    }
    return absl::OkStatus();
  });
}

absl::Status RunSelfAdjointEig(HostContext& op) {
  KILN_RETURN_IF_ERROR(RequireSquare(op.Input(0)));
  const int64_t n = RowsOf(op.Input(0));
  const bool vectors = op.Bool("compute_v");
  MatrixBatch batch{.outputs = {Dims{n}, Dims{n, n}},
                    .operations = kEigenvalueSweeps * Operations(op)};
  if (!vectors) batch.outputs[1] = std::nullopt;
  return ForEachMatrix<double>(op, batch, [&](In<double> in, Out<double> out) {
    std::optional<Spectrum> spectrum = Eigenvalues(in[0], vectors);
    if (!spectrum) return Invalid("the eigenvalues do not converge: is the matrix finite?");
    out[0] = std::move(spectrum->values);
    out[1] = std::move(spectrum->right);
    return absl::OkStatus();
  });
}

constexpr char kOfMatrix[] = "input: T rank 2+ -> output: T";
constexpr char kOfSystem[] = "matrix: T rank 2+, rhs: T rank 2+ -> output: T";
constexpr char kT[] = "T: {float32, float64, complex}";
constexpr char kAdjoint[] = "T: {float32, float64, complex}; adjoint: bool = false";

constexpr OpDef kOps[] = {
    {"Cholesky", kOfMatrix, kT, RunCholesky},
    {"MatrixInverse", kOfMatrix, "T: {float16, float32, float64, complex}; adjoint: bool = false",
     RunMatrixInverse},
    {"MatrixSolve", kOfSystem, kAdjoint, RunMatrixSolve},
    {"MatrixTriangularSolve", kOfSystem,
     "T: {bfloat16, float32, float64, complex}; lower: bool = true; adjoint: bool = false",
     RunMatrixTriangularSolve},
    {"MatrixSolveLs",
     "matrix: T rank 2+, rhs: T rank 2+, l2_regularizer: float64 rank 0 -> output: T",
     "T: {float32, float64}; fast: bool = true", RunMatrixSolveLs},
    {"MatrixDeterminant", kOfMatrix, kT, RunDeterminant},
    {"LogMatrixDeterminant", "input: T rank 2+ -> sign: T, log_abs_determinant: T", kT,
     RunDeterminant},
    {"Lu", "input: T rank 2+ -> lu: T, p: output_idx_type",
     "T: {float32, float64, complex}; output_idx_type: {index} = int32", RunLu},
    {"Qr", "input: T rank 2+ -> q: T, r: T",
     "T: {float16, float32, float64}; full_matrices: bool = false", RunQr},
    {"Svd", "input: T rank 2+ -> s: T, u: T, v: T",
     "T: {float32, float64}; compute_uv: bool = true; full_matrices: bool = false", RunSvd},
    {"SelfAdjointEigV2", "input: T rank 2+ -> e: T, v: T",
     "T: {float32, float64}; compute_v: bool = true", RunSelfAdjointEig},
};

}  // namespace

OpTable LinalgOps() { return kOps; }

}  // namespace kiln
