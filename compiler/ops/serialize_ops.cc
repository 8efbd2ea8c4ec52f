// Tensors and sparse tensors to and from TensorProto strings, or variants that box them.
#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "compiler/ops/text_support.h"
#include "proto/parse_budget.h"
#include "proto/tensor_codec.h"

namespace kiln {
namespace {

constexpr int64_t kMaxMessageBytes = std::numeric_limits<int>::max();

struct BoxedTensor final : Object {
  explicit BoxedTensor(Tensor tensor) : value(std::move(tensor)) {}
  std::string Describe() const override { return "tensor " + Print(value.type()); }

  const Tensor value;
};

// SerializeTensor lists strings, while the sparse ops pack them like everything else.
absl::StatusOr<std::string> Serialize(const Tensor& tensor, bool list_strings) {
  proto::TensorProto message;
  if (list_strings && tensor.dtype() == DType::kString) {
    EncodeType(tensor.type(), message);
    for (int64_t i = 0; i < tensor.size(); ++i) {
      message.add_string_val(std::string(tensor.StringAt(i)));
    }
  } else {
    EncodeTensor(tensor, message);
  }
  if (message.ByteSizeLong() > kMaxMessageBytes) {
    return Invalid("%s is too large for a TensorProto", Print(tensor.type()));
  }
  return message.SerializeAsString();
}

// Element `index` of a string or variant tensor, which must hold a tensor of `dtype`.
absl::StatusOr<Tensor> Unpack(const Tensor& packed, int64_t index, DType dtype,
                              TensorDecoder& decoder) {
  const auto mismatch = [&](DType actual) {
    return Invalid("expected a tensor of %s, got one of %s", Name(dtype), Name(actual));
  };
  if (packed.dtype() == DType::kVariant) {
    const auto* box = dynamic_cast<const BoxedTensor*>(packed.ObjectAt(index));
    if (box == nullptr) return Invalid("expected a tensor, got %s", PrintElement(packed, index));
    if (box->value.dtype() != dtype) return mismatch(box->value.dtype());
    return box->value;
  }
  const absl::string_view bytes = packed.StringAt(index);
  proto::TensorProto message;
  if (const absl::Status read = ParseWithinBudget(bytes, message, "it is malformed"); !read.ok()) {
    return Annotate(read, "expected a TensorProto, got " + Excerpt(bytes));
  }
  KILN_ASSIGN_OR_RETURN(const DType actual, DecodeDType(message.dtype()));
  if (actual != dtype) return mismatch(actual);
  return decoder.Decode(std::move(message));
}

absl::Status RunSerializeTensor(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(std::string bytes, Serialize(op.Input(0), /*list_strings=*/true));
  return op.Output(0, Tensor::FromStrings({}, {std::move(bytes)}));
}

absl::Status RunParseTensor(HostContext& op) {
  TensorDecoder decoder;
  KILN_ASSIGN_OR_RETURN(Tensor tensor, Unpack(op.Input(0), 0, op.OutputType(0), decoder));
  return op.Output(0, std::move(tensor));
}

struct SparseParts {
  absl::Status Check() const {
    if (indices.rank() == 2 && values.rank() == 1 && shape.rank() == 1 &&
        indices.dims() == Dims{values.size(), shape.size()}) {
      return absl::OkStatus();
    }
    return Invalid("expected a sparse tensor, got indices %s, values %s and shape %s",
                   Print(indices.dims()), Print(values.dims()), Print(shape.dims()));
  }

  DimSpan Index(int64_t entry) const {
    return {reinterpret_cast<const int64_t*>(indices.data()) + entry * shape.size(),
            static_cast<size_t>(shape.size())};
  }

  Tensor indices;
  Tensor values;
  Tensor shape;
};

// Makes output 0, with the three parts of each of the sparse tensors that `next` gives.
absl::Status OutputPacked(HostContext& op, DimSpan batch, absl::FunctionRef<SparseParts()> next) {
  const Dims dims = Join(batch, {3});
  KILN_RETURN_IF_ERROR(ValidateDims(dims));
  KILN_RETURN_IF_ERROR(CheckTextSize(NumElements(dims), 4.0 * sizeof(Tensor) * NumElements(dims)));
  const bool as_variants = op.OutputType(0) == DType::kVariant;
  std::vector<std::shared_ptr<Object>> boxes;
  TextWriter strings(op.runtime());
  for (int64_t i = 0, count = NumElements(batch); i < count && strings.ok(); ++i) {
    const SparseParts sparse = next();
    for (const Tensor& part : {sparse.indices, sparse.values, sparse.shape}) {
      if (as_variants) {
        boxes.push_back(std::make_shared<BoxedTensor>(part));
        continue;
      }
      KILN_ASSIGN_OR_RETURN(const std::string bytes, Serialize(part, /*list_strings=*/false));
      strings.End(bytes);
    }
  }
  if (as_variants) return op.Output(0, Tensor::FromObjects({DType::kVariant, dims}, boxes));
  KILN_ASSIGN_OR_RETURN(Tensor packed, std::move(strings).Finish(dims));
  return op.Output(0, std::move(packed));
}

absl::Status RunSerializeSparse(HostContext& op) {
  return OutputPacked(op, {}, [&] { return SparseParts{op.Input(0), op.Input(1), op.Input(2)}; });
}

absl::Status CheckOrderedAndInBounds(const SparseParts& sparse, DimSpan shape) {
  for (int64_t entry = 0, count = sparse.values.size(); entry < count; ++entry) {
    const DimSpan index = sparse.Index(entry);
    const auto fits = [](int64_t position, int64_t end) { return position >= 0 && position < end; };
    if (!std::ranges::equal(index, shape, fits)) {
      return Invalid("the index %s is out of bounds of %s", Print(index), Print(shape));
    }
    if (entry > 0 && index <= sparse.Index(entry - 1)) {
      return Invalid("the index %s is out of order, or repeated", Print(index));
    }
  }
  return absl::OkStatus();
}

absl::Status RunSerializeManySparse(HostContext& op) {
  const SparseParts all{op.Input(0), op.Input(1), op.Input(2)};
  KILN_RETURN_IF_ERROR(all.Check());
  const std::vector<int64_t> shape = all.shape.ToInts();
  const int64_t rank = std::ssize(shape) - 1;
  if (rank < 1) return Invalid("expected a rank of at least 2, got shape %s", Print(shape));
  KILN_RETURN_IF_ERROR(CheckOrderedAndInBounds(all, shape));
  int64_t row = 0;
  int64_t entry = 0;
  return OutputPacked(op, {shape[0]}, [&] {
    const int64_t first = entry;
    std::vector<int64_t> indices;
    for (; entry < all.values.size() && all.Index(entry)[0] == row; ++entry) {
      indices.insert(indices.end(), all.Index(entry).begin() + 1, all.Index(entry).end());
    }
    ++row;
    return SparseParts{Tensor::FromInts({DType::kI64, {entry - first, rank}}, indices),
                       all.values.Part(first, {entry - first}), all.shape.Part(1, {rank})};
  });
}

absl::StatusOr<std::vector<SparseParts>> UnpackAll(const Tensor& packed, DType dtype) {
  if (packed.dims().back() != 3 || packed.size() == 0) {
    return Invalid("expected 3 parts for each of one or more sparse tensors, got %s",
                   Print(packed.type()));
  }
  TensorDecoder decoder;
  std::vector<SparseParts> all;
  for (int64_t i = 0; i < packed.size(); i += 3) {
    SparseParts& sparse = all.emplace_back();
    KILN_ASSIGN_OR_RETURN(sparse.indices, Unpack(packed, i, DType::kI64, decoder));
    KILN_ASSIGN_OR_RETURN(sparse.values, Unpack(packed, i + 1, dtype, decoder));
    KILN_ASSIGN_OR_RETURN(sparse.shape, Unpack(packed, i + 2, DType::kI64, decoder));
    KILN_RETURN_IF_ERROR(sparse.Check());
    if (sparse.shape.size() > kMaxRank || sparse.shape.size() != all[0].shape.size()) {
      return Invalid("expected sparse tensors of one rank, at most %d, got %d and %d", kMaxRank,
                     all[0].shape.size(), sparse.shape.size());
    }
  }
  return all;
}

// Stacks them along the leading axes of the input, within the largest of their extents.
absl::Status RunDeserializeSparse(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const auto all, UnpackAll(op.Input(0), op.OutputType(1)));
  const DimSpan batch = DimSpan(op.Input(0).dims()).first(op.Input(0).rank() - 1);
  Dims shape = Join(batch, all[0].shape.ToInts());
  int64_t count = 0;
  for (const SparseParts& sparse : all) {
    count += sparse.values.size();
    for (size_t axis = batch.size(); axis < shape.size(); ++axis) {
      shape[axis] = std::max(shape[axis], sparse.shape.IntAt(axis - batch.size()));
    }
  }
  KILN_ASSIGN_OR_RETURN(Tensor indices,
                        Tensor::Allocate({DType::kI64, {count, std::ssize(shape)}}));
  KILN_ASSIGN_OR_RETURN(Tensor values, Tensor::Allocate({op.OutputType(1), {count}}));
  auto* next_index = reinterpret_cast<int64_t*>(indices.mutable_data());
  std::byte* next_value = values.mutable_data();
  Dims position(batch.size());
  for (const SparseParts& sparse : all) {
    for (int64_t entry = 0, size = sparse.values.size(); entry < size; ++entry) {
      next_index = std::ranges::copy(position, next_index).out;
      next_index = std::ranges::copy(sparse.Index(entry), next_index).out;
    }
    next_value = std::copy_n(sparse.values.data(), sparse.values.bytes(), next_value);
    NextIndex(batch, position);
  }
  KILN_ASSIGN_OR_RETURN(values, OwnWithinLimit(values, MaxTextBytes()));
  return op.Outputs({indices, values, IntVector(DType::kI64, shape)});
}

constexpr char kSerializeArgs[] =
    "sparse_indices: int64 rank 2, sparse_values: T rank 1, sparse_shape: int64 rank 1 -> "
    "serialized_sparse: out_type";
constexpr char kSerialize[] =
    "T: {numeric, complex, bool, string}; out_type: {string, variant} = string";

constexpr OpDef kOps[] = {
    {"SerializeTensor", "tensor: T -> serialized: string", "T: {numeric, complex, bool, string}",
     RunSerializeTensor},
    {"ParseTensor", "serialized: string rank 0 -> output: out_type",
     "out_type: {numeric, complex, bool, string}", RunParseTensor},
    {"SerializeSparse", kSerializeArgs, kSerialize, RunSerializeSparse},
    {"SerializeManySparse", kSerializeArgs, kSerialize, RunSerializeManySparse},
    {"DeserializeSparse",
     "serialized_sparse: Tserialized rank 1+ -> sparse_indices: int64, sparse_values: dtype, "
     "sparse_shape: int64",
     "dtype: {numeric, complex, bool, string}; Tserialized: {string, variant} = string",
     RunDeserializeSparse},
    {"DeserializeManySparse",
     "serialized_sparse: string rank 2 -> sparse_indices: int64, sparse_values: dtype, "
     "sparse_shape: int64",
     "dtype: {numeric, complex, bool, string}", RunDeserializeSparse},
};

}  // namespace

OpTable SerializeOps() { return kOps; }

}  // namespace kiln
