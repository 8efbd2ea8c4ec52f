#include "compiler/numerics/matrix.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <Eigen/LU>
#include <Eigen/QR>
#include <Eigen/SVD>
#include <algorithm>

namespace kiln {
namespace {

template <typename T>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;

// Every algorithm works on Dense itself. A copy costs little beside it, whereas each other kind of
// operand would compile all of Eigen's kernels again.
template <typename T>
Dense<T> ToEigen(const Matrix<T>& a) {
  Dense<T> dense(a.rows, a.cols);
  std::ranges::copy(a.elements, dense.data());
  return dense;
}

template <typename Plain>
Matrix<typename Plain::Scalar> FromEigen(const Plain& dense) {
  Matrix<typename Plain::Scalar> a(dense.rows(), dense.cols());
  std::copy_n(dense.data(), dense.size(), a.elements.begin());
  return a;
}

}  // namespace

template <typename T>
std::optional<Matrix<T>> CholeskyFactor(const Matrix<T>& square) {
  const Eigen::LLT<Dense<T>> llt(ToEigen(square));
  if (llt.info() != Eigen::Success) return std::nullopt;
  return FromEigen(Dense<T>(llt.matrixL()));
}

template <typename T>
LuFactors<T> FactorLu(const Matrix<T>& square) {
  const Eigen::PartialPivLU<Dense<T>> lu(ToEigen(square));
  std::vector<int64_t> order(square.rows);
  for (int64_t row = 0; row < square.rows; ++row) order[lu.permutationP().indices()[row]] = row;
  return {FromEigen(lu.matrixLU()), order, static_cast<int>(lu.permutationP().determinant())};
}

template <typename T>
Matrix<T> SolveTriangular(const Matrix<T>& square, Triangle triangle, const Matrix<T>& rhs) {
  const Dense<T> a = ToEigen(square);
  Dense<T> x = ToEigen(rhs);
  switch (triangle) {
    case Triangle::kLower:
      a.template triangularView<Eigen::Lower>().solveInPlace(x);
      break;
    case Triangle::kUnitLower:
      a.template triangularView<Eigen::UnitLower>().solveInPlace(x);
      break;
    case Triangle::kUpper:
      a.template triangularView<Eigen::Upper>().solveInPlace(x);
      break;
  }
  return FromEigen(x);
}

using ComplexMatrix = Matrix<std::complex<double>>;
template std::optional<RealMatrix> CholeskyFactor(const RealMatrix&);
template std::optional<ComplexMatrix> CholeskyFactor(const ComplexMatrix&);
template LuFactors<double> FactorLu(const RealMatrix&);
template LuFactors<std::complex<double>> FactorLu(const ComplexMatrix&);
template RealMatrix SolveTriangular(const RealMatrix&, Triangle, const RealMatrix&);
template ComplexMatrix SolveTriangular(const ComplexMatrix&, Triangle, const ComplexMatrix&);

QrFactors FactorQr(const RealMatrix& a, bool full) {
  const int64_t inner = full ? a.rows : std::min(a.rows, a.cols);
  const Eigen::HouseholderQR<Dense<double>> qr(ToEigen(a));
  Dense<double> q = Dense<double>::Identity(a.rows, inner);
  qr.householderQ().applyThisOnTheLeft(q);
  const Dense<double> r = qr.matrixQR().topRows(inner).triangularView<Eigen::Upper>();
  return {FromEigen(q), FromEigen(r)};
}

std::optional<Spectrum> SingularValues(const RealMatrix& a, bool vectors, bool full) {
  const Dense<double> dense = ToEigen(a);
  if (!dense.allFinite()) return std::nullopt;
  const unsigned int wanted =
      full ? Eigen::ComputeFullU | Eigen::ComputeFullV : Eigen::ComputeThinU | Eigen::ComputeThinV;
  const Eigen::JacobiSVD<Dense<double>> svd(dense, vectors ? wanted : 0);
  if (!vectors) return Spectrum{FromEigen(svd.singularValues())};
  return Spectrum{FromEigen(svd.singularValues()), FromEigen(svd.matrixU()),
                  FromEigen(svd.matrixV())};
}

std::optional<Spectrum> Eigenvalues(const RealMatrix& square, bool vectors) {
  const Eigen::SelfAdjointEigenSolver<Dense<double>> solver(
      ToEigen(square), vectors ? Eigen::ComputeEigenvectors : Eigen::EigenvaluesOnly);
  if (solver.info() != Eigen::Success) return std::nullopt;
  return Spectrum{.values = FromEigen(solver.eigenvalues()),
                  .right = vectors ? FromEigen(solver.eigenvectors()) : RealMatrix()};
}

RealMatrix MatrixProduct(const RealMatrix& a, const RealMatrix& b) {
  return FromEigen(Dense<double>(ToEigen(a) * ToEigen(b)));
}

RealMatrix SolveLeastSquares(const RealMatrix& a, const RealMatrix& rhs, double tolerance) {
  Eigen::CompleteOrthogonalDecomposition<Dense<double>> decomposition;
  decomposition.setThreshold(tolerance).compute(ToEigen(a));
  return FromEigen(Dense<double>(decomposition.solve(ToEigen(rhs))));
}

}  // namespace kiln
