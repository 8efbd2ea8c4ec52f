// Feature crosses, as joined strings or as hashes.
#include <algorithm>
#include <array>
#include <limits>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/string_hash.h"
#include "compiler/ops/text_support.h"

namespace kiln {
namespace {

// One feature of a batch: any number of strings or integers for each example.
struct Feature {
  Tensor values;
  Tensor splits;  // int64. Allocated, because a sparse tensor can claim any number of rows.
  bool is_dense = false;

  int64_t rows() const { return splits.size() - 1; }
  int64_t Start(int64_t row) const { return splits.IntAt(row); }
};

absl::StatusOr<Feature> MakeFeature(const Tensor& values, int64_t rows,
                                    absl::FunctionRef<int64_t(int64_t)> end_of_row) {
  if (values.dtype() != DType::kString && values.dtype() != DType::kI64) {
    return Invalid("expected features of string or int64, got %s", Name(values.dtype()));
  }
  KILN_RETURN_IF_ERROR(ValidateDims({rows}));
  KILN_ASSIGN_OR_RETURN(Tensor splits, Tensor::Allocate({DType::kI64, {rows + 1}}));
  auto* starts = reinterpret_cast<int64_t*>(splits.mutable_data());
  starts[0] = 0;
  for (int64_t row = 0; row < rows; ++row) starts[row + 1] = end_of_row(row);
  return Feature{values, std::move(splits)};
}

absl::StatusOr<Feature> DenseFeature(const Tensor& values) {
  KILN_ASSIGN_OR_RETURN(Feature feature, MakeFeature(values, values.dims()[0], [&](int64_t row) {
                          return (row + 1) * values.dims()[1];
                        }));
  feature.is_dense = true;
  return feature;
}

absl::StatusOr<Feature> RaggedFeature(const Tensor& values, const Tensor& row_splits) {
  if (!IsSigned(row_splits.dtype())) return Invalid("expected integer row splits");
  KILN_ASSIGN_OR_RETURN(const auto splits, ReadRowSplits(row_splits, values.size()));
  return MakeFeature(values, std::ssize(splits) - 1, [&](int64_t row) { return splits[row + 1]; });
}

// TensorFlow's kernels assume sorted rows, and differ on what they make of others.
absl::StatusOr<Feature> SparseFeature(const Tensor& indices, const Tensor& values,
                                      const Tensor& shape) {
  const int64_t count = values.size();
  if (indices.dims() != Dims{count, 2} || shape.size() != 2) {
    return Invalid("expected a sparse matrix, got indices %s, values %s and shape %s",
                   Print(indices.dims()), Print(values.dims()), Print(shape.dims()));
  }
  int64_t next = 0;
  KILN_ASSIGN_OR_RETURN(Feature feature, MakeFeature(values, shape.IntAt(0), [&](int64_t row) {
                          while (next < count && indices.IntAt(2 * next) == row) ++next;
                          return next;
                        }));
  if (next < count && indices.IntAt(2 * next) < feature.rows()) {
    return Invalid("expected sparse indices sorted by row, but index %d is out of order", next);
  }
  return feature;
}

// `order` has an R, S or D for each ragged, sparse or dense feature. `sparse` names three
// arguments.
absl::StatusOr<std::vector<Feature>> ReadFeatures(const HostContext& op, absl::string_view order,
                                                  const std::array<const char*, 3>& sparse) {
  const std::pair<char, const char*> arguments[] = {
      {'R', "ragged_values"}, {'R', "ragged_row_splits"}, {'S', sparse[0]},
      {'S', sparse[1]},       {'S', sparse[2]},           {'D', "dense_inputs"}};
  std::vector<absl::Span<const Tensor>> lists;
  for (const auto& [kind, name] : arguments) {
    if (lists.emplace_back(op.Inputs(name)).size() == std::ranges::count(order, kind)) continue;
    return Invalid("expected %d %s, got %d", std::ranges::count(order, kind), name,
                   lists.back().size());
  }
  const auto take = [&](int list) -> const Tensor& {
    return std::exchange(lists[list], lists[list].subspan(1)).front();
  };
  std::vector<Feature> features;
  for (const char kind : order) {
    if (kind != 'R' && kind != 'S' && kind != 'D') {
      return Invalid("expected an input_order of R, S and D, got %s", Excerpt(order));
    }
    KILN_ASSIGN_OR_RETURN(features.emplace_back(), kind == 'R' ? RaggedFeature(take(0), take(1))
                                                   : kind == 'S'
                                                       ? SparseFeature(take(2), take(3), take(4))
                                                       : DenseFeature(take(5)));
    if (features.back().rows() != features.front().rows()) {
      return Invalid("expected features of one batch size, got %d and %d", features.front().rows(),
                     features.back().rows());
    }
  }
  return features;
}

// Every way to take one value of each feature from the same example.
class Crosses {
 public:
  static absl::StatusOr<Crosses> Of(HostRuntime& runtime, std::vector<Feature> features) {
    constexpr double kMaxCount = std::numeric_limits<int32_t>::max();
    const int64_t rows = features.empty() ? 0 : features[0].rows();
    KILN_ASSIGN_OR_RETURN(Tensor splits, Tensor::Allocate({DType::kI64, {rows + 1}}));
    auto* starts = reinterpret_cast<int64_t*>(splits.mutable_data());
    starts[0] = 0;
    for (int64_t row = 0; row < rows; ++row) {
      double count = 1;
      for (const Feature& feature : features) {
        count = std::min(count * (feature.Start(row + 1) - feature.Start(row)), kMaxCount);
      }
      starts[row + 1] = starts[row] + static_cast<int64_t>(count);
      if (starts[row + 1] >= kMaxCount) {
        return absl::ResourceExhaustedError("there are 2^31 crosses or more");
      }
    }
    return Crosses(runtime, std::move(features), std::move(splits));
  }

  DimSpan splits() const {
    return {reinterpret_cast<const int64_t*>(splits_.data()), static_cast<size_t>(splits_.size())};
  }

  absl::StatusOr<Tensor> Join(absl::string_view separator) const {
    KILN_RETURN_IF_ERROR(CheckTextSize(splits().back(), 0));
    TextWriter out(runtime_);
    KILN_RETURN_IF_ERROR(ForEach([&](DimSpan picks) {
      for (size_t f = 0; f < picks.size(); ++f) {
        const Tensor& values = features_[f].values;
        if (f > 0) out.Append(separator);
        out.Append(values.dtype() == DType::kString
                       ? values.StringAt(picks[f])
                       : absl::AlphaNum(values.IntAt(picks[f])).Piece());
      }
      out.End();
    }));
    return std::move(out).Finish({splits().back()});
  }

  // Folds the hashes of each cross's values, from `seed` if there is one.
  absl::StatusOr<Tensor> Fold(absl::FunctionRef<uint64_t(const Feature&, int64_t)> hash,
                              std::optional<uint64_t> seed, int64_t buckets) const {
    std::vector<std::vector<uint64_t>> hashes;
    for (const Feature& feature : features_) {
      std::vector<uint64_t>& own = hashes.emplace_back(feature.values.size());
      for (size_t i = 0; i < own.size(); ++i) own[i] = hash(feature, i);
    }
    const uint64_t modulus = buckets > 0 ? buckets : std::numeric_limits<int64_t>::max();
    KILN_ASSIGN_OR_RETURN(Tensor output, Tensor::Allocate({DType::kI64, {splits().back()}}));
    auto* next = reinterpret_cast<uint64_t*>(output.mutable_data());
    KILN_RETURN_IF_ERROR(ForEach([&](DimSpan picks) {
      uint64_t state = seed ? CombineHashes(*seed, hashes[0][picks[0]]) : hashes[0][picks[0]];
      for (size_t f = 1; f < picks.size(); ++f) state = CombineHashes(state, hashes[f][picks[f]]);
      *next++ = state % modulus;
    }));
    return output;
  }

 private:
  Crosses(HostRuntime& runtime, std::vector<Feature> features, Tensor splits)
      : runtime_(runtime), features_(std::move(features)), splits_(std::move(splits)) {}

  // Gives `visit` an index into the values of each feature. The last changes fastest.
  absl::Status ForEach(absl::FunctionRef<void(DimSpan)> visit) const {
    const DimSpan starts = splits();
    Dims picks(features_.size());
    for (size_t row = 0; row + 1 < starts.size(); ++row) {
      for (size_t f = 0; f < picks.size(); ++f) picks[f] = features_[f].Start(row);
      for (int64_t cross = starts[row]; cross < starts[row + 1]; ++cross) {
        if ((cross + 1) % 4096 == 0) KILN_RETURN_IF_ERROR(runtime_.Interrupted());
        visit(picks);
        for (size_t f = picks.size(); f-- > 0 && ++picks[f] == features_[f].Start(row + 1);) {
          picks[f] = features_[f].Start(row);
        }
      }
    }
    return absl::OkStatus();
  }

  HostRuntime& runtime_;
  std::vector<Feature> features_;
  Tensor splits_;
};

absl::StatusOr<Crosses> SparseCrosses(const HostContext& op) {
  const std::string order = std::string(op.Inputs("indices").size(), 'S') +
                            std::string(op.Inputs("dense_inputs").size(), 'D');
  KILN_ASSIGN_OR_RETURN(auto features, ReadFeatures(op, order, {"indices", "values", "shapes"}));
  return Crosses::Of(op.runtime(), std::move(features));
}

// For SparseCross and RaggedCross. The output's type decides, whatever `hashed_output` says.
absl::StatusOr<Tensor> CrossValues(const HostContext& op, const Crosses& crosses, DType dtype) {
  if (dtype == DType::kString) return crosses.Join("_X_");
  const auto hash = [](const Feature& feature, int64_t i) -> uint64_t {
    const Tensor& values = feature.values;
    return values.dtype() == DType::kString ? FarmHash(values.StringAt(i)) : values.IntAt(i);
  };
  if (op.Int("num_buckets") < 0) return Invalid("expected num_buckets not to be negative");
  return crosses.Fold(hash, op.Int("hash_key"), op.Int("num_buckets"));
}

absl::Status RunSparseCross(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Crosses crosses, SparseCrosses(op));
  KILN_ASSIGN_OR_RETURN(Tensor values, CrossValues(op, crosses, op.OutputType(1)));
  return OutputSparseRows(op, crosses.splits(), std::move(values));
}

absl::Status RunSparseCrossV2(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Crosses crosses, SparseCrosses(op));
  KILN_ASSIGN_OR_RETURN(Tensor values, crosses.Join(op.Inputs("sep")[0].StringAt(0)));
  return OutputSparseRows(op, crosses.splits(), std::move(values));
}

absl::Status RunSparseCrossHashed(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const Crosses crosses, SparseCrosses(op));
  KILN_ASSIGN_OR_RETURN(const StringHash salted, SipHash(op.Inputs("salt")[0].ToInts()));
  const bool strong = op.Inputs("strong_hash")[0].IntAt(0) != 0;
  const StringHash hash_bytes = strong ? salted : StringHash(FarmHash);
  const auto hash = [&](const Feature& feature, int64_t i) -> uint64_t {
    const Tensor& values = feature.values;
    if (values.dtype() == DType::kString) return hash_bytes(values.StringAt(i));
    if (feature.is_dense && !strong) return values.IntAt(i);
    // TensorFlow hashes only the low half of an integer.
    return hash_bytes(values.raw().substr(i * sizeof(int64_t), sizeof(int32_t)));
  };
  KILN_ASSIGN_OR_RETURN(Tensor values,
                        crosses.Fold(hash, std::nullopt, op.Inputs("num_buckets")[0].IntAt(0)));
  return OutputSparseRows(op, crosses.splits(), std::move(values));
}

absl::Status RunRaggedCross(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(auto features,
                        ReadFeatures(op, op.String("input_order"),
                                     {"sparse_indices", "sparse_values", "sparse_shape"}));
  KILN_ASSIGN_OR_RETURN(const Crosses crosses, Crosses::Of(op.runtime(), std::move(features)));
  KILN_ASSIGN_OR_RETURN(Tensor values, CrossValues(op, crosses, op.OutputType(0)));
  return op.Outputs({std::move(values), IntVector(op.OutputType(1), crosses.splits())});
}

#define KILN_CROSS_INPUTS                                                   \
  "indices: N*int64, values: sparse_types rank 1, shapes: N*int64 rank 1, " \
  "dense_inputs: dense_types rank 2"
constexpr char kCross[] = "N: int; sparse_types: types; dense_types: types";

constexpr OpDef kOps[] = {
    {"SparseCross",
     KILN_CROSS_INPUTS " -> output_indices: int64, output_values: out_type, output_shape: int64",
     "N: int; num_buckets: int; hash_key: int; sparse_types: types; dense_types: types; "
     "out_type: {int64, string}",
     RunSparseCross},
    {"SparseCrossV2",
     KILN_CROSS_INPUTS ", sep: string rank 0 -> output_indices: int64, output_values: string, "
                       "output_shape: int64",
     kCross, RunSparseCrossV2},
    {"SparseCrossHashed",
     KILN_CROSS_INPUTS ", num_buckets: int64 rank 0, strong_hash: bool rank 0, salt: int64 -> "
                       "output_indices: int64, output_values: int64, output_shape: int64",
     kCross, RunSparseCrossHashed},
    {"RaggedCross",
     "ragged_values: ragged_values_types rank 1, ragged_row_splits: ragged_splits_types, "
     "sparse_indices: Nsparse*int64, sparse_values: sparse_values_types rank 1, "
     "sparse_shape: Nsparse*int64 rank 1, dense_inputs: dense_types rank 2 -> "
     "output_values: out_values_type, output_row_splits: out_row_splits_type",
     "Nsparse: int; input_order: string; num_buckets: int; hash_key: int; "
     "ragged_values_types: types; ragged_splits_types: types; sparse_values_types: types; "
     "dense_types: types; out_values_type: {int64, string}; out_row_splits_type: {index}",
     RunRaggedCross},
};

}  // namespace

OpTable CrossOps() { return kOps; }

}  // namespace kiln
