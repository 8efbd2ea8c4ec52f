// Dense linear algebra on plain matrices of double, and some of it on complex double too. Only the
// .cc file includes Eigen, which is slow to compile; keep this header free of the project's others.
#pragma once

#include <complex>
#include <cstdint>
#include <optional>
#include <vector>

namespace kiln {

template <typename T>
struct Matrix {
  Matrix() = default;
  Matrix(int64_t height, int64_t width) : rows(height), cols(width), elements(height * width) {}

  T& operator()(int64_t row, int64_t col) { return elements[col * rows + row]; }
  const T& operator()(int64_t row, int64_t col) const { return elements[col * rows + row]; }

  int64_t rows = 0;
  int64_t cols = 0;
  std::vector<T> elements;  // Column by column.
};

using RealMatrix = Matrix<double>;

// No argument below may be empty, and those called `square` must be.

// Reads the lower triangle. Gives nothing unless the matrix is positive definite.
template <typename T>
std::optional<Matrix<T>> CholeskyFactor(const Matrix<T>& square);

// With partial pivoting.
template <typename T>
struct LuFactors {
  Matrix<T> packed;            // U, and below it L without its diagonal of ones.
  std::vector<int64_t> order;  // Row i of L U is row order[i] of the matrix.
  int sign;                    // Of that permutation.
};
template <typename T>
LuFactors<T> FactorLu(const Matrix<T>& square);

enum class Triangle : uint8_t { kLower, kUnitLower, kUpper };

// Reads only that triangle.
template <typename T>
Matrix<T> SolveTriangular(const Matrix<T>& square, Triangle triangle, const Matrix<T>& rhs);

// Unless `full`, orthogonal factors have only as many columns as the shorter side of the matrix.
struct QrFactors {
  RealMatrix q;
  RealMatrix r;
};
QrFactors FactorQr(const RealMatrix& a, bool full);

// Values are columns, and vectors are computed only if asked for. Both give nothing if they do not
// converge, as on NaN.
struct Spectrum {
  RealMatrix values;
  RealMatrix left;
  RealMatrix right;
};
std::optional<Spectrum> SingularValues(const RealMatrix& a, bool vectors, bool full);  // Falling.
// Reads the lower triangle of a symmetric matrix. The values rise, and the vectors are `right`.
std::optional<Spectrum> Eigenvalues(const RealMatrix& square, bool vectors);

RealMatrix MatrixProduct(const RealMatrix& a, const RealMatrix& b);

// The shortest x that minimises |a x - rhs|. Pivots under `tolerance` times the largest count as 0.
RealMatrix SolveLeastSquares(const RealMatrix& a, const RealMatrix& rhs, double tolerance);

}  // namespace kiln
