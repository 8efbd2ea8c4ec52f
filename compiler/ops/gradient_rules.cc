#include "compiler/ops/gradient_rules.h"

#include <utility>

namespace kiln {
namespace {

// Each takes the input, the output and its cotangent.
Value Relu(Value /*x*/, Value y, Value g) { return g * Convert(y > 0, g.dtype()); }
Value Relu6(Value /*x*/, Value y, Value g) { return g * Convert((y > 0) & (y < 6), g.dtype()); }
Value Sigmoid(Value /*x*/, Value y, Value g) { return g * y * (1 - y); }
Value Softplus(Value x, Value /*y*/, Value g) { return g / (1 + Exp(-x)); }
Value Softmax(Value /*x*/, Value y, Value g) { return (g - ReduceSum(g * y, {-1}, kKeepDims)) * y; }
Value Sign(Value x, Value /*y*/, Value /*g*/) { return x.builder().Full(x.type(), 0); }
Value Sinh(Value x, Value /*y*/, Value g) { return g * (Exp(x) * 0.5 + Exp(-x) * 0.5); }
Value Asinh(Value /*x*/, Value y, Value g) { return g / (Exp(y) * 0.5 + Exp(-y) * 0.5); }
Value Atanh(Value x, Value /*y*/, Value g) { return g / ((1 - x) * (1 + x)); }

Value LogSoftmax(Value /*x*/, Value y, Value g) {
  return g - ReduceSum(g, {-1}, kKeepDims) * Exp(y);
}

template <Value (*kFormula)(Value, Value, Value)>
Value OfOneInput(OpContext& op, int /*wanted*/, Value cotangent) {
  const Value x = op.Input(0);  // It may have been widened.
  return kFormula(x, Convert(op.outputs()[0], x.dtype()), Convert(cotangent, x.dtype()));
}

constexpr std::pair<const char*, GradientRule> kRules[] = {
    {"Relu", OfOneInput<Relu>},
    {"Relu6", OfOneInput<Relu6>},
    {"Sigmoid", OfOneInput<Sigmoid>},
    {"Softplus", OfOneInput<Softplus>},
    {"Softmax", OfOneInput<Softmax>},
    {"LogSoftmax", OfOneInput<LogSoftmax>},
    {"Sign", OfOneInput<Sign>},
    {"Sinh", OfOneInput<Sinh>},
    {"Asinh", OfOneInput<Asinh>},
    {"Atanh", OfOneInput<Atanh>},
    {"MaxPool", MaxPoolGradient},
    {"MaxPoolV2", MaxPoolGradient},
    {"MaxPool3D", MaxPoolGradient},
    {"Dilation2D", DilationGradient},
    {"FakeQuantWithMinMaxArgs", FakeQuantGradient},
    {"FakeQuantWithMinMaxVars", FakeQuantGradient},
    {"FakeQuantWithMinMaxVarsPerChannel", FakeQuantGradient},
    {"QuantizeAndDequantize", QuantizeAndDequantizeGradient},
    {"QuantizeAndDequantizeV2", QuantizeAndDequantizeGradient},
    {"QuantizeAndDequantizeV3", QuantizeAndDequantizeGradient},
    {"QuantizeAndDequantizeV4", QuantizeAndDequantizeGradient},
};

}  // namespace

GradientRule FindGradientRule(absl::string_view op) {
  for (const auto& [name, rule] : kRules) {
    if (op == name) return rule;
  }
  return nullptr;
}

}  // namespace kiln
