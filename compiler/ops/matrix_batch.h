// Runs a function of matrices over the batch axes of a host op's inputs.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/complex.h"
#include "compiler/numerics/matrix.h"
#include "compiler/ops/host_context.h"

namespace kiln {

inline constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

struct MatrixBatch {
  // The last axes of each output: none, one for a column, or two. One that is absent is not wanted,
  // and becomes a scalar zero.
  std::vector<std::optional<Dims>> outputs;
  // Whether the inputs' batch axes may broadcast. Otherwise they must be equal.
  bool broadcasts = false;
  // Roughly, the work on one entry of the batch. It cannot be interrupted, so it has a limit.
  double operations = 0;
};

// Sets the wanted outputs. T is double or Complex.
template <typename T>
using MatrixFunction =
    absl::FunctionRef<absl::Status(absl::Span<const Matrix<T>> in, absl::Span<Matrix<T>> out)>;

// `function` gets the op's leading inputs of rank 2 or more. It is not called if the outputs have
// no elements.
template <typename T>
absl::Status ForEachMatrix(HostContext& op, const MatrixBatch& batch, MatrixFunction<T> function);

// For a generic `function` that serves both kinds of number.
absl::Status ForEachRealOrComplex(HostContext& op, const MatrixBatch& batch, const auto& function) {
  return IsComplex(op.Input(0).dtype()) ? ForEachMatrix<Complex>(op, batch, function)
                                        : ForEachMatrix<double>(op, batch, function);
}

inline int64_t RowsOf(const Tensor& x) { return x.dims()[x.rank() - 2]; }
inline int64_t ColumnsOf(const Tensor& x) { return x.dims().back(); }

absl::Status RequireSquare(const Tensor& x);
absl::Status RequireRows(const Tensor& rhs, int64_t rows);

// The gap between 1 and the next number of a real or complex dtype.
double EpsilonOf(DType dtype);

inline double Conjugate(double x) { return x; }
inline Complex Conjugate(Complex z) { return std::conj(z); }

}  // namespace kiln
