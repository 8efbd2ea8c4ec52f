// Histograms of each row of a dense, sparse or ragged tensor, with a dense or a sparse result.
#include <algorithm>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "compiler/ops/host_rows.h"
#include "compiler/ops/sparse_input.h"

namespace kiln {
namespace {

// What is counted: values, and the row of each.
struct Samples {
  Tensor values;
  std::optional<int64_t> num_rows;  // Without it the result has no axis for rows.
  std::vector<int64_t> rows;

  int64_t RowOf(int64_t i) const { return num_rows ? rows[i] : 0; }
};

using ReadSamples = absl::StatusOr<Samples> (*)(const HostContext& op);

absl::StatusOr<Samples> FlatSamples(const HostContext& op) { return Samples{op.Input(0)}; }

absl::StatusOr<Samples> DenseSamples(const HostContext& op) {
  const Tensor& x = op.Input(0);
  if (x.rank() < 2) return Samples{x};
  Samples samples{x, x.dims()[0], std::vector<int64_t>(x.size())};
  for (int64_t i = 0; i < std::ssize(samples.rows); ++i) samples.rows[i] = i / x.dims()[1];
  return samples;
}

absl::StatusOr<Samples> SparseSamples(const HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const SparseInput x, SparseInput::From(op, 0));
  KILN_RETURN_IF_ERROR(x.CheckInside());
  if (x.rank() == 0) return Invalid("expected a shape with an axis, got []");
  return x.rank() == 1 ? Samples{x.values} : Samples{x.values, x.shape[0], x.indices.Along(0)};
}

absl::StatusOr<Samples> RaggedSamples(const HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const RowPartition rows, RowPartition::FromSplits(op.Input(0)));
  KILN_RETURN_IF_ERROR(rows.CheckNumItems(op.Input(1).size()));
  Samples samples{op.Input(1), rows.num_rows()};
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    samples.rows.resize(rows.RowStart(row + 1), row);
  }
  return samples;
}

// Adds each sample's weight, or 1, to a bin.
class Tally {
 public:
  // The weights are the last input.
  static absl::StatusOr<Tally> Make(const HostContext& op, const Samples& samples) {
    const Tensor& weights = op.Inputs().back();
    if (weights.size() > 0 && weights.dims() != samples.values.dims()) {
      return Invalid("expected no weights, or weights of shape %s, got %s",
                     Print(samples.values.dims()), Print(weights.type()));
    }
    return Tally(weights, op.HasAttr("binary_output") && op.Bool("binary_output"));
  }

  void Add(int64_t sample, Tensor& bins, int64_t bin) const {
    if (binary_) return CopyRun(one_, 0, 1, bins, bin);
    CombineElement(Prim::kAdd, weighted_ ? weights_ : one_, weighted_ ? sample : 0, bins, bin);
  }

 private:
  Tally(const Tensor& weights, bool binary)
      : weights_(weights),
        one_(Tensor::FromInts({weights.dtype()}, {1})),
        weighted_(weights.size() > 0),
        binary_(binary) {}

  Tensor weights_;
  Tensor one_;
  bool weighted_;
  bool binary_;
};

absl::StatusOr<std::vector<int64_t>> BinsOf(const Samples& samples) {
  std::vector<int64_t> bins = samples.values.ToInts();
  // The greatest integer is left out so that one more is a size.
  KILN_RETURN_IF_ERROR(CheckAllInRange(bins, std::numeric_limits<int64_t>::max(), "values"));
  return bins;
}

template <ReadSamples kRead>
absl::Status RunBincount(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Samples samples, kRead(op));
  KILN_ASSIGN_OR_RETURN(const Tally tally, Tally::Make(op, samples));
  KILN_ASSIGN_OR_RETURN(const std::vector<int64_t> bins, BinsOf(samples));
  const int64_t size = op.Inputs("size")[0].IntAt(0);
  const Dims dims = samples.num_rows ? Dims{*samples.num_rows, size} : Dims{size};
  KILN_ASSIGN_OR_RETURN(Tensor counts, AllocateZeroed({op.OutputType(0), dims}));
  for (int64_t i = 0; i < std::ssize(bins); ++i) {
    if (bins[i] < size) tally.Add(i, counts, samples.RowOf(i) * size + bins[i]);
  }
  return op.Output(0, counts);
}

template <ReadSamples kRead>
absl::Status RunCount(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Samples samples, kRead(op));
  KILN_ASSIGN_OR_RETURN(const Tally tally, Tally::Make(op, samples));
  KILN_ASSIGN_OR_RETURN(const std::vector<int64_t> bins, BinsOf(samples));
  if (samples.num_rows == 0) return Invalid("expected at least one row");
  const int64_t limit = op.Int("maxlength");
  const size_t rank = samples.num_rows ? 2 : 1;
  IndexList all(2);
  for (int64_t i = 0; i < std::ssize(bins); ++i) all.Append({samples.RowOf(i), bins[i]});

  IndexList indices(rank);
  KILN_ASSIGN_OR_RETURN(Tensor counts, AllocateZeroed({op.OutputType(1), {all.size()}}));
  int64_t size = limit >= 0 ? limit : std::max<int64_t>(op.Int("minlength"), 1);
  for (const int64_t i : all.SortedOrder()) {
    if (limit >= 0 && bins[i] >= limit) continue;
    const DimSpan index = all[i].last(rank);
    if (indices.size() == 0 || indices[indices.size() - 1] != index) indices.Append(index);
    tally.Add(i, counts, indices.size() - 1);
    size = std::max(size, bins[i] + 1);
  }
  return op.Outputs({indices.ToTensor(), counts.Part(0, {indices.size()}),
                     VectorOfInts(DimSpan({samples.num_rows.value_or(1), size}).last(rank))});
}

#define KILN_BINS "size: Tidx rank 0, weights: T -> output: T"
#define KILN_COUNTS                                                             \
  "weights: output_type -> output_indices: int64, output_values: output_type, " \
  "output_dense_shape: int64"

constexpr char kBincount[] =
    "Tidx: {index}; T: {index, float32, float64}; binary_output: bool = false";
constexpr char kCount[] =
    "T: {index}; output_type: {index, float32, float64}; minlength: int = -1; maxlength: int = -1; "
    "binary_output: bool";

constexpr OpDef kOps[] = {
    {"Bincount", "arr: int32, size: int32 rank 0, weights: T -> bins: T",
     "T: {index, float32, float64}", RunBincount<FlatSamples>},
    {"DenseBincount", "input: Tidx rank 0-2, " KILN_BINS, kBincount, RunBincount<DenseSamples>},
    {"SparseBincount", "indices: int64, values: Tidx, dense_shape: int64, " KILN_BINS, kBincount,
     RunBincount<SparseSamples>},
    {"RaggedBincount", "splits: int64, values: Tidx, " KILN_BINS, kBincount,
     RunBincount<RaggedSamples>},
    {"DenseCountSparseOutput", "values: T rank 1-2, " KILN_COUNTS, kCount, RunCount<DenseSamples>},
    {"SparseCountSparseOutput", "indices: int64, values: T, dense_shape: int64, " KILN_COUNTS,
     kCount, RunCount<SparseSamples>},
    {"RaggedCountSparseOutput", "splits: int64, values: T, " KILN_COUNTS, kCount,
     RunCount<RaggedSamples>},
};

#undef KILN_BINS
#undef KILN_COUNTS

}  // namespace

OpTable CountingOps() { return kOps; }

}  // namespace kiln
