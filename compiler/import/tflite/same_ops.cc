#include "compiler/import/tflite/same_ops.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"

namespace kiln {
namespace {

enum Kind : uint8_t {
  kMoves,     // It works on codes as on any integers.
  kComputes,  // It works on the numbers that they stand for.
  kOrdered,   // It moves, and has an effect or reads state.
};

struct SameOp {
  const char* name;
  const char* op;
  Kind kind;
  const char* options = "";  // See ReadOptions.
  // A bit for each input that may be a vector of one here, and not in TensorFlow.
  uint8_t scalars = 0;
};

constexpr char kReducer[] = "bool keep_dims";

constexpr SameOp kSameOps[] = {
    {"ABS", "Abs", kComputes},
    {"ADD", "AddV2", kComputes, "activation"},
    {"ADD_N", "AddN", kComputes},
    {"ATAN2", "Atan2", kComputes},
    {"BATCH_TO_SPACE_ND", "BatchToSpaceND", kMoves},
    {"BITCAST", "Bitcast", kMoves},
    {"BITWISE_XOR", "BitwiseXor", kMoves},
    {"BROADCAST_ARGS", "BroadcastArgs", kMoves},
    {"BROADCAST_TO", "BroadcastTo", kMoves},
    {"BUCKETIZE", "Bucketize", kMoves, "floats boundaries"},
    {"CEIL", "Ceil", kComputes},
    {"COMPLEX_ABS", "ComplexAbs", kMoves},
    {"COS", "Cos", kComputes},
    {"CUMSUM", "Cumsum", kComputes, "bool exclusive,bool reverse", 0b10},
    {"DENSIFY", "Identity", kMoves},
    {"DEPTH_TO_SPACE", "DepthToSpace", kMoves, "int block_size"},
    {"DIV", "Div", kComputes, "activation"},
    {"DYNAMIC_UPDATE_SLICE", "XlaDynamicUpdateSlice", kMoves},
    {"ELU", "Elu", kComputes},
    {"EQUAL", "Equal", kComputes},
    {"EXP", "Exp", kComputes},
    {"EXPAND_DIMS", "ExpandDims", kMoves},
    {"FAKE_QUANT", "FakeQuantWithMinMaxArgs", kMoves,
     "float min,float max,int num_bits,bool narrow_range"},
    {"FILL", "Fill", kMoves},
    {"FLOOR", "Floor", kComputes},
    {"FLOOR_DIV", "FloorDiv", kComputes},
    {"FLOOR_MOD", "FloorMod", kComputes},
    {"GATHER_ND", "GatherNd", kMoves},
    {"GREATER", "Greater", kComputes},
    {"GREATER_EQUAL", "GreaterEqual", kComputes},
    {"HASHTABLE_FIND", "LookupTableFindV2", kMoves},
    {"HASHTABLE_IMPORT", "LookupTableImportV2", kOrdered},
    {"IMAG", "Imag", kMoves},
    {"LEAKY_RELU", "LeakyRelu", kComputes, "float alpha"},
    {"LESS", "Less", kComputes},
    {"LESS_EQUAL", "LessEqual", kComputes},
    {"LOCAL_RESPONSE_NORMALIZATION", "LRN", kComputes,
     "int depth_radius,float bias,float alpha,float beta"},
    {"LOG", "Log", kComputes},
    {"LOGICAL_AND", "LogicalAnd", kMoves},
    {"LOGICAL_NOT", "LogicalNot", kMoves},
    {"LOGICAL_OR", "LogicalOr", kMoves},
    {"LOGISTIC", "Sigmoid", kComputes},
    {"LOG_SOFTMAX", "LogSoftmax", kComputes},
    {"MATRIX_DIAG", "MatrixDiag", kMoves},
    {"MATRIX_SET_DIAG", "MatrixSetDiag", kMoves},
    {"MAXIMUM", "Maximum", kMoves},
    {"MEAN", "Mean", kComputes, kReducer},
    {"MINIMUM", "Minimum", kMoves},
    {"MUL", "Mul", kComputes, "activation"},
    {"NEG", "Neg", kComputes},
    {"NOT_EQUAL", "NotEqual", kComputes},
    {"ONE_HOT", "OneHot", kMoves, "int axis", 0b1110},
    {"PACK", "Pack", kMoves, "-,int axis"},
    {"POW", "Pow", kComputes},
    {"RANDOM_STANDARD_NORMAL", "RandomStandardNormal", kMoves, "long seed,long seed2"},
    {"RANDOM_UNIFORM", "RandomUniform", kMoves, "long seed,long seed2"},
    {"RANGE", "Range", kMoves},
    {"RANK", "Rank", kMoves},
    {"READ_VARIABLE", "ReadVariableOp", kOrdered},
    {"ASSIGN_VARIABLE", "AssignVariableOp", kOrdered},
    {"REAL", "Real", kMoves},
    {"REDUCE_ALL", "All", kMoves, kReducer},
    {"REDUCE_ANY", "Any", kMoves, kReducer},
    {"REDUCE_MAX", "Max", kMoves, kReducer},
    {"REDUCE_MIN", "Min", kMoves, kReducer},
    {"REDUCE_PROD", "Prod", kComputes, kReducer},
    {"RELU", "Relu", kComputes},
    {"RELU6", "Relu6", kComputes},
    {"RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor", kMoves,
     "bool align_corners,bool half_pixel_centers"},
    {"REVERSE_SEQUENCE", "ReverseSequence", kMoves, "int seq_dim,int batch_dim"},
    {"REVERSE_V2", "ReverseV2", kMoves},
    {"RFFT2D", "RFFT2D", kMoves},
    {"RIGHT_SHIFT", "RightShift", kMoves},
    {"ROUND", "Round", kComputes},
    {"RSQRT", "Rsqrt", kComputes},
    {"SCATTER_ND", "ScatterNd", kMoves},
    {"SEGMENT_SUM", "SegmentSum", kMoves},
    {"SELECT_V2", "SelectV2", kMoves},
    {"SHAPE", "Shape", kMoves},
    {"SIGN", "Sign", kComputes},
    {"SIN", "Sin", kComputes},
    {"SLICE", "Slice", kMoves},
    {"SPACE_TO_BATCH_ND", "SpaceToBatchND", kComputes},  // It pads with the number 0.
    {"SPACE_TO_DEPTH", "SpaceToDepth", kMoves, "int block_size"},
    {"SPARSE_TO_DENSE", "SparseToDense", kMoves, "bool validate_indices"},
    {"SPLIT", "Split", kMoves, "", 0b1},
    {"SPLIT_V", "SplitV", kMoves, "", 0b100},
    {"SQRT", "Sqrt", kComputes},
    {"SQUARE", "Square", kComputes},
    {"SQUARED_DIFFERENCE", "SquaredDifference", kComputes},
    {"SQUEEZE", "Squeeze", kMoves, "ints squeeze_dims"},
    {"SUB", "Sub", kComputes, "activation"},
    {"SUM", "Sum", kComputes, kReducer},
    {"TANH", "Tanh", kComputes},
    {"TILE", "Tile", kMoves},
    {"TOPK_V2", "TopKV2", kMoves},
    {"TRANSPOSE", "Transpose", kMoves},
    {"UNIQUE", "Unique", kMoves},
    {"UNPACK", "Unpack", kMoves, "-,int axis"},
    {"UNSORTED_SEGMENT_MAX", "UnsortedSegmentMax", kMoves},
    {"UNSORTED_SEGMENT_MIN", "UnsortedSegmentMin", kMoves},
    {"UNSORTED_SEGMENT_PROD", "UnsortedSegmentProd", kMoves},
    {"UNSORTED_SEGMENT_SUM", "UnsortedSegmentSum", kMoves},
    {"WHERE", "Where", kMoves},
    {"ZEROS_LIKE", "ZerosLike", kMoves},
};

constexpr int kNone = -1;

void TranslateRow(LiteCall& call, const SameOp& same) {
  int activation = kNone;
  const AttrMap attrs = ReadOptions(call.options(), same.options, &activation);
  GraphWriter& graph = call.graph();
  Wires inputs = call.RawInputs();
  for (int i = 0; i < std::min<int>(std::ssize(inputs), 8); ++i) {
    if (((same.scalars >> i) & 1) != 0) inputs[i] = graph.Reshape(inputs[i], {});
  }
  if (same.kind == kOrdered) graph.OrderNext();
  if (same.kind != kComputes)
    return call.OutputRaw(graph.AddMany(same.op, inputs, attrs, call.OutputDTypes()));
  for (int i = 0; i < inputs.size(); ++i)
    inputs[i] = call.Dequantize(inputs[i], call.InputTensor(i));
  const LiteTensor& output = call.OutputTensor();
  const Wire y =
      graph.Add(same.op, inputs, attrs, IsQuantized(output) ? DType::kF32 : output.dtype);
  call.OutputReal(activation == kNone ? y : call.Activate(y, activation));
}

}  // namespace

AttrMap ReadOptions(const FlatTable& table, absl::string_view fields, int* activation) {
  AttrMap attrs;
  int field = 0;
  for (const absl::string_view each : absl::StrSplit(fields, ',')) {
    const std::pair<std::string, std::string> words = absl::StrSplit(each, ' ');
    const auto& [kind, name] = words;
    if (kind == "int") attrs[name] = int64_t{table.Get<int32_t>(field)};
    if (kind == "long") attrs[name] = table.Get<int64_t>(field);
    if (kind == "bool") attrs[name] = table.Flag(field);
    if (kind == "float") attrs[name] = table.Get<float>(field);
    if (kind == "ints") attrs[name] = table.List<int32_t, int64_t>(field);
    if (kind == "floats") attrs[name] = table.List<float>(field);
    if (kind == "activation" && activation != nullptr) *activation = field;
    ++field;
  }
  return attrs;
}

bool TranslateSame(LiteCall& call) {
  const SameOp* same = std::ranges::find(kSameOps, call.op().name, &SameOp::name);
  if (same == std::end(kSameOps)) return false;
  TranslateRow(call, *same);
  return true;
}

}  // namespace kiln
