// Activations, biases, softmaxes and losses.
#include "compiler/ops/array_support.h"
#include "compiler/ops/pointwise.h"
#include "compiler/ops/sliding.h"

namespace kiln {
namespace {

Value Relu(Value x) { return Max(x, 0); }
Value Relu6(Value x) { return Clamp(x, 0, 6); }
Value Elu(Value x) { return Select(x < 0, Expm1(x), x); }
Value Softplus(Value x) { return Max(x, 0) + Log1p(Exp(-Abs(x))); }
Value Softsign(Value x) { return x / (Abs(x) + 1); }

Value Selu(Value x) {
  constexpr double kScale = 1.0507009873554805;
  constexpr double kAlpha = 1.6732632423543772;
  return Select(x < 0, Expm1(x) * (kScale * kAlpha), x * kScale);
}

void LowerLeakyRelu(OpContext& op) {
  const Value x = op.Input(0);
  op.Output(0, Select(x > 0, x, x * double{op.Float("alpha")}));
}

void LowerBiasAdd(OpContext& op) {
  const Value x = op.Input(0, MinRank(2));
  const Value bias = op.Input(1, Rank(1));
  const int64_t axis = IsChannelsFirst(op) ? 1 : x.rank() - 1;
  if (bias.size() != x.dim(axis)) {
    return op.Invalid("expected a bias for each of %d channels, got %s", x.dim(axis),
                      Print(bias.type()));
  }
  op.Output(0, x + BroadcastAlong(bias, x.dims(), {axis}));
}

// The steps that every function of a softmax over the last axis shares.
class Softmax {
 public:
  // Shifting by the row maximum keeps Exp from overflowing.
  explicit Softmax(Value logits)
      : shifted_(logits - ReduceMax(logits, {-1}, kKeepDims)),
        sum_(ReduceSum(Exp(shifted_), {-1}, kKeepDims)) {}

  Value Probabilities() const { return Exp(shifted_) * (1 / sum_); }
  Value LogProbabilities() const { return shifted_ - Log(sum_); }

 private:
  Value shifted_;
  Value sum_;
};

void LowerSoftmax(OpContext& op) { op.Output(0, Softmax(op.Input(0, MinRank(1))).Probabilities()); }

void LowerLogSoftmax(OpContext& op) {
  op.Output(0, Softmax(op.Input(0, MinRank(1))).LogProbabilities());
}

void LowerCrossEntropy(OpContext& op) {
  const Value logits = op.Input(0);
  const Value labels = op.Input(1);
  const Dims dims = BroadcastDims(logits.dims(), labels.dims()).value_or(Dims());
  if (dims.size() != 2) {
    return op.Invalid("expected features and labels that broadcast to a matrix, got %s and %s",
                      Print(logits.type()), Print(labels.type()));
  }
  const Softmax softmax(BroadcastTo(logits, dims));
  op.Output(0, ReduceSum(labels * -softmax.LogProbabilities(), {1}));
  op.Output(1, softmax.Probabilities() - labels);
}

// Input 1 holds a class for each row of `scores`. Gives whether each score is that class's.
Value IsTarget(OpContext& op, Value scores) {
  const Value targets = op.Input(1, Rank(1));
  if (targets.size() != scores.dim(0)) {
    op.Invalid("expected a class for each of %d rows, got %s", scores.dim(0),
               Print(targets.type()));
  }
  return Eq(op.builder().Iota({targets.dtype(), scores.dims()}, 1), ExpandDims(targets, 1));
}

void LowerSparseCrossEntropy(OpContext& op) {
  const Value logits = op.Input(0, Rank(2));
  const Value is_label = IsTarget(op, logits);
  const int64_t classes = logits.dim(1);
  if (classes == 0) return op.Invalid("expected at least one class, got %s", Print(logits.type()));
  CheckInRange(op, op.Input(1), classes, "labels");
  const Softmax softmax(logits);
  op.Output(0, ReduceSum(Select(is_label, -softmax.LogProbabilities(), 0), {1}));
  op.Output(1, softmax.Probabilities() - Convert(is_label, logits.dtype()));
}

// Ties favour the target. One out of range, or a row that is not all finite, gives false.
void LowerInTopK(OpContext& op) {
  const Value scores = op.Input(0, Rank(2));
  const Value k = op.HasAttr("k") ? op.builder().IntScalar(DType::kI64, op.Int("k"))
                                  : Convert(op.Input(2, Rank(0)), DType::kI64);
  const Value target = ReduceMax(Select(IsTarget(op, scores), scores, -kInfinity), {1});
  const Value better = ReduceSum(Convert(scores > ExpandDims(target, 1), DType::kI64), {1});
  const Value finite = Reduce(Prim::kAnd, Abs(scores) < kInfinity, {1});
  op.Output(0, (better < k) & finite & (target > -kInfinity));
}

constexpr char kActivationArgs[] = "features: T -> activations: T";
constexpr char kBiasArgs[] = "value: T, bias: T -> output: T";

constexpr OpDef kOps[] = {
    {"Relu", kActivationArgs, kNumericT, Pointwise<Relu>},
    {"Relu6", kActivationArgs, kNumericT, Pointwise<Relu6>},
    {"LeakyRelu", kActivationArgs, "T: {floats} = float32; alpha: float = 0.2", LowerLeakyRelu},
    {"Elu", kActivationArgs, kFloatT, Pointwise<Elu>},
    {"Selu", kActivationArgs, kFloatT, Pointwise<Selu>, kWidensHalves},
    {"Softplus", kActivationArgs, kFloatT, Pointwise<Softplus>, kWidensHalves},
    {"Softsign", kActivationArgs, kFloatT, Pointwise<Softsign>, kWidensHalves},
    {"BiasAdd", kBiasArgs, "T: {numeric, complex}; data_format: 'NHWC'|'NCHW' = 'NHWC'",
     LowerBiasAdd},
    {"BiasAddV1", kBiasArgs, "T: {numeric, complex}", LowerBiasAdd},
    {"Softmax", "logits: T -> softmax: T", kFloatT, LowerSoftmax, kWidensHalves},
    {"LogSoftmax", "logits: T -> logsoftmax: T", kFloatT, LowerLogSoftmax, kWidensHalves},
    {"SoftmaxCrossEntropyWithLogits", "features: T, labels: T -> loss: T, backprop: T", kFloatT,
     LowerCrossEntropy, kWidensHalves},
    {"SparseSoftmaxCrossEntropyWithLogits", "features: T, labels: Tlabels -> loss: T, backprop: T",
     "T: {floats}; Tlabels: {index} = int64", LowerSparseCrossEntropy, kWidensHalves},
    {"InTopK", "predictions: float32, targets: T -> precision: bool", "T: {index} = int32; k: int",
     LowerInTopK},
    {"InTopKV2", "predictions: float32, targets: T, k: T -> precision: bool", "T: {index} = int32",
     LowerInTopK},
};

}  // namespace

OpTable NnOps() { return kOps; }

}  // namespace kiln
