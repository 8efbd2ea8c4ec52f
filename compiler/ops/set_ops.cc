// Ops that compare two tensors row by row, taking the last axis as a set or as a sequence.
#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "compiler/ops/host_rows.h"
#include "compiler/ops/sparse_input.h"

namespace kiln {
namespace {

// Values, each with the offset of its row in `shape`, which lacks the last axis.
struct Rows {
  Tensor values;
  std::vector<int64_t> offsets;
  Dims shape;
};

absl::StatusOr<Rows> RowsOf(const SparseInput& x, Dims shape) {
  KILN_RETURN_IF_ERROR(SparseSize(shape).status());
  const IndexList leading = x.indices.OnAxes(AxisRange(0, x.rank() - 1));
  KILN_RETURN_IF_ERROR(leading.CheckInside(shape));
  Rows rows{x.values, {}, std::move(shape)};
  for (int64_t i = 0; i < x.size(); ++i) {
    rows.offsets.push_back(OffsetOfIndex(leading[i], rows.shape));
  }
  return rows;
}

absl::StatusOr<Rows> SparseSets(const HostContext& op, int first) {
  KILN_ASSIGN_OR_RETURN(const SparseInput x, SparseInput::From(op, first));
  if (x.rank() < 2) return Invalid("expected at least two axes, got shape %s", Print(x.shape));
  KILN_RETURN_IF_ERROR(x.CheckInside());
  if (op.Bool("validate_indices")) KILN_RETURN_IF_ERROR(x.indices.CheckOrdered());
  return RowsOf(x, {x.shape.begin(), x.shape.end() - 1});
}

absl::StatusOr<Rows> DenseSets(const HostContext& op, int index) {
  const Tensor& x = op.Input(index);
  Rows rows{x.Reshaped({x.size()}),
            std::vector<int64_t>(x.size()),
            {x.dims().begin(), x.dims().end() - 1}};
  for (int64_t i = 0; i < std::ssize(rows.offsets); ++i) rows.offsets[i] = i / x.dims().back();
  return rows;
}

// Calls `visit(first, last)` for each distinct value of each row, in order of row and then of
// value, with the least and the greatest number of the elements that have it.
template <typename Visit>
void ForEachMember(const Tensor& values, DimSpan offsets, Visit visit) {
  const bool is_text = values.dtype() == DType::kString;
  const std::vector<int64_t> keys = is_text ? std::vector<int64_t>() : OrderKeys(values);
  const auto before = [&](int64_t a, int64_t b) {
    if (offsets[a] != offsets[b]) return offsets[a] < offsets[b];
    return is_text ? values.StringAt(a) < values.StringAt(b) : keys[a] < keys[b];
  };
  Dims order = AxisRange(0, std::ssize(offsets));
  std::ranges::stable_sort(order, before);
  for (size_t begin = 0, end = 0; begin < order.size(); begin = end) {
    while (end < order.size() && !before(order[begin], order[end])) ++end;
    visit(order[begin], order[end - 1]);
  }
}

absl::Status RunSetSize(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Rows sets, SparseSets(op, 0));
  KILN_ASSIGN_OR_RETURN(Tensor sizes, AllocateZeroed({DType::kI32, sets.shape}));
  const absl::Span<int32_t> counts = MutableViewAs<int32_t>(sizes);
  ForEachMember(sets.values, sets.offsets,
                [&](int64_t first, int64_t /*last*/) { ++counts[sets.offsets[first]]; });
  return op.Output(0, sizes);
}

using KeepsMember = bool (*)(bool in_a, bool in_b);

absl::StatusOr<KeepsMember> ReadOperation(const HostContext& op) {
  const std::string name = absl::AsciiStrToLower(op.String("set_operation"));
  if (name == "a-b") return +[](bool /*in_a*/, bool in_b) { return !in_b; };
  if (name == "b-a") return +[](bool in_a, bool /*in_b*/) { return !in_a; };
  if (name == "intersection") return +[](bool in_a, bool in_b) { return in_a && in_b; };
  if (name == "union") return +[](bool /*in_a*/, bool /*in_b*/) { return true; };
  return Invalid("expected a set_operation of a-b, b-a, intersection or union, got \"%s\"",
                 absl::CEscape(name));
}

// A dense operand is one input and a sparse one three. A dense one comes first.
absl::Status RunSetOperation(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const KeepsMember keeps, ReadOperation(op));
  const int inputs = op.num_inputs();
  KILN_ASSIGN_OR_RETURN(const Rows a, inputs < 6 ? DenseSets(op, 0) : SparseSets(op, 0));
  KILN_ASSIGN_OR_RETURN(const Rows b, inputs < 4 ? DenseSets(op, 1) : SparseSets(op, inputs - 3));
  if (a.shape != b.shape) {
    return Invalid("expected shapes that differ only on the last axis, got %s and %s before it",
                   Print(a.shape), Print(b.shape));
  }
  KILN_ASSIGN_OR_RETURN(const Tensor values, JoinElements({a.values, b.values}));
  const Dims offsets = Join(a.offsets, b.offsets);
  const int64_t first_of_b = a.values.size();

  Dims shape = Join(a.shape, {0});
  IndexList indices(std::ssize(shape));
  Dims index(shape.size());
  std::vector<int64_t> members;
  ForEachMember(values, offsets, [&](int64_t first, int64_t last) {
    if (!keeps(first < first_of_b, last >= first_of_b)) return;
    const bool same_row = !members.empty() && offsets[members.back()] == offsets[first];
    index.back() = same_row ? index.back() + 1 : 0;
    IndexAtOffset(offsets[first], a.shape, absl::MakeSpan(index));
    indices.Append(index);
    members.push_back(first);
    shape.back() = std::max(shape.back(), index.back() + 1);
  });
  KILN_ASSIGN_OR_RETURN(const Tensor result, PickRows(values, members));
  return op.Outputs({indices.ToTensor(), result, VectorOfInts(shape)});
}

absl::StatusOr<int64_t> Levenshtein(HostRuntime& runtime, DimSpan a, DimSpan b) {
  // costs[j] turns the part of `a` seen so far into the first j of `b`.
  Dims costs = AxisRange(0, std::ssize(b) + 1);
  for (size_t i = 0; i < a.size(); ++i) {
    if (i % 256 == 255) KILN_RETURN_IF_ERROR(runtime.Interrupted());
    int64_t diagonal = costs[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const int64_t replaced = std::exchange(diagonal, costs[j + 1]) + (a[i] == b[j] ? 0 : 1);
      costs[j + 1] = std::min({replaced, costs[j] + 1, costs[j + 1] + 1});
    }
  }
  return costs.back();
}

// The keys of the next row of `rows`, if that is the one at `offset`. Advances `next` past them.
DimSpan TakeRow(const Rows& rows, DimSpan keys, int64_t offset, size_t& next) {
  const size_t begin = next;
  while (next < rows.offsets.size() && rows.offsets[next] == offset) ++next;
  return keys.subspan(begin, next - begin);
}

absl::Status RunEditDistance(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const SparseInput x, SparseInput::From(op, 0));
  KILN_ASSIGN_OR_RETURN(const SparseInput y, SparseInput::From(op, 3));
  if (x.rank() != y.rank() || x.rank() < 2) {
    return Invalid("expected equal ranks of at least 2, got shapes %s and %s", Print(x.shape),
                   Print(y.shape));
  }
  Dims shape(x.rank() - 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = std::max(x.shape[axis], y.shape[axis]);
  }
  KILN_ASSIGN_OR_RETURN(Tensor distances, AllocateZeroed({DType::kF32, shape}));
  if (distances.size() == 0) return op.Output(0, distances);
  KILN_ASSIGN_OR_RETURN(const Rows guesses, RowsOf(x, shape));
  KILN_ASSIGN_OR_RETURN(const Rows truths, RowsOf(y, shape));
  KILN_RETURN_IF_ERROR(CheckAscending(guesses.offsets, "rows of the hypothesis"));
  KILN_RETURN_IF_ERROR(CheckAscending(truths.offsets, "rows of the truth"));
  KILN_ASSIGN_OR_RETURN(const Tensor values, JoinElements({x.values, y.values}));
  const std::vector<int64_t> keys = EqualityKeys(values);

  const bool normalizes = op.Bool("normalize");
  size_t next_guess = 0;
  size_t next_truth = 0;
  int64_t offset = 0;
  for (float& distance : MutableViewAs<float>(distances)) {
    const DimSpan guess = TakeRow(guesses, keys, offset, next_guess);
    const DimSpan truth = TakeRow(truths, DimSpan(keys).subspan(x.size()), offset++, next_truth);
    KILN_ASSIGN_OR_RETURN(const int64_t edits, Levenshtein(op.runtime(), guess, truth));
    distance = static_cast<float>(edits);
    if (normalizes && edits > 0) distance /= static_cast<float>(truth.size());
  }
  return op.Output(0, distances);
}

#define KILN_SET2 "set2_indices: int64, set2_values: T, set2_shape: int64"
#define KILN_RESULT " -> result_indices: int64, result_values: T, result_shape: int64"
#define KILN_SETS "T: {signed, uint8, uint16, string}; validate_indices: bool = true"

constexpr char kOperation[] = KILN_SETS "; set_operation: string";

constexpr OpDef kOps[] = {
    {"SetSize", "set_indices: int64, set_values: T, set_shape: int64 -> size: int32", KILN_SETS,
     RunSetSize},
    {"DenseToDenseSetOperation", "set1: T rank 2+, set2: T rank 2+" KILN_RESULT, kOperation,
     RunSetOperation},
    {"DenseToSparseSetOperation", "set1: T rank 2+, " KILN_SET2 KILN_RESULT, kOperation,
     RunSetOperation},
    {"SparseToSparseSetOperation",
     "set1_indices: int64, set1_values: T, set1_shape: int64, " KILN_SET2 KILN_RESULT, kOperation,
     RunSetOperation},
    {"EditDistance",
     "hypothesis_indices: int64, hypothesis_values: T, hypothesis_shape: int64, "
     "truth_indices: int64, truth_values: T, truth_shape: int64 -> output: float32",
     "T: {numeric, bool, string}; normalize: bool = true", RunEditDistance},
};

#undef KILN_SET2
#undef KILN_RESULT
#undef KILN_SETS

}  // namespace

OpTable SetOps() { return kOps; }

}  // namespace kiln
