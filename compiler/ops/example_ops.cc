// Parsing tf.Example and tf.SequenceExample.
//
// The six ops differ in whether keys are inputs or attributes, and in which outputs they have. But
// they name things alike: a prefix for the map ("", "context_" or "feature_list_"), a layout
// ("sparse", "dense" or "ragged") and a role. So one kernel serves all, and goes by those names.
#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ops/example_reader.h"
#include "compiler/ops/text_support.h"

namespace kiln {
namespace {

constexpr char kListPrefix[] = "feature_list_";

void CopyElements(const Tensor& from, int64_t first, int64_t count, Tensor& to, int64_t at) {
  const int size = SizeOf(to.dtype());
  std::copy_n(from.data() + first * size, count * size, to.mutable_data() + at * size);
}

int64_t LongestRun(DimSpan splits) {
  int64_t longest = 0;
  for (size_t i = 1; i < splits.size(); ++i) longest = std::max(longest, splits[i] - splits[i - 1]);
  return longest;
}

// For each example, where its values start.
std::vector<int64_t> ValueSplits(const FeatureColumn& column) {
  std::vector<int64_t> splits = column.example_splits;
  for (int64_t& split : splits) split = column.row_splits[split];
  return splits;
}

// The strings of an attribute, or of all the tensors of an argument.
std::vector<absl::string_view> StringsNamed(const HostContext& op, const std::string& name) {
  if (op.HasAttr(name)) {
    const auto& strings = op.Get<std::vector<std::string>>(name);
    return {strings.begin(), strings.end()};
  }
  std::vector<absl::string_view> strings;
  for (const Tensor& input : op.Inputs(name)) {
    for (int64_t i = 0; i < input.size(); ++i) strings.push_back(input.StringAt(i));
  }
  return strings;
}

// What an op wants from one map of its messages, and the outputs that it makes of that.
class MapOutputs {
 public:
  MapOutputs(HostContext& op, std::string prefix)
      : op_(op),
        prefix_(std::move(prefix)),
        holds_lists_(prefix_ == kListPrefix),
        batch_(op.Input(0).dims()),
        examples_(op.Input(0).size()) {}

  absl::Span<FeatureColumn> columns() { return absl::MakeSpan(columns_); }

  absl::Status Prepare() {
    for (const char* layout : {"sparse", "dense", "ragged"}) {
      const auto keys = StringsNamed(op_, absl::StrCat(prefix_, layout, "_keys"));
      const std::vector<int> ports = Ports(absl::StrCat(layout, "_values"));
      if (keys.size() != ports.size()) {
        return Invalid("expected %d %s%s_keys, got %d", ports.size(), prefix_, layout, keys.size());
      }
      for (size_t i = 0; i < keys.size(); ++i) {
        const DType dtype = op_.OutputType(ports[i]);
        if (dtype != DType::kF32 && dtype != DType::kI64 && dtype != DType::kString) {
          return Invalid("expected features of float32, int64 or string, got %s", Name(dtype));
        }
        columns_.push_back({keys[i], dtype, /*untyped_is_missing=*/prefix_.empty()});
      }
    }
    return absl::OkStatus();
  }

  absl::Status Emit() {
    next_ = columns_.data();
    KILN_RETURN_IF_ERROR(
        EmitAll({"sparse_values", "sparse_indices", "sparse_shapes"}, &MapOutputs::Sparse));
    if (!holds_lists_) {
      KILN_RETURN_IF_ERROR(EmitAll({"dense_values"}, &MapOutputs::Dense));
      return EmitAll({"ragged_values", "ragged_row_splits"}, &MapOutputs::Ragged);
    }
    KILN_RETURN_IF_ERROR(EmitAll({"dense_values", "dense_lengths"}, &MapOutputs::DenseList));
    return EmitAll({"ragged_values", "ragged_outer_splits", "ragged_inner_splits"},
                   &MapOutputs::RaggedList);
  }

 private:
  // Makes the outputs of the column that is number `index` of its layout.
  using Layout = absl::StatusOr<Tensors> (MapOutputs::*)(const FeatureColumn&, size_t index) const;

  std::vector<int> Ports(absl::string_view role) const {
    const std::string name = absl::StrCat(prefix_, role);
    std::vector<int> ports;
    for (int port = 0; port < op_.num_outputs(); ++port) {
      if (op_.bound().outputs[port].arg->name == name) ports.push_back(port);
    }
    return ports;
  }

  // `layout` gives a tensor for each of `roles`. An op may lack some of them altogether.
  absl::Status EmitAll(absl::Span<const absl::string_view> roles, Layout layout) {
    std::vector<std::vector<int>> ports;
    for (const absl::string_view role : roles) {
      if (ports.emplace_back(Ports(role)).empty() || ports.back().size() == ports[0].size())
        continue;
      return Invalid("expected %d %s%s, got %d", ports[0].size(), prefix_, role,
                     ports.back().size());
    }
    for (size_t i = 0; i < ports[0].size(); ++i, ++next_) {
      absl::StatusOr<Tensors> results = (this->*layout)(*next_, i);
      if (!results.ok()) return Annotate(results.status(), "feature " + Excerpt(next_->key));
      for (size_t role = 0; role < roles.size(); ++role) {
        if (ports[role].empty()) continue;
        Tensor& result = (*results)[role];
        if (role > 0 && op_.OutputType(ports[role][i]) == DType::kI32) {
          result = Tensor::FromInts({DType::kI32, result.dims()}, result.ToInts());
        }
        KILN_RETURN_IF_ERROR(op_.Output(ports[role][i], std::move(result)));
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Tensors> Sparse(const FeatureColumn& column, size_t /*index*/) const {
    Dims shape = batch_;
    if (holds_lists_) shape.push_back(LongestRun(column.example_splits));
    shape.push_back(LongestRun(column.row_splits));
    KILN_ASSIGN_OR_RETURN(
        Tensor indices, Tensor::Allocate({DType::kI64, {column.values.size(), std::ssize(shape)}}));
    auto* next = reinterpret_cast<int64_t*>(indices.mutable_data());
    for (int64_t example = 0, row = 0; example < examples_; ++example) {
      for (int64_t step = 0; row < column.example_splits[example + 1]; ++step, ++row) {
        for (int64_t i = 0; i < column.row_splits[row + 1] - column.row_splits[row]; ++i) {
          if (!batch_.empty()) *next++ = example;
          if (holds_lists_) *next++ = step;
          *next++ = i;
        }
      }
    }
    return Tensors{column.values, std::move(indices), IntVector(DType::kI64, shape)};
  }

  // A lone SequenceExample has no splits of examples, and TensorFlow leaves a scalar unset.
  Tensor ExampleSplits(DimSpan splits) const {
    return batch_.empty() && !prefix_.empty() ? Tensor::FromInts({DType::kI64}, {0})
                                              : IntVector(DType::kI64, splits);
  }

  absl::StatusOr<Tensors> Ragged(const FeatureColumn& column, size_t /*index*/) const {
    return Tensors{column.values, ExampleSplits(ValueSplits(column))};
  }

  absl::StatusOr<Tensors> RaggedList(const FeatureColumn& column, size_t /*index*/) const {
    return Tensors{column.values, ExampleSplits(column.example_splits),
                   IntVector(DType::kI64, column.row_splits)};
  }

  // Only an Example's feature may have an unknown first extent.
  absl::StatusOr<Dims> DenseShape(size_t index) const {
    const auto& shapes = op_.Get<std::vector<PartialShape>>(prefix_ + "dense_shapes");
    if (index >= shapes.size() || !shapes[index].dims) return Invalid("it has no shape");
    const Dims& dims = *shapes[index].dims;
    const bool open = prefix_.empty() && !dims.empty() && dims[0] == -1;
    KILN_RETURN_IF_ERROR(ValidateDims(DimSpan(dims).subspan(open ? 1 : 0)));
    return dims;
  }

  // Gives each example's values `steps` times the shape `step`, filling up with `padding` or zeros.
  absl::StatusOr<Tensor> Pad(const FeatureColumn& column, int64_t steps, DimSpan step,
                             const Tensor* padding) const {
    KILN_ASSIGN_OR_RETURN(Tensor dense,
                          Tensor::Allocate({column.dtype, Join(Join(batch_, {steps}), step)}));
    std::memset(dense.mutable_data(), 0, dense.bytes());
    const std::vector<int64_t> splits = ValueSplits(column);
    const int64_t width = steps * NumElements(step);
    for (int64_t example = 0; example < examples_; ++example) {
      const int64_t count = splits[example + 1] - splits[example];
      CopyElements(column.values, splits[example], count, dense, example * width);
      for (int64_t i = count; padding != nullptr && i < width; ++i) {
        CopyElements(*padding, 0, 1, dense, example * width + i);
      }
    }
    return OwnWithinLimit(dense, MaxTextBytes());
  }

  absl::StatusOr<Tensors> Dense(const FeatureColumn& column, size_t index) const {
    KILN_ASSIGN_OR_RETURN(const Dims dims, DenseShape(index));
    const Tensor& fallback = op_.Inputs(prefix_ + "dense_defaults")[index];
    const bool open = !dims.empty() && dims[0] == -1;
    KILN_ASSIGN_OR_RETURN(Tensor dense, open ? OpenDense(column, DimSpan(dims).subspan(1), fallback)
                                             : FixedDense(column, dims, fallback));
    return Tensors{std::move(dense)};
  }

  absl::StatusOr<Tensor> OpenDense(const FeatureColumn& column, DimSpan step,
                                   const Tensor& padding) const {
    if (padding.size() != 1) {
      return Invalid("expected one value to pad with, got %s", Print(padding.type()));
    }
    const int64_t size = NumElements(step);
    const std::vector<int64_t> splits = ValueSplits(column);
    for (int64_t example = 0; example < examples_; ++example) {
      const int64_t count = splits[example + 1] - splits[example];
      if (count == 0 || (size > 0 && count % size == 0)) continue;
      return Invalid("expected a multiple of %d values in example %d, got %d", size, example,
                     count);
    }
    return Pad(column, LongestRun(splits) / std::max<int64_t>(size, 1), step, &padding);
  }

  absl::StatusOr<Tensor> FixedDense(const FeatureColumn& column, const Dims& dims,
                                    const Tensor& fallback) const {
    if (fallback.size() > 0 && fallback.dims() != dims) {
      return Invalid("expected a default of shape %s, got %s", Print(dims), Print(fallback.dims()));
    }
    const int64_t size = NumElements(dims);
    const std::vector<int64_t> splits = ValueSplits(column);
    for (int64_t example = 0; example < examples_; ++example) {
      const int64_t count = splits[example + 1] - splits[example];
      if (column.present[example] && count != size) {
        return Invalid("expected %d values in example %d, got %d", size, example, count);
      }
      if (!column.present[example] && fallback.size() == 0) return Missing(example);
    }
    KILN_ASSIGN_OR_RETURN(Tensor dense, Tensor::Allocate({column.dtype, Join(batch_, dims)}));
    if (dense.size() == column.values.size()) return column.values.Reshaped(dense.dims());
    for (int64_t example = 0; example < examples_; ++example) {
      const bool present = column.present[example];
      CopyElements(present ? column.values : fallback, present ? splits[example] : 0, size, dense,
                   example * size);
    }
    return OwnWithinLimit(dense, MaxTextBytes());
  }

  static absl::Status Missing(int64_t example) {
    return Invalid("it is required, and missing from example %d", example);
  }

  // The latest version has a flag for each list, and the others name those that may be missing.
  bool MayBeMissing(const FeatureColumn& column, size_t index) const {
    const std::string name = "feature_list_dense_missing_assumed_empty";
    const absl::Span<const Tensor> flags = op_.Inputs(name);
    if (flags.empty() || flags[0].dtype() == DType::kString) {
      return std::ranges::count(StringsNamed(op_, name), column.key) > 0;
    }
    return index < flags[0].size() && flags[0].IntAt(index) != 0;
  }

  absl::StatusOr<Tensors> DenseList(const FeatureColumn& column, size_t index) const {
    KILN_ASSIGN_OR_RETURN(const Dims step, DenseShape(index));
    const bool may_be_missing = MayBeMissing(column, index);
    std::vector<int64_t> lengths;
    for (int64_t example = 0, row = 0; example < examples_; ++example) {
      if (!column.present[example] && !may_be_missing) return Missing(example);
      lengths.push_back(column.example_splits[example + 1] - row);
      for (; row < column.example_splits[example + 1]; ++row) {
        const int64_t count = column.row_splits[row + 1] - column.row_splits[row];
        if (count == NumElements(step)) continue;
        return Invalid("expected %d values in each step of example %d, got %d", NumElements(step),
                       example, count);
      }
    }
    KILN_ASSIGN_OR_RETURN(Tensor dense, Pad(column, LongestRun(column.example_splits), step,
                                            /*padding=*/nullptr));
    return Tensors{std::move(dense), Tensor::FromInts({DType::kI64, batch_}, lengths)};
  }

  HostContext& op_;
  const std::string prefix_;
  const bool holds_lists_;
  const Dims batch_;  // Empty for a lone message.
  const int64_t examples_;
  std::vector<FeatureColumn> columns_;  // Sparse, dense and then ragged.
  const FeatureColumn* next_ = nullptr;
};

// Names are optional, and only for TensorFlow's own messages.
absl::Status CheckNames(const HostContext& op, absl::string_view argument) {
  for (const Tensor& names : op.Inputs(argument)) {
    if (names.size() == 0 || names.size() == op.Input(0).size()) continue;
    return Invalid("expected a name for each of %d examples, got %d", op.Input(0).size(),
                   names.size());
  }
  return absl::OkStatus();
}

absl::Status RunParseExample(HostContext& op) {
  KILN_RETURN_IF_ERROR(CheckNames(op, "names"));
  MapOutputs features(op, "");
  KILN_RETURN_IF_ERROR(features.Prepare());
  KILN_RETURN_IF_ERROR(ReadExamples(op.Input(0), features.columns(), {}, op.runtime()));
  return features.Emit();
}

absl::Status RunParseSequence(HostContext& op) {
  KILN_RETURN_IF_ERROR(CheckNames(op, "debug_name"));
  MapOutputs context(op, "context_");
  MapOutputs lists(op, kListPrefix);
  KILN_RETURN_IF_ERROR(context.Prepare());
  KILN_RETURN_IF_ERROR(lists.Prepare());
  KILN_RETURN_IF_ERROR(ReadExamples(op.Input(0), context.columns(), lists.columns(), op.runtime()));
  KILN_RETURN_IF_ERROR(context.Emit());
  return lists.Emit();
}

#define KILN_EXAMPLE_OUTPUTS(count)                                                         \
  " -> sparse_indices: " count "*int64, sparse_values: sparse_types, sparse_shapes: " count \
  "*int64, dense_values: Tdense"
#define KILN_EXAMPLE_ATTRS "sparse_types: types; Tdense: types; dense_shapes: shapes; "
#define KILN_CONTEXT_OUTPUTS                                                                   \
  " -> context_sparse_indices: Ncontext_sparse*int64, context_sparse_values: "                 \
  "context_sparse_types, context_sparse_shapes: Ncontext_sparse*int64, context_dense_values: " \
  "Tcontext_dense, "
#define KILN_LIST_OUTPUTS                                                                 \
  "feature_list_sparse_indices: Nfeature_list_sparse*int64, feature_list_sparse_values: " \
  "feature_list_sparse_types, feature_list_sparse_shapes: Nfeature_list_sparse*int64, "   \
  "feature_list_dense_values: feature_list_dense_types"
#define KILN_SEQUENCE_ATTRS                                                                  \
  "Ncontext_sparse: int = 0; context_sparse_types: types = []; Tcontext_dense: types = []; " \
  "context_dense_shapes: shapes = []; Nfeature_list_sparse: int = 0; "                       \
  "feature_list_sparse_types: types = []; Nfeature_list_dense: int = 0; "                    \
  "feature_list_dense_types: types = []; feature_list_dense_shapes: shapes = []; "

constexpr OpDef kOps[] = {
    {"ParseExample",
     "serialized: string rank 1, names: string, sparse_keys: Nsparse*string rank 0, "
     "dense_keys: Ndense*string rank 0, dense_defaults: Tdense" KILN_EXAMPLE_OUTPUTS("Nsparse"),
     KILN_EXAMPLE_ATTRS "Nsparse: int; Ndense: int", RunParseExample},
    {"ParseExampleV2",
     "serialized: string rank 0-1, names: string rank 0-1, sparse_keys: string, "
     "dense_keys: string, ragged_keys: string, dense_defaults: Tdense"  //
     KILN_EXAMPLE_OUTPUTS("num_sparse")                                 //
     ", ragged_values: ragged_value_types, ragged_row_splits: ragged_split_types",
     KILN_EXAMPLE_ATTRS "num_sparse: int; ragged_value_types: types; ragged_split_types: types",
     RunParseExample},
    {"ParseSingleExample",
     "serialized: string rank 0, dense_defaults: Tdense" KILN_EXAMPLE_OUTPUTS("num_sparse"),
     KILN_EXAMPLE_ATTRS "num_sparse: int; sparse_keys: strings; dense_keys: strings",
     RunParseExample},
    {"ParseSequenceExample",
     "serialized: string rank 1, debug_name: string, "
     "context_dense_defaults: Tcontext_dense" KILN_CONTEXT_OUTPUTS KILN_LIST_OUTPUTS
     ", feature_list_dense_lengths: Nfeature_list_dense*int64",
     KILN_SEQUENCE_ATTRS
     "context_sparse_keys: strings; context_dense_keys: strings; feature_list_sparse_keys: "
     "strings; "
     "feature_list_dense_keys: strings; feature_list_dense_missing_assumed_empty: strings",
     RunParseSequence},
    {"ParseSequenceExampleV2",
     "serialized: string rank 0-1, debug_name: string rank 0-1, context_sparse_keys: string, "
     "context_dense_keys: string, context_ragged_keys: string, feature_list_sparse_keys: string, "
     "feature_list_dense_keys: string, feature_list_ragged_keys: string, "
     "feature_list_dense_missing_assumed_empty: bool, "
     "context_dense_defaults: Tcontext_dense" KILN_CONTEXT_OUTPUTS
     "context_ragged_values: context_ragged_value_types, "
     "context_ragged_row_splits: context_ragged_split_types, " KILN_LIST_OUTPUTS
     ", feature_list_dense_lengths: Nfeature_list_dense*int64, "
     "feature_list_ragged_values: feature_list_ragged_value_types, "
     "feature_list_ragged_outer_splits: feature_list_ragged_split_types, "
     "feature_list_ragged_inner_splits: feature_list_ragged_split_types",
     KILN_SEQUENCE_ATTRS
     "context_ragged_value_types: types = []; context_ragged_split_types: types = []; "
     "feature_list_ragged_value_types: types = []; feature_list_ragged_split_types: types = []",
     RunParseSequence},
    {"ParseSingleSequenceExample",
     "serialized: string rank 0, feature_list_dense_missing_assumed_empty: string rank 1, "
     "context_sparse_keys: Ncontext_sparse*string rank 0, "
     "context_dense_keys: Ncontext_dense*string rank 0, "
     "feature_list_sparse_keys: Nfeature_list_sparse*string rank 0, "
     "feature_list_dense_keys: Nfeature_list_dense*string rank 0, "
     "context_dense_defaults: Tcontext_dense, "
     "debug_name: string" KILN_CONTEXT_OUTPUTS KILN_LIST_OUTPUTS,
     KILN_SEQUENCE_ATTRS "Ncontext_dense: int = 0", RunParseSequence},
};

}  // namespace

OpTable ExampleOps() { return kOps; }

}  // namespace kiln
