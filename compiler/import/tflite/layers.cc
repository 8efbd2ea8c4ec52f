// Convolutions, products, pools and resizes. Those with 8-bit weights and activations, or with
// 8-bit weights and a dynamic range, are taken on bytes. Any other mix computes in float32.
#include <algorithm>
#include <cmath>
#include <optional>

#include "base/status.h"
#include "compiler/import/tflite/lite_call.h"

namespace kiln {
namespace {

using Ints = std::vector<int64_t>;
constexpr int kNoActivation = -1;

// The fields have the width first.
Ints Steps(const LiteCall& call, int field, int32_t otherwise = 0) {
  return {1, call.options().Get<int32_t>(field + 1, otherwise),
          call.options().Get<int32_t>(field, otherwise), 1};
}

AttrMap WindowOf(const LiteCall& call) {
  return {{"padding", std::string(call.options().Flag(0) ? "VALID" : "SAME")},
          {"strides", Steps(call, 1)}};
}

Wire AddBias(LiteCall& call, Wire x, int input) {
  return call.Has(input) ? call.graph().Add("AddV2", {x, call.Bias(input)}) : x;
}

// Input 0 times the weights, which are input 1, plus any bias.
struct Layer {
  const char* float_op;
  const char* byte_op;
  AttrMap attrs;
  absl::FunctionRef<Wire(Wire)> arrange_input;
  absl::FunctionRef<Wire(Wire)> arrange_weights;
  int64_t feature_axis;  // Of the weights, as they are stored.
  int activation;        // Its field.
  bool asymmetric;       // If the range is dynamic.
  bool gives_vector = false;
};

bool IsBytes(const LiteTensor& tensor) { return IsQuantized(tensor) && SizeOf(tensor.dtype) == 1; }
bool HasOneScale(const LiteTensor& tensor) { return tensor.quantization.scales.size() == 1; }

// The codes that the activation lets through, if it is a clamp.
std::optional<std::pair<int64_t, int64_t>> CodeLimits(const std::string& activation,
                                                      const LiteTensor& output) {
  const int64_t lowest = output.dtype == DType::kI8 ? -128 : 0;
  const auto code = [&](float number) {
    const double exact = std::round(number / output.quantization.scales[0]) +
                         static_cast<double>(output.quantization.zeros[0]);
    return static_cast<int64_t>(std::fmin(std::fmax(exact, lowest), lowest + 255));
  };
  if (activation == "NONE") return {{lowest, lowest + 255}};
  if (activation == "RELU") return {{code(0), lowest + 255}};
  if (activation == "RELU6") return {{code(0), code(6)}};
  if (activation == "RELU_N1_TO_1") return {{code(-1), code(1)}};
  return std::nullopt;
}

// Returns false, having done nothing, unless all is in bytes.
bool TranslateOnBytes(LiteCall& call, Layer layer) {
  const LiteTensor& input = call.InputTensor(0);
  const LiteTensor& output = call.OutputTensor();
  if (!IsBytes(input) || !IsBytes(output) || !HasOneScale(input) || !HasOneScale(output) ||
      (call.Has(2) && call.InputTensor(2).dtype != DType::kI32)) {
    return false;
  }
  const auto limits = CodeLimits(
      layer.activation == kNoActivation ? "NONE" : call.Activation(layer.activation), output);
  if (!limits) return false;
  std::vector<float> scales = call.InputTensor(1).quantization.scales;
  for (float& scale : scales) {
    scale = static_cast<float>(double{scale} * input.quantization.scales[0] /
                               output.quantization.scales[0]);
  }
  layer.attrs.insert({{"scales", scales},
                      {"input_zero", input.quantization.zeros[0]},
                      {"output_zero", output.quantization.zeros[0]},
                      {"low", limits->first},
                      {"high", limits->second}});
  Wires inputs = {layer.arrange_input(call.Raw(0)), layer.arrange_weights(call.Raw(1))};
  if (call.Has(2)) inputs.push_back(call.Raw(2));
  const Wire y = call.graph().Add(layer.byte_op, inputs, layer.attrs, output.dtype);
  call.OutputRaw({layer.gives_vector ? call.graph().Reshape(y, {-1}) : y});
  return true;
}

void TranslateLayer(LiteCall& call, Layer layer) {
  const LiteTensor& weights = call.InputTensor(1);
  const LiteQuantization& quantization = weights.quantization;
  const bool has_byte_weights = IsBytes(weights) && quantization.zeros.size() == 1 &&
                                (HasOneScale(weights) || quantization.axis == layer.feature_axis);
  if (has_byte_weights) layer.attrs["weights_zero"] = quantization.zeros[0];
  if (has_byte_weights && TranslateOnBytes(call, layer)) return;

  GraphWriter& graph = call.graph();
  const Wire x = layer.arrange_input(call.Real(0));
  Wire y;
  if (has_byte_weights && call.InputTensor(0).dtype == DType::kF32) {
    // Old converters stored these weights as uint8, though they are signed and have no zero point.
    Wire bytes = layer.arrange_weights(call.Raw(1));
    if (bytes.dtype == DType::kU8) bytes = graph.Add("Bitcast", {bytes}, {}, DType::kI8);
    layer.attrs.erase("weights_zero");
    layer.attrs.insert({{"scales", quantization.scales}, {"asymmetric", layer.asymmetric}});
    y = graph.Add(layer.byte_op, {x, bytes}, layer.attrs);
  } else {
    y = graph.Add(layer.float_op, {x, layer.arrange_weights(call.Real(1))}, layer.attrs);
  }
  y = AddBias(call, layer.gives_vector ? graph.Reshape(y, {-1}) : y, 2);
  call.OutputReal(layer.activation == kNoActivation ? y : call.Activate(y, layer.activation));
}

// Pools and resizes work on the codes themselves, with ties rounded away from code 0.
LiteTensor CodesOf(const LiteTensor& tensor) {
  return {.dtype = tensor.dtype,
          .quantization = {IsQuantized(tensor) ? std::vector{1.0F} : std::vector<float>(), {0}}};
}

Wire AsItIs(Wire x) { return x; }

}  // namespace

void TranslateConv(LiteCall& call) {
  AttrMap attrs = WindowOf(call);
  attrs["dilations"] = Steps(call, 4, 1);
  TranslateLayer(call, {"Conv2D", "_LiteConv", attrs, AsItIs,
                        [&](Wire filter) { return call.graph().Transpose(filter, {1, 2, 3, 0}); },
                        /*feature_axis=*/0, /*activation=*/3,
                        /*asymmetric=*/!HasOneScale(call.InputTensor(1))});
}

void TranslateDepthwiseConv(LiteCall& call) {
  AttrMap attrs = WindowOf(call);
  attrs["dilations"] = Steps(call, 5, 1);
  TranslateLayer(call, {"Conv2D", "_LiteConv", attrs, AsItIs,
                        [&](Wire filter) { return call.graph().Transpose(filter, {1, 2, 0, 3}); },
                        /*feature_axis=*/3, /*activation=*/4, /*asymmetric=*/true});
}

void TranslateFullyConnected(LiteCall& call) {
  const Dims& dims = call.InputTensor(1).dims;
  if (call.options().Flag(1) || dims.size() != 2)
    return call.Unsupported("weights in another layout");
  GraphWriter& graph = call.graph();
  const bool gives_vector = call.options().Flag(2) && call.InputTensor(0).dims.size() == 1;
  const bool keeps_axes = call.options().Flag(2) && !gives_vector;
  TranslateLayer(call, {"BatchMatMulV2",
                        "_LiteMatMul",
                        {},
                        [&](Wire x) { return keeps_axes ? x : graph.Reshape(x, {-1, dims[1]}); },
                        [&](Wire weights) { return graph.Transpose(weights, {1, 0}); },
                        /*feature_axis=*/0,
                        /*activation=*/0,
                        /*asymmetric=*/call.options().Flag(3),
                        gives_vector});
}

void TranslateBatchMatMul(LiteCall& call) {
  const auto arrange = [&](int side, Wire x) {
    if (!call.options().Flag(side)) return x;
    // If the rank is unknown, this is 2, and the transpose refuses any other.
    const auto rank = std::max<int64_t>(std::ssize(call.InputTensor(side).dims), 2);
    return call.graph().Transpose(x, Join(AxisRange(0, rank - 2), {rank - 1, rank - 2}));
  };
  const int64_t feature_axis =
      std::ssize(call.InputTensor(1).dims) - (call.options().Flag(1) ? 2 : 1);
  if (call.OutputTensor().dtype == DType::kI32) {
    return call.OutputRaw({call.graph().Add(
        "BatchMatMulV3", {arrange(0, call.Raw(0)), arrange(1, call.Raw(1))}, {}, DType::kI32)});
  }
  TranslateLayer(call, {"BatchMatMulV2",
                        "_LiteMatMul",
                        {},
                        [&](Wire x) { return arrange(0, x); },
                        [&](Wire x) { return arrange(1, x); },
                        feature_axis,
                        kNoActivation,
                        /*asymmetric=*/call.options().Flag(2)});
}

void TranslateTransposeConv(LiteCall& call) {
  GraphWriter& graph = call.graph();
  Wire x = call.Real(2);
  if (IsQuantized(call.InputTensor(1)) && !IsQuantized(call.InputTensor(2))) {
    x = graph.Add("_LiteRoundDynamically", {x});
  }
  const Wire y = graph.Add("Conv2DBackpropInput",
                           {call.Raw(0), graph.Transpose(call.Real(1), {1, 2, 0, 3}), x},
                           WindowOf(call), x.dtype);
  call.OutputReal(call.Activate(AddBias(call, y, 3), 3));
}

void TranslateConv3D(LiteCall& call) {
  const auto steps = [&](int field, int32_t otherwise) {
    Ints all = Steps(call, field + 1, otherwise);
    all.insert(all.begin() + 1, call.options().Get<int32_t>(field, otherwise));
    return all;
  };
  AttrMap attrs = WindowOf(call);
  attrs["strides"] = steps(1, 0);
  attrs["dilations"] = steps(5, 1);
  const bool transposes = call.op().name == "CONV_3D_TRANSPOSE";
  const Wire y =
      transposes ? call.graph().Add("Conv3DBackpropInputV2",
                                    {call.Raw(0), call.Real(1), call.Real(2)}, attrs, DType::kF32)
                 : call.graph().Add("Conv3D", {call.Real(0), call.Real(1)}, attrs);
  call.OutputReal(call.Activate(AddBias(call, y, transposes ? 3 : 2), 4));
}

void TranslateResizeBilinear(LiteCall& call) {
  const LiteTensor codes = CodesOf(call.OutputTensor());
  const AttrMap attrs = {{"align_corners", call.options().Flag(2)},
                         {"half_pixel_centers", call.options().Flag(3)}};
  const Wire resized =
      call.graph().Add(IsSigned(codes.dtype) ? "_LiteResize" : "ResizeBilinear",
                       {call.Dequantize(call.Raw(0), codes), call.Raw(1)}, attrs, DType::kF32);
  call.OutputRaw({call.Quantize(resized, codes)});
}

void TranslatePool(LiteCall& call) {
  GraphWriter& graph = call.graph();
  AttrMap attrs = WindowOf(call);
  attrs["ksize"] = Steps(call, 3);
  const std::string& name = call.op().name;
  if (name == "L2_POOL_2D") {
    const Wire mean = graph.Add("AvgPool", {graph.Add("Square", {call.Real(0)})}, attrs);
    return call.OutputReal(call.Activate(graph.Add("Sqrt", {mean}), 5));
  }
  const LiteTensor& output = call.OutputTensor();
  const LiteTensor codes = CodesOf(output);
  const Wire y =
      name == "MAX_POOL_2D"
          ? graph.Add("MaxPool", {call.Raw(0)}, attrs)
          : call.Quantize(graph.Add("AvgPool", {call.Dequantize(call.Raw(0), codes)}, attrs),
                          codes);
  if (call.Activation(5) == "NONE") return call.OutputRaw({y});
  call.OutputReal(call.Activate(call.Dequantize(y, output), 5));
}

}  // namespace kiln
