// The numbers in calls such as `tensor.Bytes(3)` are those of the fields in TFLite's schema.
#include "compiler/import/tflite/lite_model.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/footprint.h"
#include "base/status.h"
#include "compiler/import/tflite/lite_constants.h"

namespace kiln {
namespace {

constexpr uint32_t kSchemaVersion = 3;

// By number.
constexpr char kBuiltins[] =
    "ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE "
    "EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D "
    "LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 "
    "RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS "
    "SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER "
    "BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE "
    "UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT "
    "LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG "
    "PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE "
    "EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD "
    "REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV "
    "REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU "
    "SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE "
    "RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE "
    "NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM "
    "BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D "
    "IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL "
    "CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS "
    "RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE "
    "RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 "
    "UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT "
    "STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM "
    "STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM "
    "STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS "
    "STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG "
    "STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER "
    "STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER "
    "STABLEHLO_COMPARE STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE "
    "STABLEHLO_PAD STABLEHLO_IOTA STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT "
    "STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR "
    "REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE";

using enum DType;
constexpr DType kDTypes[] = {kF32,     kF16, kI32, kU8,  kI64,  kString, kBool,
                             kI16,     kC64, kI8,  kF64, kC128, kU64,    kResource,
                             kVariant, kU32, kU16, kI8,  kBF16};
constexpr int kNibbles = 17;  // int4, which is widened.

std::string OperatorName(const FlatTable& code) {
  static const auto* const kNames = new std::vector<std::string>(absl::StrSplit(kBuiltins, ' '));
  // The first field is too narrow for later ops, and old files lack the second.
  const int32_t number = std::max<int32_t>(code.Get<int8_t>(0), code.Get<int32_t>(3));
  if (number < 0 || number >= kNames->size()) return absl::StrCat("operator ", number);
  const std::string& name = (*kNames)[number];
  return name == "CUSTOM" ? absl::StrCat("custom ", code.Bytes(1).substr(0, 200)) : name;
}

absl::Status CheckIndices(const std::vector<int>& indices, size_t count, int lowest = 0) {
  for (const int index : indices) {
    if (index < lowest || index >= static_cast<int64_t>(count))
      return Invalid("there is no tensor %d", index);
  }
  return absl::OkStatus();
}

class ModelReader {
 public:
  explicit ModelReader(FlatFile& file)
      : file_(file), root_(file.Root()), buffers_(root_.Tables(4)) {}

  absl::StatusOr<LiteModel> Read() {
    if (const auto version = root_.Get<uint32_t>(0); version != kSchemaVersion) {
      return absl::UnimplementedError(
          absl::StrFormat("its schema has version %d, not %d", version, kSchemaVersion));
    }
    for (const FlatTable& code : root_.Tables(1)) names_.push_back(OperatorName(code));
    for (const FlatTable& table : root_.Tables(2)) {
      absl::StatusOr<LiteSubgraph> subgraph = ReadSubgraph(table);
      if (!subgraph.ok())
        return Annotate(subgraph.status(), absl::StrCat("subgraph ", model_.subgraphs.size()));
      model_.subgraphs.push_back(*std::move(subgraph));
    }
    if (model_.subgraphs.empty()) return Invalid("it has no subgraph");
    for (const FlatTable& table : root_.Tables(7)) KILN_RETURN_IF_ERROR(ReadSignature(table));
    if (model_.signatures.empty()) ImplySignature();
    return std::move(model_);
  }

 private:
  absl::StatusOr<LiteSubgraph> ReadSubgraph(const FlatTable& table) {
    LiteSubgraph subgraph{.inputs = table.List<int32_t>(1), .outputs = table.List<int32_t>(2)};
    for (const FlatTable& tensor : table.Tables(0)) {
      KILN_RETURN_IF_ERROR(CheckFootprint());
      LiteTensor& read = subgraph.tensors.emplace_back();
      read.name = std::string(tensor.Bytes(3));
      if (read.name.empty()) read.name = absl::StrCat("tensor", subgraph.tensors.size() - 1);
      if (const absl::Status status = ReadTensor(tensor, read); !status.ok()) {
        return Annotate(status,
                        absl::StrFormat("tensor \"%s\"", absl::CEscape(read.name.substr(0, 200))));
      }
    }
    const size_t count = subgraph.tensors.size();
    absl::flat_hash_set<std::string> taken;
    for (size_t i = 0; i < count; ++i) {
      while (!taken.insert(subgraph.tensors[i].name).second)
        absl::StrAppend(&subgraph.tensors[i].name, "#", i);
    }
    KILN_RETURN_IF_ERROR(CheckIndices(subgraph.inputs, count));
    KILN_RETURN_IF_ERROR(CheckIndices(subgraph.outputs, count));
    for (const FlatTable& op : table.Tables(3)) {
      KILN_RETURN_IF_ERROR(CheckFootprint());
      const auto code = op.Get<uint32_t>(0);
      if (code >= names_.size()) return Invalid("there is no operator code %d", code);
      const LiteOperator& read = subgraph.operators.emplace_back(
          LiteOperator{names_[code], op.List<int32_t>(1), op.List<int32_t>(2), op.List<int32_t>(8),
                       op.Table(op.Get<uint8_t>(11) != 0 ? 12 : 4), op.Bytes(5)});
      KILN_RETURN_IF_ERROR(CheckIndices(read.inputs, count, kNoTensor));
      KILN_RETURN_IF_ERROR(CheckIndices(read.outputs, count));
      KILN_RETURN_IF_ERROR(CheckIndices(read.intermediates, count));
    }
    return subgraph;
  }

  absl::Status ReadTensor(const FlatTable& table, LiteTensor& tensor) {
    const auto dims_at = [&](int field) {
      const std::vector<int32_t> extents = table.List<int32_t>(field);
      return Dims(extents.begin(), extents.end());
    };
    tensor.dims = dims_at(0);
    KILN_RETURN_IF_ERROR(ValidateDims(tensor.dims));
    Dims declared = dims_at(7);
    if (declared.size() != tensor.dims.size()) declared = tensor.dims;
    for (int64_t& extent : declared) extent = std::max<int64_t>(extent, -1);
    if (!declared.empty() || table.Flag(8)) tensor.declared.dims = declared;
    tensor.is_variable = table.Flag(5);

    const auto type = table.Get<uint8_t>(1);
    tensor.dtype = type < std::size(kDTypes) ? kDTypes[type] : kF32;
    if (type >= std::size(kDTypes)) tensor.unsupported = absl::StrCat("type ", type);
    if (table.Get<uint32_t>(10) != 0) tensor.unsupported = "data in another file";
    KILN_RETURN_IF_ERROR(ReadQuantization(table.Table(4), tensor));
    if (!tensor.unsupported.empty() || IsHandle(tensor.dtype)) return absl::OkStatus();

    const auto buffer = table.Get<uint32_t>(2);
    if (buffer == 0) return absl::OkStatus();
    if (buffer >= buffers_.size()) return Invalid("there is no buffer %d", buffer);
    // A sparse tensor's buffer has only its values.
    Tensor& value =
        table.Table(6).is_present() ? tensor.value : constants_[{buffer, type, tensor.dims}];
    if (!value.has_value()) {
      KILN_ASSIGN_OR_RETURN(const absl::string_view bytes, BytesOf(buffers_[buffer]));
      if (bytes.empty()) return absl::OkStatus();
      KILN_ASSIGN_OR_RETURN(value, DecodeLiteConstant({tensor.dtype, tensor.dims}, bytes,
                                                      type == kNibbles, table.Table(6)));
    }
    tensor.value = value;
    return absl::OkStatus();
  }

  static absl::Status ReadQuantization(const FlatTable& table, LiteTensor& tensor) {
    if (table.Get<uint8_t>(4) != 0) tensor.unsupported = "quantization in blocks";
    LiteQuantization read{table.List<float>(2), table.List<int64_t>(3), table.Get<int32_t>(6)};
    if (read.scales.empty() || !IsInteger(tensor.dtype)) return absl::OkStatus();
    if (read.zeros.empty()) read.zeros = {0};
    if (std::ranges::count(read.zeros, read.zeros[0]) == read.zeros.size()) read.zeros.resize(1);
    // Old converters gave a depthwise bias the axis of its filter.
    if (read.scales.size() == 1 || tensor.dims.size() == 1) read.axis = 0;
    const bool has_axis = read.axis >= 0 && read.axis < tensor.dims.size();
    for (const size_t count : {read.scales.size(), read.zeros.size()}) {
      if (count == 1 || (has_axis && count == tensor.dims[read.axis])) continue;
      return Invalid("%d scales or zero points do not suit axis %d of %s", count, read.axis,
                     Print(tensor.dims));
    }
    tensor.quantization = std::move(read);
    return absl::OkStatus();
  }

  absl::StatusOr<absl::string_view> BytesOf(const FlatTable& buffer) {
    const auto offset = buffer.Get<uint64_t>(1);
    if (offset <= 1) return buffer.Bytes(0);
    const auto size = buffer.Get<uint64_t>(2);
    const absl::string_view file = file_.bytes();
    if (offset > file.size() || size > file.size() - offset || !file_.Spend(size))
      return DamagedLiteFile();
    return file.substr(offset, size);
  }

  absl::Status ReadSignature(const FlatTable& table) {
    LiteSignature signature{std::string(table.Bytes(2)), table.Get<int32_t>(4)};
    if (signature.subgraph < 0 || signature.subgraph >= model_.subgraphs.size()) {
      return Invalid("a signature names subgraph %d, which is not there", signature.subgraph);
    }
    for (const auto& [field, keys] : {std::pair(0, &signature.inputs), {1, &signature.outputs}}) {
      for (const FlatTable& key : table.Tables(field)) {
        const int tensor = keys->emplace_back(key.Bytes(0), key.Get<int32_t>(1)).second;
        KILN_RETURN_IF_ERROR(
            CheckIndices({tensor}, model_.subgraphs[signature.subgraph].tensors.size()));
      }
    }
    model_.signatures.push_back(std::move(signature));
    return absl::OkStatus();
  }

  void ImplySignature() {
    const LiteSubgraph& main = model_.subgraphs[0];
    LiteSignature& signature = model_.signatures.emplace_back(LiteSignature{"serving_default"});
    for (const auto& [tensors, keys] :
         {std::pair(&main.inputs, &signature.inputs), {&main.outputs, &signature.outputs}}) {
      for (const int tensor : *tensors) {
        if (file_.Spend(main.tensors[tensor].name.size()))
          keys->emplace_back(main.tensors[tensor].name, tensor);
      }
    }
  }

  FlatFile& file_;
  const FlatTable root_;
  const std::vector<FlatTable> buffers_;
  std::vector<std::string> names_;                                   // By operator code.
  std::map<std::tuple<uint32_t, uint8_t, Dims>, Tensor> constants_;  // By buffer, type and shape.
  LiteModel model_;
};

}  // namespace

absl::Status DamagedLiteFile() {
  return Invalid("the TFLite model is truncated or damaged: its FlatBuffer fails verification");
}

absl::StatusOr<LiteModel> ReadLiteModel(FlatFile& file) {
  absl::StatusOr<LiteModel> model = ModelReader(file).Read();
  return file.ok() ? std::move(model) : DamagedLiteFile();
}

}  // namespace kiln
