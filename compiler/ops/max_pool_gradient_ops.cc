// The gradients of max pooling and dilation. Each window's cotangent goes to one element, by
// TensorFlow's rules for ties and NaN. That is a mask over the windows, which are then added back
// into an image.
#include <vector>

#include "compiler/ops/array_support.h"
#include "compiler/ops/backprop.h"
#include "compiler/ops/gradient_rules.h"
#include "compiler/ops/pointwise.h"
#include "compiler/ops/sliding.h"
#include "compiler/passes/derivatives.h"

namespace kiln {
namespace {

using enum Prim;

// The windows over one image, with channels last.
class Windowed {
 public:
  Windowed(Value image, const Sliding& sliding)
      : image_(image), sliding_(sliding), values_(Patches(image, sliding, 0)) {}

  Value values() const { return values_; }

  // Whether each element is part of the image, and not of its padding.
  Value Inside() const {
    const TensorType pixels{DType::kBool, Framed(1, Middle(image_.dims()), 1)};
    return Patches(image_.builder().Full(pixels, 1), sliding_, 0);
  }

  // A value per window, beside each of its elements.
  Value Each(Value per_window) const {
    return Reshape(per_window, Join(per_window.dims(), Dims(sliding_.window.size(), 1)));
  }

  // Keeps only the first true element of each window.
  Value First(Value mask) const {
    if (!mask.builder().ok()) return mask;
    const int64_t size = NumElements(sliding_.window);
    const Value tap = Reshape(Coordinates(mask.builder(), {size}, 0), sliding_.window);
    return Eq(tap, Each(ReducePatches(kMin, Select(mask, tap, size))));
  }

  Value FirstMaximum(Value scores) const {
    return First(Inside() & Eq(scores, Each(ReducePatches(kMax, scores))));
  }

  // Gives each window's cotangent to its `chosen` elements.
  Value Route(Value chosen, Value cotangent) const {
    const Value shares = BroadcastTo(Select(chosen, Each(cotangent), 0), values_.dims());
    return Pullback({values_}, {shares}, {image_})[0];
  }

 private:
  Value image_;
  Sliding sliding_;
  Value values_;
};

// The window and strides are attributes, or else the last two inputs.
Sliding SlideMaxPool(OpContext& op, Value image) {
  if (op.HasAttr("ksize")) return SlidePool(op, image, op.Ints("ksize"), op.Ints("strides"));
  const int last = op.num_inputs() - 1;
  return SlidePool(op, image, op.IntsInput(last - 1), op.IntsInput(last));
}

void RequirePooled(OpContext& op, Value image, const Sliding& sliding, Value pooled) {
  if (const Dims dims = Framed(image.dim(0), sliding.count, image.dim(-1)); pooled.dims() != dims) {
    op.Invalid("expected a pooled shape of %s with channels last, got %s", Print(dims),
               Print(pooled.dims()));
  }
}

// The forward op's result is not read, but worked out again.
void LowerMaxPoolGrad(OpContext& op) {
  RequireSameShape(op, "orig_output and grad", op.Input(1), op.Input(2));
  const bool is_v2 = !op.HasAttr("ksize");
  std::vector<ForwardInput> inputs = {op.Input(0)};
  if (is_v2) inputs.insert(inputs.end(), {op.ConstantInput(3), op.ConstantInput(4)});
  op.Output(0, InputGradient(op, is_v2 ? "MaxPoolV2" : "MaxPool", inputs, 0, op.Input(2)));
}

// Here it is read, and every element that is close to it gets the whole cotangent.
void LowerMaxPool3DGrad(OpContext& op) {
  const Value image = ToChannelsLast(op, op.Input(0, Rank(5)));
  const Value pooled = ToChannelsLast(op, op.Input(1, Rank(5)));
  const Value g = ToChannelsLast(op, op.Input(2, Rank(5)));
  if (!op.ok()) return;
  const Sliding sliding = SlideMaxPool(op, image);
  for (Value each : {pooled, g}) RequirePooled(op, image, sliding, each);
  const Windowed windows(image, sliding);
  const Value is_close = Abs(windows.values() - windows.Each(pooled)) < 1e-5;
  op.Output(0, FromChannelsLast(op, windows.Route(is_close, g)));
}

// Takes from `grad` the first element of each window at which the image equals the forward result.
template <int kSpatial>
void LowerMaxPoolGradGrad(OpContext& op) {
  const Value image = ToChannelsLast(op, op.Input(0, Rank(kSpatial + 2)));
  const Value pooled = ToChannelsLast(op, op.Input(1, Rank(kSpatial + 2)));
  RequireSameShape(op, "orig_input and grad", op.Input(0), op.Input(2));
  if (!op.ok()) return;
  const Sliding sliding = SlideMaxPool(op, image);
  RequirePooled(op, image, sliding, pooled);
  const Windowed windows(image, sliding);
  if (!op.ok()) return;
  const Value chosen = windows.First(windows.Inside() & Eq(windows.values(), windows.Each(pooled)));
  const Value g = Patches(ToChannelsLast(op, op.Input(2)), sliding, 0);
  op.Output(0, FromChannelsLast(op, ReducePatches(kAdd, Select(chosen, g, 0))));
}

void LowerMaxPoolGradWithArgmax(OpContext& op) {
  const Value image = op.Input(0, Rank(4));
  const Value g = op.Input(1);
  Value index = Convert(op.Input(2), DType::kI64);
  if (!op.ok()) return;
  const Sliding sliding = SlideMaxPool(op, image);
  for (Value each : {g, index}) RequirePooled(op, image, sliding, each);
  if (!op.ok()) return;
  const int64_t per_image = NumElements(DimSpan(image.dims()).subspan(1));
  const Value start = op.builder().Iota(index.type(), 0) * per_image;
  if (op.Bool("include_batch_in_index")) index = index - start;
  CheckInRange(op, index, per_image, "positions within an image");
  const Value zeros = op.builder().Full({g.dtype(), {image.size()}}, 0);
  op.Output(0, Reshape(Scatter(zeros, g, {start + index}, kAdd), image.dims()));
}

template <int kWanted>
void LowerDilationBackprop(OpContext& op) {
  op.Output(0, InputGradient(op, "Dilation2D", {op.Input(0), op.Input(1)}, kWanted, op.Input(2)));
}

constexpr char kArgs[] = "orig_input: T, orig_output: T, grad: T -> output: T";
constexpr char kArgsV2[] =
    "orig_input: T, orig_output: T, grad: T, const ksize: int32, const strides: int32 -> output: T";
constexpr char kAttrsV2[] =
    "T: {floats, signed, uint8, uint16} = float32; padding: 'SAME'|'VALID'; "
    "data_format: 'NHWC'|'NCHW' = 'NHWC'";
constexpr char kDilationAttrs[] =
    "T: {numeric}; strides: ints; rates: ints; padding: 'SAME'|'VALID'";

constexpr OpDef kOps[] = {
    {"MaxPoolGrad", kArgs,
     "T: {floats, signed, uint8, uint16} = float32; ksize: ints; strides: ints; "
     "padding: 'SAME'|'VALID'|'EXPLICIT'; explicit_paddings: ints = []; "
     "data_format: 'NHWC'|'NCHW' = 'NHWC'",
     LowerMaxPoolGrad},
    {"MaxPoolGradV2", kArgsV2, kAttrsV2, LowerMaxPoolGrad},
    {"MaxPool3DGrad", "orig_input: T, orig_output: T, grad: T -> output: T",
     "T: {float32, bfloat16} = float32; ksize: ints; strides: ints; padding: 'SAME'|'VALID'; "
     "data_format: 'NDHWC'|'NCDHW' = 'NDHWC'",
     LowerMaxPool3DGrad, kWidensHalves},
    {"MaxPoolGradWithArgmax", "shape input: T, grad: T, argmax: Targmax -> output: T",
     "T: {numeric}; Targmax: {index}; ksize: ints; strides: ints; padding: 'SAME'|'VALID'; "
     "include_batch_in_index: bool = false",
     LowerMaxPoolGradWithArgmax},
    {"MaxPoolGradGrad", kArgs,
     "T: {numeric}; ksize: ints; strides: ints; padding: 'SAME'|'VALID'; "
     "data_format: 'NHWC'|'NCHW' = 'NHWC'",
     LowerMaxPoolGradGrad<2>},
    {"MaxPoolGradGradV2", kArgsV2, kAttrsV2, LowerMaxPoolGradGrad<2>},
    {"MaxPool3DGradGrad", kArgs,
     "T: {float32}; ksize: ints; strides: ints; padding: 'SAME'|'VALID'; "
     "data_format: 'NDHWC'|'NCDHW' = 'NDHWC'",
     LowerMaxPoolGradGrad<3>},
    {"Dilation2DBackpropInput", "input: T, filter: T, out_backprop: T -> in_backprop: T",
     kDilationAttrs, LowerDilationBackprop<0>},
    {"Dilation2DBackpropFilter", "input: T, filter: T, out_backprop: T -> filter_backprop: T",
     kDilationAttrs, LowerDilationBackprop<1>},
};

Value Extreme(Prim combiner, Value like) {
  return like.builder().Constant(IdentityOf(combiner == kMax ? kMin : kMax, like.dtype()));
}

}  // namespace

// TensorFlow takes a window's first element, and then each that is greater. So the first of equal
// maxima wins, and NaN wins only if it comes first.
Value MaxPoolGradient(OpContext& op, int /*wanted*/, Value cotangent) {
  const Value image = ToChannelsLast(op, op.Input(0));
  const Windowed windows(image, SlideMaxPool(op, image));
  if (!op.ok()) return image;
  const Value x = windows.values();
  const Value for_nan = Select(windows.First(windows.Inside()), Extreme(kMax, x), Extreme(kMin, x));
  const Value scores = Select(windows.Inside() & ~IsNan(x), x, for_nan);
  return FromChannelsLast(
      op, windows.Route(windows.FirstMaximum(scores), ToChannelsLast(op, cotangent)));
}

Value DilationGradient(OpContext& op, int wanted, Value cotangent) {
  const Value image = op.Input(0);
  const Value filter = op.Input(1);
  const Windowed windows(image, SlideAtRates(op, image, {filter.dim(0), filter.dim(1)}));
  const Value sums = windows.values() + MoveAxis(filter, -1, 0);
  const Value chosen =
      windows.FirstMaximum(Select(windows.Inside() & ~IsNan(sums), sums, Extreme(kMin, sums)));
  if (wanted == 0) return windows.Route(chosen, cotangent);
  return MoveAxis(ReduceSum(Select(chosen, windows.Each(cotangent), 0), {0, 1, 2}), 0, -1);
}

OpTable MaxPoolGradientOps() { return kOps; }

}  // namespace kiln
