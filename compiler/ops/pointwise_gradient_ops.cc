// The gradients that TensorFlow's clients emit for activations, biases and normalisations. These
// ops are given the forward results, so each is a formula of its own.
#include <algorithm>

#include "compiler/ops/pointwise.h"
#include "compiler/ops/sliding.h"

namespace kiln {
namespace {

// These take the cotangent, and then the activation's input `x` or its output `y`.
Value ReluGrad(Value g, Value x) { return g * Convert(x > 0, g.dtype()); }
Value Relu6Grad(Value g, Value x) { return g * Convert((x > 0) & (x < 6), g.dtype()); }
Value EluGrad(Value g, Value y) { return Select(y < 0, g * (y + 1), g); }
Value SoftplusGrad(Value g, Value x) { return g / (Exp(-x) + 1); }
Value SoftsignGrad(Value g, Value x) { return g / ((Abs(x) + 1) * (Abs(x) + 1)); }

Value SeluGrad(Value g, Value y) {
  constexpr double kScale = 1.0507009873554805;
  constexpr double kScaledAlpha = 1.7580993408473768;
  return g * Select(y >= 0, kScale, y + kScaledAlpha);
}

template <Value (*kFormula)(Value, Value)>
void LowerActivationGrad(OpContext& op) {
  RequireSameShape(op, "both inputs", op.Input(0), op.Input(1));
  Pointwise<kFormula>(op);
}

void LowerLeakyReluGrad(OpContext& op) {
  const Value g = op.Input(0);
  RequireSameShape(op, "both inputs", g, op.Input(1));
  op.Output(0, Select(op.Input(1) > 0, g, g * double{op.Float("alpha")}));
}

// These take the function's output, and then the cotangent. The last three give 0 for a cotangent
// of 0, even at their poles.
Value TanhGrad(Value y, Value g) { return g * (1 - y * y); }
Value SigmoidGrad(Value y, Value g) { return g * y * (1 - y); }
Value ReciprocalGrad(Value y, Value g) { return Select(Eq(g, 0), 0, -y * y * g); }
Value SqrtGrad(Value y, Value g) { return Select(Eq(g, 0), 0, g * 0.5 / y); }
Value RsqrtGrad(Value y, Value g) { return Select(Eq(g, 0), 0, g * y * -0.5 * (y * y)); }

template <Value (*kFormula)(Value, Value)>
void LowerUnaryGrad(OpContext& op) {
  const Value y = op.Input(0);
  op.Output(0, kFormula(y, Reshape(op.Input(1), y.dims())));
}

Value SumPerChannel(Value x) { return ReduceSum(x, AxisRange(0, x.rank() - 1)); }

void LowerBiasAddGrad(OpContext& op) {
  const Value g = op.Input(0, MinRank(2));
  if (op.ok())
    op.Output(0, ReduceSum(g, OtherAxes(g.rank(), {IsChannelsFirst(op) ? 1 : g.rank() - 1})));
}

void LowerFusedBatchNormGrad(OpContext& op) {
  const Value g = ToChannelsLast(op, op.Input(0, {4, 5}));
  const Value x = ToChannelsLast(op, op.Input(1, {4, 5}));
  RequireSameShape(op, "y_backprop and x", g, x);
  const Value scale = PerChannel(op, 2, x);
  const Value centred = x - PerChannel(op, 3, x);
  const Value variance = PerChannel(op, 4, x) + double{op.Float("epsilon")};
  if (!op.ok()) return;
  const Value sum = SumPerChannel(g);
  const Value moment = SumPerChannel(g * centred);
  const int64_t count = NumElements(DimSpan(x.dims()).first(x.rank() - 1));
  // In training the batch's own mean and variance move with x.
  const Value own =
      op.Bool("is_training") ? g - sum / count - centred * (moment / count / variance) : g;
  op.Output(0, FromChannelsLast(op, own * (scale / Sqrt(variance))));
  op.Output(1, count > 0 ? moment / Sqrt(variance) : moment);
  op.Output(2, sum);
  for (const int index : {3, 4}) op.Output(index, op.builder().Full({DType::kF32, {0}}, 0));
}

void LowerGlobalBatchNormGrad(OpContext& op) {
  const Value x = op.Input(0, Rank(4));
  const Value g = op.Input(4);
  RequireSameShape(op, "t and backprop", x, g);
  const Value variance = PerChannel(op, 2, x) + double{op.Float("variance_epsilon")};
  const bool scales = op.Bool("scale_after_normalization");
  const Value gain = (scales ? Operand(PerChannel(op, 3, x)) : 1) / Sqrt(variance);
  if (!op.ok()) return;
  const Value sum = SumPerChannel(g);
  const Value moment = SumPerChannel(g * (x - PerChannel(op, 1, x)));
  op.Output(0, g * gain);
  op.Output(1, -sum * gain);
  op.Output(2, moment * gain * -0.5 / variance);
  op.Output(3, sum);
  op.Output(4, scales ? moment / Sqrt(variance)
                      : op.builder().Full({x.dtype(), op.Input(3, Rank(1)).dims()}, 0));
}

void LowerLrnGrad(OpContext& op) {
  const Value g = op.Input(0, Rank(4));
  const Value x = op.Input(1);
  const Value y = op.Input(2);
  for (Value image : {x, y}) RequireSameShape(op, "all inputs", g, image);
  if (op.Int("depth_radius") < 0) {
    return op.Invalid("expected a depth_radius of at least 0, got %d", op.Int("depth_radius"));
  }
  const int64_t radius = std::min(op.Int("depth_radius"), g.dim(3));
  const auto nearby = [&](Value terms) {
    const Value padded = Pad(terms, 0, {0, 0, 0, radius}, {0, 0, 0, radius});
    return ReduceSum(Windows(padded, {3}, {2 * radius + 1}, {1}, {1}), {-1});
  };
  const double alpha = op.Float("alpha");
  const double beta = op.Float("beta");
  const Value norm = nearby(x * x) * alpha + double{op.Float("bias")};
  op.Output(0, g * Exp(Log(norm) * -beta) - x * (2 * alpha * beta) * nearby(g * y / norm));
}

constexpr char kOfFeatures[] = "gradients: T, features: T -> backprops: T";
constexpr char kOfOutputs[] = "gradients: T, outputs: T -> backprops: T";
constexpr char kOfResult[] = "y: T, dy: T -> z: T";

constexpr OpDef kOps[] = {
    {"ReluGrad", kOfFeatures, kNumericT, LowerActivationGrad<ReluGrad>},
    {"Relu6Grad", kOfFeatures, kNumericT, LowerActivationGrad<Relu6Grad>},
    {"LeakyReluGrad", kOfFeatures, "T: {floats} = float32; alpha: float = 0.2", LowerLeakyReluGrad},
    {"EluGrad", kOfOutputs, kFloatT, LowerActivationGrad<EluGrad>},
    {"SeluGrad", kOfOutputs, kFloatT, LowerActivationGrad<SeluGrad>},
    {"SoftplusGrad", kOfFeatures, kFloatT, LowerActivationGrad<SoftplusGrad>, kWidensHalves},
    {"SoftsignGrad", kOfFeatures, kFloatT, LowerActivationGrad<SoftsignGrad>, kWidensHalves},
    {"TanhGrad", kOfResult, kFloatT, LowerUnaryGrad<TanhGrad>},
    {"SigmoidGrad", kOfResult, kFloatT, LowerUnaryGrad<SigmoidGrad>},
    {"ReciprocalGrad", kOfResult, kFloatT, LowerUnaryGrad<ReciprocalGrad>},
    {"InvGrad", kOfResult, kFloatT, LowerUnaryGrad<ReciprocalGrad>},
    {"SqrtGrad", kOfResult, kFloatT, LowerUnaryGrad<SqrtGrad>},
    {"RsqrtGrad", kOfResult, kFloatT, LowerUnaryGrad<RsqrtGrad>},
    {"BiasAddGrad", "out_backprop: T -> output: T",
     "T: {numeric, complex}; data_format: 'NHWC'|'NCHW' = 'NHWC'", LowerBiasAddGrad},
    {"FusedBatchNormGrad",
     "y_backprop: T, x: T, scale: T, reserve_space_1: T, reserve_space_2: T -> x_backprop: T, "
     "scale_backprop: T, offset_backprop: T, reserve_space_3: T, reserve_space_4: T",
     "T: {float32}; epsilon: float = 0.0001; data_format: 'NHWC'|'NCHW' = 'NHWC'; "
     "is_training: bool = true",
     LowerFusedBatchNormGrad},
    {"FusedBatchNormGradV2",
     "y_backprop: T, x: T, scale: float32, reserve_space_1: U, reserve_space_2: U -> "
     "x_backprop: T, scale_backprop: U, offset_backprop: U, reserve_space_3: U, reserve_space_4: U",
     "T: {float16, bfloat16, float32}; U: {float32}; epsilon: float = 0.0001; "
     "data_format: 'NHWC'|'NCHW' = 'NHWC'; is_training: bool = true",
     LowerFusedBatchNormGrad, kWidensHalves},
    {"FusedBatchNormGradV3",
     "y_backprop: T, x: T, scale: float32, reserve_space_1: U, reserve_space_2: U, "
     "shape reserve_space_3: U -> "
     "x_backprop: T, scale_backprop: U, offset_backprop: U, reserve_space_4: U, reserve_space_5: U",
     "T: {float16, bfloat16, float32}; U: {float32}; epsilon: float = 0.0001; "
     "data_format: 'NHWC'|'NCHW'|'NDHWC'|'NCDHW' = 'NHWC'; is_training: bool = true",
     LowerFusedBatchNormGrad, kWidensHalves},
    {"BatchNormWithGlobalNormalizationGrad",
     "t: T, m: T, v: T, gamma: T, backprop: T -> dx: T, dm: T, dv: T, db: T, dg: T",
     "T: {float16, float32, float64}; variance_epsilon: float; scale_after_normalization: bool",
     LowerGlobalBatchNormGrad, kWidensHalves},
    {"LRNGrad", "input_grads: T, input_image: T, output_image: T -> output: T",
     "T: {float16, float32} = float32; depth_radius: int = 5; bias: float = 1; alpha: float = 1; "
     "beta: float = 0.5",
     LowerLrnGrad, kWidensHalves},
};

}  // namespace

OpTable PointwiseGradientOps() { return kOps; }

}  // namespace kiln
