// Batch normalisation and local response normalisation.
#include <algorithm>
#include <cmath>

#include "compiler/ops/op_context.h"
#include "compiler/ops/sliding.h"

namespace kiln {
namespace {

struct Moments {
  Value mean;
  Value variance;
};

// One multiplication and one addition per element, which a convolution before them can absorb.
Value Normalize(Value x, Moments moments, Operand scale, Value offset, double epsilon) {
  const Value gain = scale / Sqrt(moments.variance + epsilon);
  return x * gain + (offset - moments.mean * gain);
}

void OutputBatchNorm(OpContext& op, Value y, Moments running, Moments used) {
  if (y.size() == 0) running.mean = running.variance = op.builder().Full(used.mean.type(), NAN);
  op.Output(0, FromChannelsLast(op, y));
  op.Output(1, running.mean);
  op.Output(2, running.variance);
  op.Output(3, used.mean);
  op.Output(4, used.variance);
  if (op.num_outputs() > 5) op.Output(5, op.builder().Scalar(DType::kF32, 0));  // Only for cuDNN.
}

// The running moments move toward the batch's, with the variance made unbiased.
Moments UpdateRunning(OpContext& op, Value x, Moments batch, int64_t count) {
  const double bessel = static_cast<double>(count) / std::max(static_cast<double>(count - 1), 1.0);
  const Moments estimate{batch.mean, batch.variance * bessel};
  const double weight = op.Float("exponential_avg_factor");
  if (weight == 1) {  // The old moments are not read, and are usually empty.
    for (const int index : {3, 4}) op.Input(index, Rank(1));
    return estimate;
  }
  return {PerChannel(op, 3, x) * (1 - weight) + estimate.mean * weight,
          PerChannel(op, 4, x) * (1 - weight) + estimate.variance * weight};
}

void LowerFusedBatchNorm(OpContext& op) {
  const Value x = ToChannelsLast(op, op.Input(0, {4, 5}));
  const Value scale = PerChannel(op, 1, x);
  const Value offset = PerChannel(op, 2, x);
  const double epsilon = op.Float("epsilon");
  if (!op.Bool("is_training")) {
    const Moments given{PerChannel(op, 3, x), PerChannel(op, 4, x)};
    return OutputBatchNorm(op, Normalize(x, given, scale, offset, epsilon), given, given);
  }
  const Dims axes = AxisRange(0, x.rank() - 1);
  const int64_t count = NumElements(Pick(x.dims(), axes));
  const Value mean = ReduceSum(x, axes) / count;
  const Value centred = x - mean;
  const Moments batch{mean, ReduceSum(centred * centred, axes) / count};
  const Value y = centred * (scale / Sqrt(batch.variance + epsilon)) + offset;
  OutputBatchNorm(op, y, UpdateRunning(op, x, batch, count), batch);
}

void LowerGlobalBatchNorm(OpContext& op) {
  const Value x = op.Input(0, Rank(4));
  const Moments moments{PerChannel(op, 1, x), PerChannel(op, 2, x)};
  const Value offset = PerChannel(op, 3, x);
  const Operand scale = op.Bool("scale_after_normalization") ? Operand(PerChannel(op, 4, x)) : 1;
  op.Output(0, Normalize(x, moments, scale, offset, op.Float("variance_epsilon")));
}

// The exponents in common use need no logarithm.
Value InversePower(Value x, double exponent) {
  if (exponent == 1) return 1 / x;
  if (exponent == 0.5) return 1 / Sqrt(x);
  if (exponent == 0.75) return 1 / (Sqrt(x) * Sqrt(Sqrt(x)));
  return Exp(Log(x) * -exponent);
}

void LowerLrn(OpContext& op) {
  const Value x = op.Input(0, Rank(4));
  if (op.Int("depth_radius") < 0) {
    return op.Invalid("expected a depth_radius of at least 0, got %d", op.Int("depth_radius"));
  }
  const int64_t radius = std::min(op.Int("depth_radius"), x.dim(3));
  const Value squares = Pad(x * x, 0, {0, 0, 0, radius}, {0, 0, 0, radius});
  const Value sums = ReduceSum(Windows(squares, {3}, {2 * radius + 1}, {1}, {1}), {-1});
  const Value norm = sums * double{op.Float("alpha")} + double{op.Float("bias")};
  op.Output(0, x * InversePower(norm, op.Float("beta")));
}

constexpr OpDef kOps[] = {
    {"FusedBatchNorm",
     "x: T, scale: T, offset: T, mean: T, variance: T -> "
     "y: T, batch_mean: T, batch_variance: T, reserve_space_1: T, reserve_space_2: T",
     "T: {float32}; epsilon: float = 0.0001; exponential_avg_factor: float = 1; "
     "data_format: 'NHWC'|'NCHW' = 'NHWC'; is_training: bool = true",
     LowerFusedBatchNorm},
    {"FusedBatchNormV2",
     "x: T, scale: U, offset: U, mean: U, variance: U -> "
     "y: T, batch_mean: U, batch_variance: U, reserve_space_1: U, reserve_space_2: U",
     "T: {float16, bfloat16, float32}; U: {float32}; epsilon: float = 0.0001; "
     "exponential_avg_factor: float = 1; data_format: 'NHWC'|'NCHW' = 'NHWC'; "
     "is_training: bool = true",
     LowerFusedBatchNorm, kWidensHalves},
    {"FusedBatchNormV3",
     "x: T, scale: U, offset: U, mean: U, variance: U -> y: T, batch_mean: U, batch_variance: U, "
     "reserve_space_1: U, reserve_space_2: U, reserve_space_3: U",
     "T: {float16, bfloat16, float32}; U: {float32}; epsilon: float = 0.0001; "
     "exponential_avg_factor: float = 1; data_format: 'NHWC'|'NCHW'|'NDHWC'|'NCDHW' = 'NHWC'; "
     "is_training: bool = true",
     LowerFusedBatchNorm, kWidensHalves},
    {"BatchNormWithGlobalNormalization", "t: T, m: T, v: T, beta: T, gamma: T -> result: T",
     "T: {float16, float32, float64}; variance_epsilon: float; scale_after_normalization: bool",
     LowerGlobalBatchNorm, kWidensHalves},
    {"LRN", "input: T -> output: T",
     "T: {float16, float32} = float32; depth_radius: int = 5; bias: float = 1; alpha: float = 1; "
     "beta: float = 0.5",
     LowerLrn, kWidensHalves},
};

}  // namespace

OpTable NormOps() { return kOps; }

}  // namespace kiln
