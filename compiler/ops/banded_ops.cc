// Solvers and products for matrices that are given by their diagonals.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "compiler/ops/matrix_batch.h"

namespace kiln {
namespace {

template <typename T>
using In = absl::Span<const Matrix<T>>;
template <typename T>
using Out = absl::Span<Matrix<T>>;

// Row `to` loses `factor` times row `from`.
template <typename T>
void SubtractRow(Matrix<T>& x, int64_t to, T factor, int64_t from) {
  for (int64_t j = 0; j < x.cols; ++j) x(to, j) -= factor * x(from, j);
}

template <typename T>
void DivideRow(Matrix<T>& x, int64_t row, T divisor) {
  for (int64_t j = 0; j < x.cols; ++j) x(row, j) /= divisor;
}

// `bands` has a row for each diagonal, from the top, and a column for each row of the matrix.
template <typename T>
Matrix<T> SolveBanded(const Matrix<T>& bands, bool lower, bool adjoint, Matrix<T> x) {
  const auto element = [&](int64_t i, int64_t j) {
    const int64_t distance = std::abs(i - j);
    const T stored = bands(lower ? distance : bands.rows - 1 - distance, adjoint ? j : i);
    return adjoint ? Conjugate(stored) : stored;
  };
  const bool downwards = lower != adjoint;
  for (int64_t solved = 0; solved < x.rows; ++solved) {
    const int64_t i = downwards ? solved : x.rows - 1 - solved;
    for (int64_t distance = 1; distance <= std::min(solved, bands.rows - 1); ++distance) {
      const int64_t j = downwards ? i - distance : i + distance;
      SubtractRow(x, i, element(i, j), j);
    }
    DivideRow(x, i, element(i, i));
  }
  return x;
}

absl::Status RunBandedTriangularSolve(HostContext& op) {
  const Tensor& bands = op.Input(0);
  const Tensor& rhs = op.Input(1);
  KILN_RETURN_IF_ERROR(RequireRows(rhs, ColumnsOf(bands)));
  if (bands.size() == 0 || rhs.size() == 0) {
    return Invalid("expected no empty input, got %s and %s", Print(bands.type()),
                   Print(rhs.type()));
  }
  const Dims shape = {RowsOf(rhs), ColumnsOf(rhs)};
  const double operations =
      static_cast<double>(NumElements(shape)) * static_cast<double>(RowsOf(bands));
  return ForEachRealOrComplex(
      op, {{shape}, true, operations}, [&]<typename T>(In<T> in, Out<T> out) {
        out[0] = SolveBanded(in[0], op.Bool("lower"), op.Bool("adjoint"), in[1]);
        return absl::OkStatus();
      });
}

// Gaussian elimination of the subdiagonal, applied to `x` too. Gives the three diagonals of the
// upper triangular matrix that is left, as columns; the third comes from exchanging rows.
template <typename T>
Matrix<T> Eliminate(const Matrix<T>& diagonals, bool pivots, Matrix<T>& x) {
  const int64_t n = x.rows;
  Matrix<T> u(n, 3);
  const auto above = [&](int64_t i) { return i + 1 < n ? diagonals(0, i) : T{0}; };
  std::array<T, 3> row = {diagonals(1, 0), above(0), 0};
  for (int64_t i = 0; i + 1 < n; ++i) {
    std::array<T, 3> next = {diagonals(2, i + 1), diagonals(1, i + 1), above(i + 1)};
    if (pivots && std::abs(next[0]) > std::abs(row[0])) {
      std::swap(row, next);
      for (int64_t j = 0; j < x.cols; ++j) std::swap(x(i, j), x(i + 1, j));
    }
    for (const int k : {0, 1, 2}) u(i, k) = row[k];
    const T factor = next[0] == T{0} ? 0 : next[0] / row[0];
    SubtractRow(x, i + 1, factor, i);
    row = {next[1] - factor * row[1], next[2] - factor * row[2], 0};
  }
  u(n - 1, 0) = row[0];
  return u;
}

// A zero pivot becomes `nudge` times the largest element. If that is 0, the result is all NaN.
template <typename T>
Matrix<T> SolveTridiagonal(const Matrix<T>& diagonals, bool pivots, double nudge, Matrix<T> x) {
  const Matrix<T> u = Eliminate(diagonals, pivots, x);
  double largest = 0;
  for (const T& element : u.elements) largest = std::max(largest, std::abs(element));
  for (int64_t i = x.rows; i-- > 0;) {
    if (u(i, 0) == T{0} && nudge == 0) {
      std::ranges::fill(x.elements, T{kNotANumber});
      break;
    }
    for (int64_t k = 1; k < 3 && i + k < x.rows; ++k) SubtractRow(x, i, u(i, k), i + k);
    DivideRow(x, i, u(i, 0) != T{0} ? u(i, 0) : nudge * (largest > 0 ? largest : 1));
  }
  return x;
}

absl::Status RunTridiagonalSolve(HostContext& op) {
  const Tensor& rhs = op.Input(1);
  if (RowsOf(op.Input(0)) != 3) {
    return Invalid("expected 3 diagonals, got %s", Print(op.Input(0).type()));
  }
  KILN_RETURN_IF_ERROR(RequireRows(rhs, ColumnsOf(op.Input(0))));
  const bool pivots = op.Bool("partial_pivoting");
  const double nudge = op.Bool("perturb_singular") ? EpsilonOf(rhs.dtype()) : 0;
  if (nudge != 0 && !pivots) return Invalid("perturb_singular needs partial_pivoting");
  return ForEachRealOrComplex(op, {{Dims{RowsOf(rhs), ColumnsOf(rhs)}}},
                              [&]<typename T>(In<T> in, Out<T> out) {
                                out[0] = SolveTridiagonal(in[0], pivots, nudge, in[1]);
                                return absl::OkStatus();
                              });
}

absl::Status RunTridiagonalMatMul(HostContext& op) {
  const Tensor& rhs = op.Input(3);
  for (const Tensor& diagonal : op.Inputs().first(3)) {
    if (RowsOf(diagonal) == 1 && ColumnsOf(diagonal) == RowsOf(rhs)) continue;
    return Invalid("expected diagonals of 1 by %d, got %s", RowsOf(rhs), Print(diagonal.type()));
  }
  return ForEachRealOrComplex(op, {{Dims{RowsOf(rhs), ColumnsOf(rhs)}}},
                              []<typename T>(In<T> in, Out<T> out) {
                                const Matrix<T>& x = in[3];
                                out[0] = x;
                                for (int64_t j = 0; j < x.cols; ++j) {
                                  for (int64_t i = 0; i < x.rows; ++i) {
                                    out[0](i, j) *= in[1](0, i);
                                    if (i + 1 < x.rows) out[0](i, j) += in[0](0, i) * x(i + 1, j);
                                    if (i > 0) out[0](i, j) += in[2](0, i) * x(i - 1, j);
                                  }
                                }
                                return absl::OkStatus();
                              });
}

constexpr OpDef kOps[] = {
    {"BandedTriangularSolve", "matrix: T rank 2+, rhs: T rank 2+ -> output: T",
     "T: {float32, float64, complex}; lower: bool = true; adjoint: bool = false",
     RunBandedTriangularSolve},
    {"TridiagonalSolve", "diagonals: T rank 2+, rhs: T rank 2+ -> output: T",
     "T: {float32, float64, complex}; partial_pivoting: bool = true; perturb_singular: bool = "
     "false",
     RunTridiagonalSolve},
    {"TridiagonalMatMul",
     "superdiag: T rank 2+, maindiag: T rank 2+, subdiag: T rank 2+, rhs: T rank 2+ -> output: T",
     "T: {float32, float64, complex}", RunTridiagonalMatMul},
};

}  // namespace

OpTable BandedOps() { return kOps; }

}  // namespace kiln
