// Ops that choose, rank, deal out or merge elements by their values.
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ops/host_context.h"
#include "compiler/ops/host_rows.h"
#include "compiler/ops/op_context.h"
#include "compiler/ops/sparse_input.h"

namespace kiln {
namespace {

absl::StatusOr<Tensor> NonZeroMask(const Tensor& x) {
  if (x.dtype() == DType::kBool) return x;
  KILN_ASSIGN_OR_RETURN(Tensor mask, Tensor::Allocate({DType::kBool, x.dims()}));
  int64_t i = 0;
  for (bool& bit : MutableViewAs<bool>(mask)) bit = MagnitudeAt(x, i++) != 0;
  return mask;
}

absl::Status RunWhere(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Tensor mask, NonZeroMask(op.Input(0)));
  const absl::Span<const uint8_t> bits = ViewAs<uint8_t>(mask);
  const int64_t count = std::ssize(bits) - std::ranges::count(bits, 0);
  const int rank = mask.rank();
  // Each position is written and only the true ones are kept, which takes a spare row, but no
  // branch on the data.
  KILN_ASSIGN_OR_RETURN(Tensor found, Tensor::Allocate({DType::kI64, {count + 1, rank}}));
  int64_t* next = MutableViewAs<int64_t>(found).data();
  const DimSpan outer_dims = DimSpan(mask.dims()).first(rank - 1);
  const int64_t width = mask.dims().back();
  Dims outer(rank - 1, 0);
  for (const uint8_t* row = bits.begin(); row != bits.end(); row += width) {
    int64_t* const first = next;
    for (int64_t column = 0; column < width; ++column) {
      next[rank - 1] = column;
      next += row[column] != 0 ? rank : 0;
    }
    for (int axis = 0; axis < rank - 1; ++axis) {
      for (int64_t* index = first; index != next; index += rank) index[axis] = outer[axis];
    }
    NextIndex(outer_dims, outer);
  }
  return op.Output(0, found.Part(0, {count, rank}));
}

// Numbers things from 0 by first appearance.
struct Numbering {
  std::vector<int64_t> numbers;  // Of each thing.
  std::vector<int64_t> firsts;   // For each number, the first thing that has it.
};

template <typename KeyAt>
Numbering NumberDistinct(int64_t count, KeyAt key_at) {
  absl::flat_hash_map<decltype(key_at(0)), int64_t> seen;
  Numbering result{std::vector<int64_t>(count)};
  for (int64_t i = 0; i < count; ++i) {
    const auto [entry, is_new] = seen.try_emplace(key_at(i), result.firsts.size());
    if (is_new) result.firsts.push_back(i);
    result.numbers[i] = entry->second;
  }
  return result;
}

// Numbers the slices along the middle axis of `x`, seen as [outer, count, inner].
Numbering NumberSlices(const Tensor& x, int64_t count, int64_t inner) {
  const std::vector<int64_t> keys = EqualityKeys(x);
  if (x.size() == count) return NumberDistinct(count, [&](int64_t i) { return keys[i]; });
  const int64_t width = x.size() / count;
  std::vector<int64_t> slices(keys.size());
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    slices[i / inner % count * width + i / inner / count * inner + i % inner] = keys[i];
  }
  return NumberDistinct(count,
                        [&](int64_t i) { return DimSpan(slices).subspan(i * width, width); });
}

absl::StatusOr<int64_t> UniqueAxis(const HostContext& op) {
  if (op.num_inputs() == 1 || op.Input(1).size() == 0) {
    KILN_RETURN_IF_ERROR(CheckRank("x", Rank(1), op.Input(0).type()));
    return 0;
  }
  if (op.Input(1).size() > 1) return Invalid("expected one axis, got %d", op.Input(1).size());
  return ResolveAxis(op.Input(1).IntAt(0), op.Input(0).rank());
}

// Slices without elements are all alike, and may be any number.
absl::Status OutputUniqueOfNothing(HostContext& op, int64_t axis) {
  Dims dims = op.Input(0).dims();
  const int64_t count = std::exchange(dims[axis], std::min<int64_t>(dims[axis], 1));
  KILN_ASSIGN_OR_RETURN(const Tensor numbers, AllocateZeroed({op.OutputType(1), {count}}));
  const Tensors outputs = {op.Input(0).Reshaped(dims), numbers,
                           VectorOfInts(Dims(dims[axis], count), op.OutputType(1))};
  return op.Outputs(absl::MakeSpan(outputs).first(op.num_outputs()));
}

absl::Status RunUnique(HostContext& op) {
  const Tensor& x = op.Input(0);
  KILN_ASSIGN_OR_RETURN(const int64_t axis, UniqueAxis(op));
  if (x.size() == 0) return OutputUniqueOfNothing(op, axis);
  Dims dims = x.dims();
  const int64_t count = dims[axis];
  const int64_t inner = NumElements(DimSpan(dims).subspan(axis + 1));
  const int64_t num_rows = x.size() / inner;
  const auto [numbers, firsts] = NumberSlices(x, count, inner);

  std::vector<int64_t> rows;
  for (int64_t start = 0; start < num_rows; start += count) {
    for (const int64_t first : firsts) rows.push_back(start + first);
  }
  KILN_ASSIGN_OR_RETURN(const Tensor distinct, PickRows(x.Reshaped({num_rows, inner}), rows));
  dims[axis] = std::ssize(firsts);
  Tensors outputs = {distinct.Reshaped(dims), VectorOfInts(numbers, op.OutputType(1))};
  if (op.num_outputs() == 3) {
    std::vector<int64_t> counts(firsts.size());
    for (const int64_t number : numbers) ++counts[number];
    outputs.push_back(VectorOfInts(counts, op.OutputType(2)));
  }
  return op.Outputs(outputs);
}

absl::Status RunListDiff(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Tensor both, JoinElements(op.Inputs()));
  const std::vector<int64_t> keys = EqualityKeys(both);
  const int64_t count = op.Input(0).size();
  const absl::flat_hash_set<int64_t> unwanted(keys.begin() + count, keys.end());
  std::vector<int64_t> kept;
  for (int64_t i = 0; i < count; ++i) {
    if (!unwanted.contains(keys[i])) kept.push_back(i);
  }
  KILN_ASSIGN_OR_RETURN(const Tensor values, PickRows(op.Input(0), kept));
  return op.Outputs({values, VectorOfInts(kept, op.OutputType(1))});
}

struct Ranked {
  int64_t key;
  int64_t column;

  // The better comes first, and of equals the earlier.
  bool operator<(const Ranked& other) const {
    return key != other.key ? key > other.key : column < other.column;
  }
};

// Leaves the best `k` elements of `row` in `best`, in order. Candidates gather until they are worth
// a selection, whose loser is then the bar that turns most others away with one comparison.
void FindTop(const Tensor& row, int64_t k, std::vector<Ranked>& best) {
  constexpr int64_t kBlock = 2048;  // Its keys stay in the cache.
  const auto cull = [&] {
    std::nth_element(best.begin(), best.begin() + (k - 1), best.end());
    best.resize(k);
    return best.back().key;
  };
  best.clear();
  std::optional<int64_t> bar;
  for (int64_t column = 0, width = row.size(); column < width;) {
    for (const int64_t key : OrderKeys(row.Part(column, {std::min(kBlock, width - column)}))) {
      if (!bar || key > *bar) {
        best.push_back({key, column});
        if (std::ssize(best) == 2 * k + 16) bar = cull();
      }
      ++column;
    }
  }
  cull();
  std::sort(best.begin(), best.end());
}

absl::Status RunTopK(HostContext& op) {
  const Tensor& x = op.Input(0);
  const int64_t k = op.HasAttr("k") ? op.Int("k") : op.Input(1).IntAt(0);
  Dims dims = x.dims();
  const int64_t width = std::exchange(dims.back(), k);
  if (k < 0 || k > width) return Invalid("expected k in [0, %d], got %d", width, k);
  const DType index_type = op.OutputType(1);
  if (x.size() > 0 && ((width - 1) >> (8 * SizeOf(index_type) - 1)) > 0) {
    return Invalid("expected an index type that can hold %d, got %s", width - 1, Name(index_type));
  }
  std::vector<int64_t> columns;
  std::vector<int64_t> offsets;
  std::vector<Ranked> best;
  for (int64_t start = 0, end = k > 0 ? x.size() : 0; start < end; start += width) {
    FindTop(x.Part(start, {width}), k, best);
    for (const Ranked& one : best) {
      columns.push_back(one.column);
      offsets.push_back(start + one.column);
    }
  }
  KILN_ASSIGN_OR_RETURN(const Tensor values, PickRows(x.Reshaped({x.size()}), offsets));
  return op.Outputs({values.Reshaped(dims), Tensor::FromInts({index_type, dims}, columns)});
}

absl::Status RunNthElement(HostContext& op) {
  const Tensor& x = op.Input(0);
  const int64_t n = op.Input(1).IntAt(0);
  const int64_t width = x.dims().back();
  KILN_RETURN_IF_ERROR(CheckAllInRange({n}, width, "n"));
  const int64_t place = op.Bool("reverse") ? n : width - 1 - n;
  std::vector<int64_t> offsets;
  for (int64_t start = 0, end = x.size(); start < end; start += width) {
    const std::vector<int64_t> keys = OrderKeys(x.Part(start, {width}));
    std::vector<int64_t> ranked = keys;
    std::ranges::nth_element(ranked, ranked.begin() + place, std::greater());
    offsets.push_back(start + (std::ranges::find(keys, ranked[place]) - keys.begin()));
  }
  KILN_ASSIGN_OR_RETURN(const Tensor values, PickRows(x.Reshaped({x.size()}), offsets));
  return op.Output(0, values.Reshaped({x.dims().begin(), x.dims().end() - 1}));
}

absl::Status RunDynamicPartition(HostContext& op) {
  const Tensor& data = op.Input(0);
  const Tensor& partitions = op.Input(1);
  if (op.num_outputs() == 0) return Invalid("expected at least one partition");
  KILN_RETURN_IF_ERROR(CheckShapePrefix("data", data.type(), partitions.dims()));
  const std::vector<int64_t> ids = partitions.ToInts();
  KILN_RETURN_IF_ERROR(CheckAllInRange(ids, op.num_outputs(), "partitions"));
  std::vector<std::vector<int64_t>> members(op.num_outputs());
  for (int64_t i = 0; i < std::ssize(ids); ++i) members[ids[i]].push_back(i);
  const Tensor rows =
      data.Reshaped(Join({partitions.size()}, DimSpan(data.dims()).subspan(partitions.rank())));
  Tensors parts;
  for (const std::vector<int64_t>& picks : members) {
    KILN_ASSIGN_OR_RETURN(parts.emplace_back(), PickRows(rows, picks));
  }
  return op.Outputs(parts);
}

// The dims of DynamicStitch's result. `data` holds Tensors or Values.
template <typename Data>
absl::StatusOr<Dims> StitchedDims(absl::Span<const Tensor> indices, const Data& data) {
  if (indices.empty()) return Invalid("expected at least one input");
  const DimSpan row_dims =
      DimSpan(data[0].dims()).subspan(std::min(indices[0].rank(), data[0].rank()));
  int64_t rows = 0;
  for (size_t i = 0; i < indices.size(); ++i) {
    if (const Dims wanted = Join(indices[i].dims(), row_dims); data[i].dims() != wanted) {
      return Invalid("expected data[%d] to have shape %s, got %s", i, Print(wanted),
                     Print(data[i].type()));
    }
    for (const int64_t index : ViewAs<int32_t>(indices[i])) {
      if (index < 0) return Invalid("expected non-negative indices, got %d", index);
      rows = std::max(rows, index + 1);
    }
  }
  return Join({rows}, row_dims);
}

// Of equal indices the last wins, and a row that none names is zero.
absl::Status RunDynamicStitch(HostContext& op) {
  const absl::Span<const Tensor> indices = op.Inputs("indices");
  const absl::Span<const Tensor> data = op.Inputs("data");
  KILN_ASSIGN_OR_RETURN(const Dims dims, StitchedDims(indices, data));
  KILN_ASSIGN_OR_RETURN(Tensor merged, AllocateZeroed({op.OutputType(0), dims}));
  const int64_t width = NumElements(DimSpan(dims).subspan(1));
  for (size_t i = 0; i < data.size(); ++i) {
    int64_t row = 0;
    for (const int64_t index : ViewAs<int32_t>(indices[i])) {
      CopyRun(data[i], row++ * width, width, merged, index * width);
    }
  }
  KILN_ASSIGN_OR_RETURN(merged, OwnWithinLimit(merged));
  return op.Output(0, merged);
}

// The gradients of reductions stitch int32 shapes together. Lowered, those fold, where a host op
// would cut the backward pass in two.
void LowerDynamicStitch(OpContext& op) {
  const std::vector<Value> data = op.Inputs("data");
  Tensors indices;
  for (int i = 0; i < data.size(); ++i) indices.push_back(op.ConstantInput(i));
  if (!op.ok()) return;
  const absl::StatusOr<Dims> dims = StitchedDims(indices, data);
  if (!dims.ok()) return op.Invalid("%s", dims.status().message());
  Value merged = op.builder().Full({DType::kI32, *dims}, 0);
  for (int i = 0; i < data.size(); ++i) {
    if (data[i].size() > 0) merged = Scatter(merged, data[i], {op.Input(i)}, Prim::kSecond);
  }
  op.Output(0, merged);
}

constexpr char kUnique[] = "T: {numeric, bool, string}; out_idx: {index} = int32";
constexpr char kUniqueV2[] =
    "T: {numeric, bool, string}; Taxis: {index} = int64; out_idx: {index} = int32";
constexpr char kStitchArgs[] = "indices: N*int32, data: N*T -> merged: T";

constexpr OpDef kOps[] = {
    {"Where", "input: T rank 1+ -> index: int64", "T: {numeric, complex, bool} = bool", RunWhere},
    {"Unique", "x: T -> y: T, idx: out_idx", kUnique, RunUnique},
    {"UniqueV2", "x: T, axis: Taxis rank 1 -> y: T, idx: out_idx", kUniqueV2, RunUnique},
    {"UniqueWithCounts", "x: T -> y: T, idx: out_idx, count: out_idx", kUnique, RunUnique},
    {"UniqueWithCountsV2", "x: T, axis: Taxis rank 1 -> y: T, idx: out_idx, count: out_idx",
     kUniqueV2, RunUnique},
    {"ListDiff", "x: T rank 1, y: T rank 1 -> out: T, idx: out_idx",
     "T: {numeric, string}; out_idx: {index} = int32", RunListDiff},
    {"TopK", "input: T rank 1+ -> values: T, indices: int32", "T: {numeric}; k: int", RunTopK},
    {"TopKV2", "input: T rank 1+, k: Tk rank 0 -> values: T, indices: index_type",
     "T: {numeric}; Tk: {int16, index} = int32; index_type: {int16, index} = int32", RunTopK},
    {"NthElement", "input: T rank 1+, n: int32 rank 0 -> values: T",
     "T: {numeric}; reverse: bool = false", RunNthElement},
    {"DynamicPartition", "data: T, partitions: int32 -> outputs: num_partitions*T",
     "T: {any}; num_partitions: int", RunDynamicPartition},
    {"DynamicStitch", kStitchArgs,
     "T: {floats, complex, int8, int16, int64, uint8, uint16, uint32, uint64, bool, string, "
     "quantized, resource, variant}; N: int",
     RunDynamicStitch},
    {"DynamicStitch", "const indices: N*int32, data: N*T -> merged: T", "T: {int32}; N: int",
     LowerDynamicStitch},
    {"ParallelDynamicStitch", kStitchArgs, "T: {any}; N: int", RunDynamicStitch},
};

}  // namespace

OpTable SelectionOps() { return kOps; }

}  // namespace kiln
