// The operators of TFLite that take more than a row of same_ops.cc.
#include <algorithm>
#include <numbers>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/tflite/lite_call.h"
#include "compiler/import/tflite/same_ops.h"

namespace kiln {
namespace {

// Arithmetic on the numbers of one operator.
class Formula {
 public:
  explicit Formula(LiteCall& call) : graph_(call.graph()), x_(call.Real(0)) {}

  Wire x() const { return x_; }
  Wire operator()(const char* op, Wire a) const { return graph_.Add(op, {a}); }
  Wire operator()(const char* op, Wire a, Wire b) const { return graph_.Add(op, {a, b}); }
  Wire operator()(const char* op, Wire a, double b) const { return (*this)(op, a, Number(b)); }
  Wire Number(double value) const {
    return graph_.Scalar(IsNumeric(x_.dtype) ? x_.dtype : DType::kF32, value);
  }

 private:
  GraphWriter& graph_;
  const Wire x_;
};

template <int kLow>
void ClampToOne(LiteCall& call) {
  const Formula f(call);
  call.OutputReal(f("Minimum", f("Maximum", f.x(), kLow), 1));
}

void HardSwish(LiteCall& call) {
  const Formula f(call);
  call.OutputReal(f("Mul", f("Mul", f.x(), f("Relu6", f("AddV2", f.x(), 3))), 1.0 / 6));
}

void Gelu(LiteCall& call) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Formula f(call);
  const Wire half = f("Mul", f.x(), 0.5);
  if (!call.options().Flag(0))
    return call.OutputReal(f("Mul", half, f("Erfc", f("Mul", f.x(), -1 / sqrt2))));
  const Wire cubic = f("Mul", f.x(), f("AddV2", f("Mul", f("Square", f.x()), 0.044715), 1));
  call.OutputReal(f("Mul", half, f("AddV2", f("Tanh", f("Mul", cubic, sqrt2 * inv_sqrtpi)), 1)));
}

void Prelu(LiteCall& call) {
  const Formula f(call);
  call.OutputReal(f("AddV2", f("Relu", f.x()), f("Mul", f("Minimum", f.x(), 0), call.Real(1))));
}

void Softmax(LiteCall& call) {
  const Formula f(call);
  call.OutputReal(f("Softmax", f("Mul", f.x(), call.options().Get<float>(0))));
}

void L2Normalization(LiteCall& call) {
  const Formula f(call);
  const Wire norm =
      call.graph().Add("EuclideanNorm", {f.x(), call.graph().Ints({-1})}, {{"keep_dims", true}});
  call.OutputReal(call.Activate(f("RealDiv", f.x(), f("Maximum", norm, 1e-6)), 0));
}

void Cast(LiteCall& call) {
  const Wire x = call.Raw(0);
  const DType dtype = call.OutputTensor().dtype;
  call.OutputRaw({call.graph().Add(
      IsFloat(x.dtype) && IsInteger(dtype) ? "_HloSaturatingCast" : "Cast", {x}, {}, dtype)});
}

void Quantize(LiteCall& call) {
  if (!IsQuantized(call.OutputTensor())) return call.Unsupported("a result of this type");
  call.OutputReal(call.Bias(0));
}

void Dequantize(LiteCall& call) {
  call.OutputRaw({call.graph().Add("Cast", {call.Real(0)}, {}, call.OutputTensor().dtype)});
}

// In the codes of the output.
Wire Recoded(LiteCall& call, int input) {
  const LiteTensor& output = call.OutputTensor();
  const bool differs = IsQuantized(call.InputTensor(input)) && IsQuantized(output) &&
                       call.InputTensor(input).quantization != output.quantization;
  return differs ? call.Quantize(call.Real(input), output) : call.Raw(input);
}

void Concatenation(LiteCall& call) {
  Wires inputs;
  for (int i = 0; i < std::max(call.num_inputs(), 1); ++i) inputs.push_back(Recoded(call, i));
  inputs.push_back(call.graph().Scalar(DType::kI32, call.options().Get<int32_t>(0)));
  const Wire joined = call.graph().Add("ConcatV2", inputs);
  if (call.Activation(1) == "NONE") return call.OutputRaw({joined});
  call.OutputReal(call.Activate(call.Dequantize(joined, call.OutputTensor()), 1));
}

void Pad(LiteCall& call) {
  GraphWriter& graph = call.graph();
  const LiteTensor& output = call.OutputTensor();
  if (!call.Has(2) && !IsQuantized(output))
    return call.OutputRaw({graph.Add("Pad", {call.Raw(0), call.Raw(1)})});
  const Wire filler =
      call.Has(2)
          ? graph.Reshape(call.Raw(2), {})
          : graph.Constant(Tensor::FromInts({output.dtype}, {output.quantization.zeros[0]}));
  call.OutputRaw({graph.Add("PadV2", {call.Raw(0), call.Raw(1), filler})});
}

void MirrorPad(LiteCall& call) {
  const std::string mode = call.options().Flag(0) ? "SYMMETRIC" : "REFLECT";
  call.OutputRaw({call.graph().Add("MirrorPad", {call.Raw(0), call.Raw(1)}, {{"mode", mode}})});
}

// Old files have the shape in the options, where [0] is a scalar's.
void Reshape(LiteCall& call) {
  GraphWriter& graph = call.graph();
  if (call.Has(1) && (call.InputTensor(1).dims.size() == 1 || !call.options().is_present())) {
    return call.OutputRaw({graph.Add("Reshape", {call.Raw(0), graph.Reshape(call.Raw(1), {-1})})});
  }
  std::vector<int64_t> shape = call.options().List<int32_t, int64_t>(0);
  if (shape == std::vector<int64_t>{0}) shape.clear();
  call.OutputRaw({graph.Reshape(call.Raw(0), shape)});
}

void StridedSlice(LiteCall& call) {
  const AttrMap attrs = ReadOptions(
      call.options(),
      "int begin_mask,int end_mask,int ellipsis_mask,int new_axis_mask,int shrink_axis_mask");
  const Wire end =
      call.options().Flag(5) ? call.graph().Add("AddV2", {call.Raw(1), call.Raw(2)}) : call.Raw(2);
  call.OutputRaw(
      {call.graph().Add("StridedSlice", {call.Raw(0), call.Raw(1), end, call.Raw(3)}, attrs)});
}

void Gather(LiteCall& call) {
  const Wire axis = call.graph().Scalar(DType::kI32, call.options().Get<int32_t>(0));
  call.OutputRaw({call.graph().Add("GatherV2", {call.Raw(0), call.Raw(1), axis},
                                   ReadOptions(call.options(), "-,int batch_dims"))});
}

// A table that is stored as bytes may give floats, with a scale for each of its rows.
void EmbeddingLookup(LiteCall& call) {
  GraphWriter& graph = call.graph();
  const LiteTensor& table = call.InputTensor(1);
  const auto rows = [&](Wire all) {
    return graph.Add("GatherV2", {all, call.Raw(0), graph.Scalar(DType::kI32, 0)});
  };
  if (!IsQuantized(table) || call.OutputTensor().dtype != DType::kF32)
    return call.OutputRaw({rows(call.Raw(1))});
  const Wire bytes = graph.Add("Bitcast", {rows(call.Raw(1))}, {}, DType::kI8);
  const std::vector<double> each(table.quantization.scales.begin(),
                                 table.quantization.scales.end());
  Dims dims(std::max<size_t>(table.dims.size(), 1), 1);
  dims[0] = std::ssize(each);
  const Wire scales = graph.Constant(Tensor::FromDoubles({DType::kF32, dims}, each));
  call.OutputRaw({graph.Add("Mul", {graph.Add("Cast", {bytes}, {}, DType::kF32),
                                    each.size() > 1 ? rows(scales) : scales})});
}

void ArgBest(LiteCall& call) {
  const char* op = call.op().name == "ARG_MAX" ? "ArgMax" : "ArgMin";
  call.OutputRaw({call.graph().Add(op, {call.Raw(0), call.graph().Reshape(call.Raw(1), {})}, {},
                                   call.OutputTensor().dtype)});
}

// A vector of conditions picks rows.
void Select(LiteCall& call) {
  const bool by_rows = call.InputTensor(0).dims.size() == 1 && call.InputTensor(1).dims.size() > 1;
  call.OutputRaw(call.graph().AddMany(by_rows ? "Select" : "SelectV2", call.RawInputs(), {},
                                      call.OutputDTypes()));
}

void Suppress(LiteCall& call) {
  const char* op = call.op().name.ends_with("V4") ? "NonMaxSuppressionV4" : "NonMaxSuppressionV5";
  call.OutputRaw(call.graph().AddMany(op, call.RawInputs(), {{"pad_to_max_output_size", true}},
                                      call.OutputDTypes()));
}

void If(LiteCall& call) {
  Wires inputs = {call.graph().Reshape(call.Raw(0), {})};
  for (const Wire& arg : call.RawInputs(1)) inputs.push_back(arg);
  const AttrMap attrs = {{"then_branch", call.Subgraph(call.options().Get<int32_t>(0))},
                         {"else_branch", call.Subgraph(call.options().Get<int32_t>(1))}};
  call.OutputRaw(call.graph().AddMany("If", inputs, attrs, call.OutputDTypes()));
}

void While(LiteCall& call) {
  const Wires inputs = call.RawInputs();
  const AttrMap attrs = {
      {"cond", call.Subgraph(call.options().Get<int32_t>(0), SubgraphUse::kCondition)},
      {"body", call.Subgraph(call.options().Get<int32_t>(1))}};
  call.OutputRaw(call.graph().AddMany("While", inputs, attrs, call.OutputDTypes()));
}

// It is a call of its decomposition.
void Composite(LiteCall& call) {
  const Wires inputs = call.RawInputs();
  const AttrMap attrs = {{"f", call.Subgraph(call.options().Get<int32_t>(1))}};
  call.OutputRaw(call.graph().AddMany("PartitionedCall", inputs, attrs, call.OutputDTypes()));
}

void CallOnce(LiteCall& call) {
  call.Subgraph(call.options().Get<int32_t>(0), SubgraphUse::kOnce);
  call.OutputRaw({});
}

// The first assignment gives the variable its dtype.
void VarHandle(LiteCall& call) {
  const AttrMap attrs = {
      {"shared_name", absl::StrCat("v", call.options().Bytes(0), "/", call.options().Bytes(1))},
      {"dtype", DType::kF32},
      {"shape", PartialShape()}};
  call.OutputRaw({call.graph().Add("VarHandleOp", {}, attrs, DType::kResource)});
}

// A table is from strings to int64, or back.
void Hashtable(LiteCall& call) {
  constexpr uint8_t kString = 5;
  const auto dtype = [&](int field) {
    return call.options().Get<uint8_t>(field) == kString ? DType::kString : DType::kI64;
  };
  const AttrMap attrs = {{"shared_name", absl::StrCat("t", call.options().Get<int32_t>(0))},
                         {"key_dtype", dtype(1)},
                         {"value_dtype", dtype(2)}};
  call.OutputRaw({call.graph().Add("HashTableV2", {}, attrs, DType::kResource)});
}

void HashtableSize(LiteCall& call) {
  call.OutputRaw({call.graph().Reshape(
      call.graph().Add("LookupTableSizeV2", {call.Raw(0)}, {}, DType::kI64), {1})});
}

constexpr std::pair<absl::string_view, void (*)(LiteCall&)> kOtherOps[] = {
    {"ARG_MAX", ArgBest},
    {"ARG_MIN", ArgBest},
    {"AVERAGE_POOL_2D", TranslatePool},
    {"BATCH_MATMUL", TranslateBatchMatMul},
    {"CALL_ONCE", CallOnce},
    {"CAST", Cast},
    {"CONCATENATION", Concatenation},
    {"CONV_2D", TranslateConv},
    {"CONV_3D", TranslateConv3D},
    {"CONV_3D_TRANSPOSE", TranslateConv3D},
    {"DEPTHWISE_CONV_2D", TranslateDepthwiseConv},
    {"DEQUANTIZE", Dequantize},
    {"EMBEDDING_LOOKUP", EmbeddingLookup},
    {"FULLY_CONNECTED", TranslateFullyConnected},
    {"GATHER", Gather},
    {"GELU", Gelu},
    {"HARD_SWISH", HardSwish},
    {"HASHTABLE", Hashtable},
    {"HASHTABLE_SIZE", HashtableSize},
    {"IF", If},
    {"L2_NORMALIZATION", L2Normalization},
    {"L2_POOL_2D", TranslatePool},
    {"MAX_POOL_2D", TranslatePool},
    {"MIRROR_PAD", MirrorPad},
    {"NON_MAX_SUPPRESSION_V4", Suppress},
    {"NON_MAX_SUPPRESSION_V5", Suppress},
    {"PAD", Pad},
    {"PADV2", Pad},
    {"PRELU", Prelu},
    {"QUANTIZE", Quantize},
    {"RELU_0_TO_1", ClampToOne<0>},
    {"RELU_N1_TO_1", ClampToOne<-1>},
    {"RESHAPE", Reshape},
    {"RESIZE_BILINEAR", TranslateResizeBilinear},
    {"SELECT", Select},
    {"SOFTMAX", Softmax},
    {"STABLEHLO_COMPOSITE", Composite},
    {"STRIDED_SLICE", StridedSlice},
    {"TRANSPOSE_CONV", TranslateTransposeConv},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", TranslateLstm},
    {"VAR_HANDLE", VarHandle},
    {"WHILE", While},
};

}  // namespace

void Translate(LiteCall& call) {
  const std::string& name = call.op().name;
  if (absl::StartsWith(name, "custom ")) return TranslateCustom(call);
  if (TranslateSame(call)) return;
  for (const auto& [other, translate] : kOtherOps) {
    if (name == other) return translate(call);
  }
  call.Unsupported();
}

}  // namespace kiln
