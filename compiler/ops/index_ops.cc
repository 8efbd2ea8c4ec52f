// Ops that read or write at positions given by data, and those that search for such positions.
#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "compiler/ops/array_support.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

// The first `batch` axes of `x` and `indices` go together; `axis` is replaced by the other axes
// of `indices`.
void OutputGather(OpContext& op, Value x, Value indices, int64_t axis, int64_t batch) {
  std::vector<Value> leading;
  for (int64_t i = 0; i < batch; ++i)
    leading.push_back(Coordinates(op.builder(), indices.dims(), i));
  leading.push_back(indices);
  Value gathered = Gather(MoveAxis(x, axis, batch), leading);
  if (gathered.size() > 0) CheckInRange(op, indices, x.dim(axis), "indices");

  // The axes that `axis` was moved past now follow those of `indices`, and belong before them.
  const int64_t n = indices.rank();
  const int64_t passed_end = n + axis - batch;
  if (axis > batch && n > batch) {
    gathered = Transpose(gathered,
                         Join(Join(AxisRange(0, batch), AxisRange(n, passed_end)),
                              Join(AxisRange(batch, n), AxisRange(passed_end, gathered.rank()))));
  }
  op.Output(0, gathered);
}

void LowerGather(OpContext& op) { OutputGather(op, op.Input(0, MinRank(1)), op.Input(1), 0, 0); }

void LowerGatherV2(OpContext& op) {
  const Value x = op.Input(0, MinRank(1));
  const Value indices = op.Input(1);
  const int64_t axis = op.Axis(op.IntInput(2), x.rank());
  const int64_t given = op.Int("batch_dims");
  const int64_t batch = given < 0 ? given + indices.rank() : given;
  if (batch < 0 || batch > std::min<int64_t>(axis, indices.rank()) ||
      DimSpan(x.dims()).first(batch) != DimSpan(indices.dims()).first(batch)) {
    return op.Invalid(
        "expected batch_dims to count axes before axis %d that %s and %s share, got %d", axis,
        Print(x.type()), Print(indices.type()), given);
  }
  OutputGather(op, x, indices, axis, batch);
}

// Splits index tuples, which lie along the last axis, into an index tensor per axis of `x`.
std::vector<Value> SplitTuples(OpContext& op, Value tuples, Value x) {
  const int64_t depth = tuples.dim(-1);
  if (depth > x.rank()) {
    op.Invalid("expected tuples of at most one index per axis of %s, got %s", Print(x.type()),
               Print(tuples.type()));
  }
  std::vector<Value> indices;
  for (int64_t i = 0; op.ok() && i < depth; ++i) indices.push_back(IndexAxis(tuples, -1, i));
  return indices;
}

// What a tensor indexed by `tuples` has the shape of.
Dims SelectedDims(Value x, Value tuples) {
  return Join(DimSpan(tuples.dims()).first(tuples.rank() - 1),
              DimSpan(x.dims()).subspan(tuples.dim(-1)));
}

bool IgnoresBadIndices(OpContext& op) { return op.String("bad_indices_policy") == "IGNORE"; }

void CheckTuples(OpContext& op, absl::Span<const Value> indices, Value x) {
  for (int axis = 0; axis < indices.size(); ++axis) {
    CheckInRange(op, indices[axis], x.dim(axis), absl::StrCat("indices for axis ", axis));
  }
}

Value AreInside(absl::Span<const Value> indices, Value x) {
  Value inside = x.builder().Scalar(DType::kBool, 1);
  for (int axis = 0; axis < indices.size(); ++axis) {
    const Value index = Convert(indices[axis], DType::kI64);
    inside = inside & (index >= 0) & (index < x.dim(axis));
  }
  return inside;
}

void LowerGatherNd(OpContext& op) {
  const Value x = op.Input(0, MinRank(1));
  const Value tuples = op.Input(1, MinRank(1));
  const std::vector<Value> indices = SplitTuples(op, tuples, x);
  if (!op.ok()) return;
  if (x.size() == 0 && NumElements(DimSpan(tuples.dims()).first(tuples.rank() - 1)) > 0) {
    return op.Invalid("expected params with elements to gather, got %s", Print(x.type()));
  }
  if (indices.empty()) return op.Output(0, BroadcastTo(x, SelectedDims(x, tuples)));

  const Value gathered = Gather(x, indices);
  if (IgnoresBadIndices(op)) {
    const Dims& dims = gathered.dims();
    const Value inside =
        BroadcastAlong(AreInside(indices, x), dims, AxisRange(0, tuples.rank() - 1));
    return op.Output(0, Select(inside, gathered, 0));
  }
  CheckTuples(op, indices, x);
  op.Output(0, gathered);
}

// Sends the updates whose indices are outside `x` to an extra row, and drops it.
Value ScatterInside(Value x, Value updates, std::vector<Value> indices, Prim combiner) {
  const int64_t rows = x.dim(0);
  const Dims none(x.rank(), 0);
  const Value roomy = Pad(x, 0, none, Join({1}, DimSpan(none).subspan(1)));
  const Value inside = AreInside(indices, x);
  indices[0] = Select(inside, Convert(indices[0], DType::kI64), rows);
  return SliceAxis(Scatter(roomy, updates, indices, combiner), 0, 0, rows);
}

void OutputScatter(OpContext& op, Value x, Value tuples, Value updates, Prim combiner) {
  const std::vector<Value> indices = SplitTuples(op, tuples, x);
  if (!op.ok()) return;
  if (const Dims selected = SelectedDims(x, tuples); updates.dims() != selected) {
    return op.Invalid("expected updates of shape %s for indices %s into %s, got %s",
                      Print(selected), Print(tuples.type()), Print(x.type()),
                      Print(updates.type()));
  }
  // TensorFlow takes an empty vector for an empty list, but refuses a list of empty tuples.
  const bool no_tuples =
      tuples.size() == 0 && (tuples.rank() == 1 ? updates.dim(0) == 0 : !indices.empty());
  if (no_tuples) return op.Output(0, x);
  if (tuples.rank() < 2 || indices.empty() || x.size() == 0) {
    return op.Invalid("expected a list of index tuples and elements to update, got %s and %s",
                      Print(tuples.type()), Print(x.type()));
  }
  if (x.dtype() == DType::kBool && combiner == Prim::kAdd) combiner = Prim::kOr;
  if (IgnoresBadIndices(op)) return op.Output(0, ScatterInside(x, updates, indices, combiner));
  CheckTuples(op, indices, x);
  op.Output(0, Scatter(x, updates, indices, combiner));
}

void LowerScatterNd(OpContext& op) {
  const Value updates = op.Input(1, MinRank(1));
  const Dims dims = op.IntsInput(2);
  if (dims.empty()) return op.Invalid("expected a shape with an axis, got []");
  const Value zeros = BroadcastTo(op.builder().Scalar(updates.dtype(), 0), dims);
  OutputScatter(op, zeros, op.Input(0, MinRank(1)), updates, Prim::kAdd);
}

template <Prim kCombiner>
void LowerTensorScatter(OpContext& op) {
  Value updates = op.Input(2, MinRank(1));
  if ((kCombiner == Prim::kMax || kCombiner == Prim::kMin) && IsFloat(updates.dtype())) {
    // A NaN update loses every comparison, so it leaves the element as it was.
    const Value identity = op.builder().Constant(IdentityOf(kCombiner, updates.dtype()));
    updates = Select(IsNan(updates), identity, updates);
  }
  OutputScatter(op, op.Input(0, MinRank(1)), op.Input(1, MinRank(1)), updates, kCombiner);
}

// TensorFlow overwrites the input's own buffer. Here it is a value, like any other.
template <Prim kCombiner>
void LowerInplace(OpContext& op) {
  const Value x = op.Input(0, MinRank(1));
  const Value rows = Convert(op.Input(1, Rank(1)), DType::kI64);
  const Value updates = op.Input(2);
  if (!op.ok()) return;
  if (const Dims dims = Join(rows.dims(), DimSpan(x.dims()).subspan(1)); updates.dims() != dims) {
    return op.Invalid("expected v of shape %s, got %s", Print(dims), Print(updates.type()));
  }
  const int64_t n = x.dim(0);  // Row numbers wrap around.
  op.Output(0, x.size() == 0 ? x : Scatter(x, updates, {(rows % n + n) % n}, kCombiner));
}

// A binary search per element of `type`, for the first of `count` positions that `is_before`
// rejects. It probes as std::partition_point does, so unsorted data gives TensorFlow's answer too.
Value PartitionPoint(Builder& builder, const TensorType& type, int64_t count,
                     absl::FunctionRef<Value(Value position)> is_before) {
  Value low = builder.Full(type, 0);
  Value high = low + count;
  for (int step = 0; step < std::bit_width(static_cast<uint64_t>(count)); ++step) {
    const Value middle = low + ((high - low) >> 1);
    const Value before = (low < high) & is_before(middle);
    low = Select(before, middle + 1, low);
    high = Select(before, high, middle);
  }
  return low;
}

void OutputBound(OpContext& op, absl::FunctionRef<Value(Value element, Value sought)> is_before) {
  const Value sorted = op.Input(0, Rank(2));
  const Value sought = op.Input(1, Rank(2));
  if (!op.ok()) return;
  if (sorted.dim(0) != sought.dim(0)) {
    return op.Invalid("expected equal numbers of rows, got %s and %s", Print(sorted.type()),
                      Print(sought.type()));
  }
  const TensorType type{op.Type("out_type"), sought.dims()};
  if (type.dtype == DType::kI32 && sorted.dim(1) > std::numeric_limits<int32_t>::max()) {
    return op.Invalid("expected an out_type that can hold %d, got int32", sorted.dim(1));
  }
  const Value row = Coordinates(op.builder(), type.dims, 0);
  op.Output(0, PartitionPoint(op.builder(), type, sorted.dim(1), [&](Value position) {
              return is_before(Gather(sorted, {row, position}), sought);
            }));
}

void LowerLowerBound(OpContext& op) {
  OutputBound(op, [](Value element, Value sought) { return element < sought; });
}

void LowerUpperBound(OpContext& op) {
  OutputBound(op, [](Value element, Value sought) { return ~(sought < element); });
}

void LowerBucketize(OpContext& op) {
  const auto& floats = op.Get<std::vector<float>>("boundaries");
  if (!std::ranges::is_sorted(floats)) return op.Invalid("expected sorted boundaries");
  // Integers are compared as float32, as the boundaries are.
  const Value x = Convert(op.Input(0), op.Type("T") == DType::kF64 ? DType::kF64 : DType::kF32);
  const TensorType type{DType::kI32, x.dims()};

  // A few comparisons with scalars fuse into one vector loop, and beat a search's gathers.
  constexpr size_t kFewBoundaries = 16;
  if (floats.size() <= kFewBoundaries) {
    Value bucket = op.builder().Full(type, 0);
    for (const double boundary : floats) bucket = bucket + Convert(~(x < boundary), DType::kI32);
    return op.Output(0, bucket);
  }
  const auto count = static_cast<int64_t>(floats.size());
  const Value boundaries = op.builder().Constant(
      Tensor::FromDoubles({x.dtype(), {count}}, std::vector<double>(floats.begin(), floats.end())));
  op.Output(0, PartitionPoint(op.builder(), type, count, [&](Value position) {
              return ~(x < Gather(boundaries, {position}));
            }));
}

#define KILN_INDEX_POLICY "bad_indices_policy: ''|'DEFAULT'|'ERROR'|'IGNORE' = ''"

constexpr char kTensorScatterArgs[] = "tensor: T, indices: Tindices, updates: T -> output: T";
constexpr char kAddingAttrs[] = "T: {numeric, complex}; Tindices: {index}; " KILN_INDEX_POLICY;
constexpr char kCombiningAttrs[] = "T: {numeric}; Tindices: {index}; " KILN_INDEX_POLICY;
constexpr char kInplaceArgs[] = "x: T, i: int32, v: T -> y: T";
constexpr char kBoundArgs[] = "sorted_inputs: T, values: T -> output: out_type";
constexpr char kBoundAttrs[] = "T: {numeric}; out_type: {index} = int32";

constexpr OpDef kOps[] = {
    {"Gather", "params: Tparams, indices: Tindices -> output: Tparams",
     "Tparams: {any}; Tindices: {index}", LowerGather},
    {"GatherV2", "params: Tparams, indices: Tindices, const axis: Taxis -> output: Tparams",
     "Tparams: {any}; Tindices: {int16, index}; Taxis: {index}; batch_dims: int = 0",
     LowerGatherV2},
    {"GatherNd", "params: Tparams, indices: Tindices -> output: Tparams",
     "Tparams: {any}; Tindices: {int16, index}; " KILN_INDEX_POLICY, LowerGatherNd},
    {"ScatterNd", "indices: Tindices, updates: T, const shape: Tindices -> output: T",
     "T: {numeric, bool, complex}; Tindices: {int16, index}; " KILN_INDEX_POLICY, LowerScatterNd},
    {"ScatterNdNonAliasingAdd", "input: T, indices: Tindices, updates: T -> output: T",
     "T: {numeric, bool, complex}; Tindices: {index}; " KILN_INDEX_POLICY,
     LowerTensorScatter<Prim::kAdd>},
    {"TensorScatterUpdate", kTensorScatterArgs,
     "T: {any}; Tindices: {int16, uint16, index}; " KILN_INDEX_POLICY,
     LowerTensorScatter<Prim::kSecond>},
    {"TensorScatterAdd", kTensorScatterArgs, kAddingAttrs, LowerTensorScatter<Prim::kAdd>},
    {"TensorScatterSub", kTensorScatterArgs, kAddingAttrs, LowerTensorScatter<Prim::kSub>},
    {"TensorScatterMax", kTensorScatterArgs, kCombiningAttrs, LowerTensorScatter<Prim::kMax>},
    {"TensorScatterMin", kTensorScatterArgs, kCombiningAttrs, LowerTensorScatter<Prim::kMin>},
    {"InplaceUpdate", kInplaceArgs, "T: {any}", LowerInplace<Prim::kSecond>},
    {"InplaceAdd", kInplaceArgs, "T: {numeric}", LowerInplace<Prim::kAdd>},
    {"InplaceSub", kInplaceArgs, "T: {numeric}", LowerInplace<Prim::kSub>},
    {"LowerBound", kBoundArgs, kBoundAttrs, LowerLowerBound},
    {"UpperBound", kBoundArgs, kBoundAttrs, LowerUpperBound},
    {"Bucketize", "input: T -> output: int32", "T: {index, float32, float64}; boundaries: floats",
     LowerBucketize},
};

#undef KILN_INDEX_POLICY

}  // namespace

OpTable IndexOps() { return kOps; }

}  // namespace kiln
