#include "compiler/ops/matrix_batch.h"

#include <algorithm>
#include <type_traits>

#include "compiler/ir/formula.h"

namespace kiln {
namespace {

// The library works on copies, outside the budget for tensors.
constexpr int64_t kMaxMatrixElements = 1 << 24;
constexpr double kMaxOperations = 0x1p36;

DimSpan BatchOf(const Tensor& x) { return DimSpan(x.dims()).first(x.rank() - 2); }

absl::StatusOr<Dims> JointBatch(absl::Span<const Tensor> inputs, bool broadcasts) {
  Dims joint(BatchOf(inputs[0]).begin(), BatchOf(inputs[0]).end());
  for (const Tensor& input : inputs) {
    const std::optional<Dims> both = BroadcastDims(joint, BatchOf(input));
    if (!both || (!broadcasts && DimSpan(joint) != BatchOf(input))) {
      return Invalid("expected batch dimensions that %s, got %s and %s",
                     broadcasts ? "broadcast" : "are equal", Print(joint), Print(BatchOf(input)));
    }
    joint = *both;
  }
  return joint;
}

absl::Status CheckLimits(absl::Span<const Tensor> inputs, const MatrixBatch& batch) {
  int64_t largest = 0;
  for (const Tensor& input : inputs) largest = std::max(largest, RowsOf(input) * ColumnsOf(input));
  for (const std::optional<Dims>& dims : batch.outputs) {
    if (dims) largest = std::max(largest, NumElements(*dims));
  }
  if (largest <= kMaxMatrixElements && batch.operations <= kMaxOperations) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("%s is over the limit for one matrix, of %d elements and %.0f operations",
                      Print(inputs[0].type()), kMaxMatrixElements, kMaxOperations));
}

// `index` is a position in the joint batch.
template <typename T>
void LoadMatrix(const Tensor& x, DimSpan index, Matrix<T>& matrix) {
  const DimSpan dims = BatchOf(x);
  int64_t at = 0;
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    at = at * dims[axis] + index.last(dims.size())[axis] % dims[axis];
  }
  at *= matrix.rows * matrix.cols;
  for (int64_t row = 0; matrix.cols > 0 && row < matrix.rows; ++row) {
    for (int64_t col = 0; col < matrix.cols; ++col, ++at) {
      if constexpr (std::is_same_v<T, Complex>) {
        matrix(row, col) = ComplexAt(x, at);
      } else {
        matrix(row, col) = x.DoubleAt(at);
      }
    }
  }
}

template <typename T>
void StoreMatrix(const Matrix<T>& matrix, int64_t at, Tensor& y) {
  for (int64_t row = 0; row < matrix.rows; ++row) {
    for (int64_t col = 0; col < matrix.cols; ++col) StoreComplex(y, at++, matrix(row, col));
  }
}

}  // namespace

template <typename T>
absl::Status ForEachMatrix(HostContext& op, const MatrixBatch& batch, MatrixFunction<T> function) {
  absl::Span<const Tensor> inputs = op.Inputs();
  while (inputs.back().rank() < 2) inputs.remove_suffix(1);
  KILN_ASSIGN_OR_RETURN(const Dims dims, JointBatch(inputs, batch.broadcasts));
  Tensors results;
  bool has_work = false;
  for (int k = 0; k < op.num_outputs(); ++k) {
    const std::optional<Dims>& last = batch.outputs[k];
    KILN_ASSIGN_OR_RETURN(results.emplace_back(),
                          Tensor::Allocate({op.OutputType(k), last ? Join(dims, *last) : Dims()}));
    if (!last) StoreComplex(results[k], 0, 0);
    has_work |= last && results[k].size() > 0;
  }
  if (!has_work) return op.Outputs(results);
  KILN_RETURN_IF_ERROR(CheckLimits(inputs, batch));

  std::vector<Matrix<T>> in;
  for (const Tensor& input : inputs) in.emplace_back(RowsOf(input), ColumnsOf(input));
  std::vector<Matrix<T>> out(results.size());
  Dims index(dims.size(), 0);
  for (int64_t i = 0, count = NumElements(dims); i < count; ++i, NextIndex(dims, index)) {
    KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    for (size_t k = 0; k < in.size(); ++k) LoadMatrix(inputs[k], index, in[k]);
    KILN_RETURN_IF_ERROR(function(in, absl::MakeSpan(out)));
    for (size_t k = 0; k < out.size(); ++k) {
      const std::optional<Dims>& last = batch.outputs[k];
      if (!last || NumElements(*last) == 0) continue;
      KILN_CHECK(out[k].elements.size() == NumElements(*last));
      StoreMatrix(out[k], i * NumElements(*last), results[k]);
    }
  }
  return op.Outputs(results);
}

template absl::Status ForEachMatrix(HostContext&, const MatrixBatch&, MatrixFunction<double>);
template absl::Status ForEachMatrix(HostContext&, const MatrixBatch&, MatrixFunction<Complex>);

absl::Status RequireSquare(const Tensor& x) {
  if (RowsOf(x) == ColumnsOf(x)) return absl::OkStatus();
  return Invalid("expected square matrices, got %s", Print(x.type()));
}

absl::Status RequireRows(const Tensor& rhs, int64_t rows) {
  if (RowsOf(rhs) == rows) return absl::OkStatus();
  return Invalid("expected a right-hand side of %d rows, got %s", rows, Print(rhs.type()));
}

double EpsilonOf(DType dtype) {
  return PartDType(dtype) == DType::kF64 ? std::numeric_limits<double>::epsilon()
                                         : std::numeric_limits<float>::epsilon();
}

}  // namespace kiln
