// Arithmetic on sparse tensors.
#include <algorithm>
#include <cmath>
#include <vector>

#include "base/complex.h"
#include "compiler/ops/array_support.h"
#include "compiler/ops/host_rows.h"
#include "compiler/ops/sparse_input.h"

namespace kiln {
namespace {

// The union of two ordered lists. For each index, its number in each list, or -1.
struct Union {
  IndexList indices;
  std::vector<int64_t> in_a;
  std::vector<int64_t> in_b;
};

Union Unite(const IndexList& a, const IndexList& b) {
  Union both{IndexList(a.rank())};
  for (int64_t i = 0, j = 0; i < a.size() || j < b.size();) {
    const bool takes_a = j == b.size() || (i < a.size() && a[i] <= b[j]);
    const bool takes_b = i == a.size() || (j < b.size() && b[j] <= a[i]);
    both.indices.Append(takes_a ? a[i] : b[j]);
    both.in_a.push_back(takes_a ? i++ : -1);
    both.in_b.push_back(takes_b ? j++ : -1);
  }
  return both;
}

struct Combined {
  Union where;
  Tensor values;
};

// Combines the sparse tensors of the first six inputs. A missing element counts as 0.
absl::StatusOr<Combined> CombineSparse(const HostContext& op, Prim combiner) {
  KILN_ASSIGN_OR_RETURN(const SparseInput a, SparseInput::From(op, 0));
  KILN_ASSIGN_OR_RETURN(const SparseInput b, SparseInput::From(op, 3));
  if (a.shape != b.shape || a.rank() == 0) {
    return Invalid("expected equal shapes with an axis, got %s and %s", Print(a.shape),
                   Print(b.shape));
  }
  Combined result{Unite(a.indices, b.indices)};
  KILN_ASSIGN_OR_RETURN(result.values, PickRows(a.values, result.where.in_a));
  KILN_ASSIGN_OR_RETURN(const Tensor others, PickRows(b.values, result.where.in_b));
  for (int64_t i = 0, n = others.size(); i < n; ++i) {
    CombineElement(combiner, others, i, result.values, i);
  }
  return result;
}

template <Prim kCombiner>
absl::Status RunSparseSparse(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Combined result, CombineSparse(op, kCombiner));
  return op.Outputs({result.where.indices.ToTensor(), result.values});
}

// Only true sums are held to the threshold.
absl::Status RunSparseAdd(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Combined sum, CombineSparse(op, Prim::kAdd));
  const double threshold = op.Input(6).DoubleAt(0);
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < sum.where.indices.size(); ++i) {
    if (sum.where.in_a[i] < 0 || sum.where.in_b[i] < 0 || threshold <= MagnitudeAt(sum.values, i)) {
      kept.push_back(i);
    }
  }
  KILN_ASSIGN_OR_RETURN(const Tensor indices, PickRows(sum.where.indices.ToTensor(), kept));
  KILN_ASSIGN_OR_RETURN(const Tensor values, PickRows(sum.values, kept));
  return op.Outputs({indices, values, op.Input(2)});
}

absl::Status RunSparseAddGrad(HostContext& op) {
  const IndexList sum(op.Input(3));
  Tensors grads;
  for (const Tensor& operand : op.Inputs().subspan(1, 2)) {
    const IndexList indices(operand);
    if (indices.rank() != sum.rank() || sum.rank() == 0 || sum.size() != op.Input(0).size()) {
      return Invalid("expected indices of one rank, and one for each of %s, got %s and %s",
                     Print(op.Input(0).type()), Print(operand.type()), Print(op.Input(3).type()));
    }
    const Union both = Unite(indices, sum);
    std::vector<int64_t> sources;
    for (size_t i = 0; i < both.in_a.size(); ++i) {
      if (both.in_a[i] >= 0) sources.push_back(both.in_b[i]);
    }
    KILN_ASSIGN_OR_RETURN(grads.emplace_back(), PickRows(op.Input(0), sources));
  }
  return op.Outputs(grads);
}

absl::Status RunSparseDenseAdd(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const SparseInput a, SparseInput::From(op, 0));
  const Tensor& b = op.Input(3);
  if (a.shape != b.dims()) {
    return Invalid("expected equal shapes, got %s and %s", Print(a.shape), Print(b.dims()));
  }
  KILN_RETURN_IF_ERROR(a.CheckInside());
  KILN_ASSIGN_OR_RETURN(Tensor sum, RepeatToFill(b, b.dims()));
  for (int64_t i = 0; i < a.size(); ++i) {
    CombineElement(Prim::kAdd, a.values, i, sum, OffsetOfIndex(a.indices[i], a.shape));
  }
  return op.Output(0, sum);
}

template <Prim kCombiner>
absl::Status RunSparseDenseCwise(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const SparseInput x, SparseInput::From(op, 0));
  const Tensor& dense = op.Input(3);
  if (x.rank() == 0 || BroadcastDims(x.shape, dense.dims()) != x.shape) {
    return Invalid("expected a dense tensor that broadcasts to %s, got %s", Print(x.shape),
                   Print(dense.type()));
  }
  KILN_RETURN_IF_ERROR(x.CheckInside());
  KILN_ASSIGN_OR_RETURN(Tensor values, RepeatToFill(x.values, x.values.dims()));
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t offset = BroadcastOffset(x.indices[i], dense.dims());
    if (kCombiner == Prim::kDiv && IsInteger(dense.dtype()) && dense.IntAt(offset) == 0) {
      return Invalid("integer division by zero");
    }
    CombineElement(kCombiner, dense, offset, values, i);
  }
  return op.Output(0, values);
}

// The result is dense, or sparse if the op has three outputs.
template <Prim kCombiner>
absl::Status RunSparseReduce(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const SparseInput x, SparseInput::From(op, 0));
  std::vector<int64_t> axes = op.Input(3).ToInts();
  for (int64_t& axis : axes) {
    KILN_ASSIGN_OR_RETURN(axis, ResolveAxis(axis, x.rank()));
  }
  const Dims kept = OtherAxes(x.rank(), axes);
  const bool keeps_dims = op.Bool("keep_dims");
  const IndexList groups = x.indices.OnAxes(kept);
  KILN_RETURN_IF_ERROR(groups.CheckInside(Pick(x.shape, kept)));
  // The place in the result of an index, or the result's shape.
  const auto reduced = [&](DimSpan full, int64_t filler) {
    if (!keeps_dims) return Pick(full, kept);
    Dims result(x.rank(), filler);
    for (const int64_t axis : kept) result[axis] = full[axis];
    return result;
  };
  const Dims shape = reduced(x.shape, 1);

  IndexList indices(std::ssize(shape));
  KILN_ASSIGN_OR_RETURN(Tensor totals, Tensor::Allocate(x.values.type()));
  int64_t first = -1;  // Of the current group.
  for (const int64_t i : groups.SortedOrder()) {
    if (first >= 0 && groups[i] == groups[first]) {
      CombineElement(kCombiner, x.values, i, totals, indices.size() - 1);
      continue;
    }
    first = i;
    CopyRun(x.values, i, 1, totals, indices.size());
    indices.Append(reduced(x.indices[i], 0));
  }
  if (op.num_outputs() == 3) {
    return op.Outputs({indices.ToTensor(), totals.Part(0, {indices.size()}), VectorOfInts(shape)});
  }
  KILN_ASSIGN_OR_RETURN(Tensor dense, AllocateZeroed({totals.dtype(), shape}));
  for (int64_t i = 0; i < indices.size(); ++i) {
    CopyRun(totals, i, 1, dense, OffsetOfIndex(indices[i], shape));
  }
  return op.Output(0, dense);
}

// As in TensorFlow, the results are in the indices' sorted order, whatever order they came in.
absl::Status RunSparseSoftmax(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const SparseInput x, SparseInput::From(op, 0));
  if (x.rank() < 2) return Invalid("expected at least two axes, got shape %s", Print(x.shape));
  const std::vector<int64_t> order = x.indices.SortedOrder();
  const auto row_of = [&](int64_t i) { return x.indices[order[i]].first(x.rank() - 1); };
  KILN_ASSIGN_OR_RETURN(const Tensor sorted, PickRows(x.values, order));
  std::vector<double> values = sorted.ToDoubles();
  for (int64_t begin = 0, end = 0; begin < x.size(); begin = end) {
    while (end < x.size() && row_of(end) == row_of(begin)) ++end;
    const absl::Span<double> row = absl::MakeSpan(values).subspan(begin, end - begin);
    const double largest = std::ranges::max(row);
    double sum = 0;
    for (double& value : row) sum += value = std::exp(value - largest);
    for (double& value : row) value /= sum;
  }
  return op.Output(0, Tensor::FromDoubles(sorted.type(), values));
}

Value MatrixInput(OpContext& op, int index, absl::string_view transposes) {
  const Value x = op.Input(index, Rank(2));
  return op.Bool(transposes) ? SwapLastAxes(x) : x;
}

// Each nonzero scales a row of b, and adds it to a row of the product.
void LowerSparseDenseMatMul(OpContext& op) {
  const Value indices = op.Input(0, Rank(2));
  const Value values = op.Input(1, Rank(1));
  const Dims shape = op.IntsInput(2);
  const Value b = MatrixInput(op, 3, "adjoint_b");
  if (!op.ok()) return;
  if (shape.size() != 2 || indices.dims() != Dims{values.size(), 2}) {
    return op.Invalid("expected a sparse matrix, got indices %s, values %s and shape %s",
                      Print(indices.dims()), Print(values.dims()), Print(shape));
  }
  const int outer = op.Bool("adjoint_a") ? 1 : 0;
  if (shape[1 - outer] != b.dim(0)) {
    return op.Invalid("expected equal inner dimensions, got %d and %d", shape[1 - outer], b.dim(0));
  }
  const Value zeros = op.builder().Full({b.dtype(), {shape[outer], b.dim(1)}}, 0);
  if (zeros.size() == 0 || values.size() == 0 || b.size() == 0) return op.Output(0, zeros);
  const Value rows = IndexAxis(indices, 1, outer);
  const Value depths = IndexAxis(indices, 1, 1 - outer);
  CheckInRange(op, rows, shape[outer], "row indices");
  CheckInRange(op, depths, b.dim(0), "inner indices");
  op.Output(0, Scatter(zeros, ExpandDims(values, 1) * Gather(b, {depths}), {rows}, Prim::kAdd));
}

absl::Status RunComplexSparseDenseMatMul(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const SparseInput a, SparseInput::From(op, 0));
  const Tensor& b = op.Input(3);
  const int flips_a = op.Bool("adjoint_a") ? 1 : 0;
  const int flips_b = op.Bool("adjoint_b") ? 1 : 0;
  if (a.rank() != 2 || a.shape[1 - flips_a] != b.dims()[flips_b]) {
    return Invalid("cannot multiply shapes %s and %s", Print(a.shape), Print(b.dims()));
  }
  const int64_t width = b.dims()[1 - flips_b];
  KILN_ASSIGN_OR_RETURN(Tensor product, AllocateZeroed({b.dtype(), {a.shape[flips_a], width}}));
  if (product.size() == 0 || b.size() == 0) return op.Output(0, product);
  KILN_RETURN_IF_ERROR(a.CheckInside());
  const Dims strides = RowMajorStrides(b.dims());
  const auto read = [](const Tensor& x, int64_t offset, int flips) {
    return flips != 0 ? std::conj(ComplexAt(x, offset)) : ComplexAt(x, offset);
  };
  for (int64_t i = 0; i < a.size(); ++i) {
    KILN_RETURN_IF_ERROR(op.runtime().Interrupted());
    const Complex scale = read(a.values, i, flips_a);
    int64_t from = a.indices[i][1 - flips_a] * strides[flips_b];
    int64_t to = a.indices[i][flips_a] * width;
    for (int64_t j = 0; j < width; ++j, ++to, from += strides[1 - flips_b]) {
      StoreComplex(product, to, ComplexAt(product, to) + scale * read(b, from, flips_b));
    }
  }
  return op.Output(0, product);
}

// Both operands are dense, with a hint that they hold many zeros.
void LowerSparseMatMul(OpContext& op) {
  op.Output(0, Dot(Convert(MatrixInput(op, 0, "transpose_a"), DType::kF32),
                   Convert(MatrixInput(op, 1, "transpose_b"), DType::kF32)));
}

#define KILN_TWO_SPARSE \
  "a_indices: int64, a_values: T, a_shape: int64, b_indices: int64, b_values: T, b_shape: int64"
#define KILN_REDUCES \
  "input_indices: int64, input_values: T, input_shape: int64, reduction_axes: int32 rank 0-1 -> "
constexpr char kExtremeArgs[] = KILN_TWO_SPARSE " -> output_indices: int64, output_values: T";
constexpr char kAddArgs[] =
    KILN_TWO_SPARSE ", thresh: Treal rank 0 -> sum_indices: int64, sum_values: T, sum_shape: int64";
constexpr char kToDenseArgs[] = KILN_REDUCES "output: T";
constexpr char kToSparseArgs[] =
    KILN_REDUCES "output_indices: int64, output_values: T, output_shape: int64";
#undef KILN_TWO_SPARSE
#undef KILN_REDUCES

constexpr char kCwiseArgs[] =
    "sp_indices: int64, sp_values: T, sp_shape: int64, dense: T -> output: T";
constexpr char kNumbers[] = "T: {numeric, complex}";
constexpr char kSums[] = "T: {numeric, complex}; keep_dims: bool = false";
constexpr char kMaxima[] = "T: {numeric}; keep_dims: bool = false";

constexpr OpDef kOps[] = {
    {"SparseAdd", kAddArgs, "T: {numeric, complex}; Treal: {numeric}", RunSparseAdd},
    {"SparseAddGrad",
     "backprop_val_grad: T rank 1, a_indices: int64 rank 2, b_indices: int64 rank 2, "
     "sum_indices: int64 rank 2 -> a_val_grad: T, b_val_grad: T",
     kNumbers, RunSparseAddGrad},
    {"SparseSparseMaximum", kExtremeArgs, "T: {numeric}", RunSparseSparse<Prim::kMax>},
    {"SparseSparseMinimum", kExtremeArgs, "T: {numeric}", RunSparseSparse<Prim::kMin>},
    {"SparseTensorDenseAdd",
     "a_indices: Tindices, a_values: T, a_shape: Tindices, b: T rank 1+ -> output: T",
     "T: {numeric, complex}; Tindices: {index}", RunSparseDenseAdd},
    {"SparseDenseCwiseAdd", kCwiseArgs, kNumbers, RunSparseDenseCwise<Prim::kAdd>},
    {"SparseDenseCwiseMul", kCwiseArgs, kNumbers, RunSparseDenseCwise<Prim::kMul>},
    {"SparseDenseCwiseDiv", kCwiseArgs, kNumbers, RunSparseDenseCwise<Prim::kDiv>},
    {"SparseReduceSum", kToDenseArgs, kSums, RunSparseReduce<Prim::kAdd>},
    {"SparseReduceMax", kToDenseArgs, kMaxima, RunSparseReduce<Prim::kMax>},
    {"SparseReduceSumSparse", kToSparseArgs, kSums, RunSparseReduce<Prim::kAdd>},
    {"SparseReduceMaxSparse", kToSparseArgs, kMaxima, RunSparseReduce<Prim::kMax>},
    {"SparseSoftmax", "sp_indices: int64, sp_values: T, sp_shape: int64 -> output: T",
     "T: {floats}", RunSparseSoftmax},
    {"SparseTensorDenseMatMul",
     "a_indices: Tindices, a_values: T, const a_shape: int64, b: T -> product: T",
     "T: {numeric}; Tindices: {index} = int64; adjoint_a: bool = false; adjoint_b: bool = false",
     LowerSparseDenseMatMul, kWidensHalves},
    {"SparseTensorDenseMatMul",
     "a_indices: Tindices, a_values: T, a_shape: int64, b: T rank 2 -> product: T",
     "T: {complex}; Tindices: {index} = int64; adjoint_a: bool = false; adjoint_b: bool = false",
     RunComplexSparseDenseMatMul},
    {"SparseMatMul", "a: Ta, b: Tb -> product: float32",
     "Ta: {bfloat16, float32} = float32; Tb: {bfloat16, float32} = float32; "
     "transpose_a: bool = false; transpose_b: bool = false",
     LowerSparseMatMul, kHeavy},
};

}  // namespace

OpTable SparseMathOps() { return kOps; }

}  // namespace kiln
