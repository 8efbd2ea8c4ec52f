// The quantized layers of TFLite models. Their other ops are imported as TensorFlow's, between
// _LiteDequantize and _LiteQuantize, and fuse with those.
#include <algorithm>

#include "compiler/ops/array_support.h"
#include "compiler/ops/lite_codes.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/resample.h"
#include "compiler/ops/sliding.h"

namespace kiln {
namespace {

// The attributes `scales` and `zeros`, in dims that broadcast against `x`.
std::pair<Value, Value> ScalesAndZeros(OpContext& op, Value x) {
  const Value scales = FloatVector(op.builder(), op.Get<std::vector<float>>("scales"));
  const Value zeros = op.builder().Vector(DType::kF32, op.Ints("zeros"));
  const auto along = [&](const char* name, Value values) {
    return AlongAxis(op, name, values, x, values.size() == 1 ? -1 : op.Int("axis"));
  };
  return {along("scales", scales), along("zeros", zeros)};
}

void LowerDequantize(OpContext& op) {
  const Value codes = op.Input(0);
  const auto [scale, zero] = ScalesAndZeros(op, codes);
  const Value origin = codes.dtype() == DType::kI8 ? zero + 128 : zero;
  op.Output(0, (Convert(AsUnsigned(codes), DType::kF32) - origin) * scale);
}

void LowerQuantize(OpContext& op) {
  const DType dtype = op.OutputType(0);
  const auto [scale, zero] = ScalesAndZeros(op, op.Input(0));
  op.Output(0,
            ToCodes(op.Input(0), 1 / scale, zero, {dtype, LowestCode(dtype), HighestCode(dtype)}));
}

// What a dynamic-range layer would see of its input, for one that computes in float.
void LowerRoundDynamically(OpContext& op) {
  const Value x = op.Input(0, MinRank(1));
  const auto [codes, scale] = QuantizeDynamically(x, AxisRange(1, x.rank()), /*asymmetric=*/true);
  op.Output(0, Convert(Convert(codes.bytes, DType::kI32) - codes.zero, DType::kF32) * scale);
}

// TFLite finds the positions in signed codes in 1024ths, so that they drift from the exact ones.
Value Interpolate(OpContext& op, Value x, int64_t axis, int64_t size) {
  constexpr int64_t kOne = 1024;
  const int64_t ends = op.Bool("align_corners") && size > 1 ? 1 : 0;
  const int64_t step = (kOne * (x.dim(axis) - ends) + (size - ends) / 2) / (size - ends);
  const int64_t first = op.Bool("half_pixel_centers") ? step / 2 - kOne / 2 : 0;
  const Value position = Max(op.builder().Iota({DType::kI64, {size}}, 0) * step + first, 0);
  const Value below = GatherAxis(x, axis, position / kOne);
  const Value above = GatherAxis(x, axis, position / kOne + 1);
  const Value share = Convert(position & (kOne - 1), DType::kF32) * (1.0 / kOne);
  return Lerp(below, above, BroadcastAlong(share, below.dims(), {axis}));
}

void LowerResize(OpContext& op) {
  Value x = op.Input(0, Rank(4));
  const Dims size = op.IntsInput(1);
  if (!op.ok()) return;
  if (size.size() != 2 || std::min({size[0], size[1], x.dim(1), x.dim(2)}) < 1 ||
      std::max(x.dim(1), x.dim(2)) > INT32_MAX) {
    return op.Invalid("expected a height and a width, before and after, got %s and %s",
                      Print(x.type()), Print(size));
  }
  for (const int axis : {1, 2}) x = Interpolate(op, x, axis, size[axis - 1]);
  op.Output(0, x);
}

Value Zero(OpContext& op, const char* name) {
  return op.builder().IntScalar(DType::kI32, op.Int(name));
}

using Product = absl::FunctionRef<Value(Codes x, Codes weights, Operand bias)>;

// A float input is quantized now, a part with all of `axes` at a time, and gives a float.
void OutputLayer(OpContext& op, Value x, DimSpan axes, Product product) {
  const Codes weights{op.Input(1), Zero(op, "weights_zero")};
  const Value scales = FloatVector(op.builder(), op.Get<std::vector<float>>("scales"));
  if (IsFloat(x.dtype()) != IsFloat(op.OutputType(0)) || op.num_inputs() > 3) {
    return op.Invalid("expected floats or codes on both sides, and at most one bias");
  }
  if (IsFloat(x.dtype())) {
    const auto [codes, scale] = QuantizeDynamically(x, axes, op.Bool("asymmetric"));
    return op.Output(0, Convert(product(codes, weights, 0), DType::kF32) * (scale * scales));
  }
  const Value sums = product({x, Zero(op, "input_zero")}, weights,
                             op.num_inputs() > 2 ? Operand(op.Input(2, Rank(1))) : 0);
  op.Output(0, ToCodes(Convert(sums, DType::kF32), scales, Zero(op, "output_zero"),
                       {op.OutputType(0), op.Int("low"), op.Int("high")}));
}

void LowerMatMul(OpContext& op) { OutputLayer(op, op.Input(0, MinRank(2)), {-1}, ByteDot); }

void LowerConv(OpContext& op) {
  const Value image = op.Input(0, Rank(4));
  const Value filter = op.Input(1, Rank(4));
  if (!op.ok()) return;
  const Sliding sliding = Slide(op, Middle(image.dims()), {filter.dim(0), filter.dim(1)},
                                PerSpatialAxis(op, "strides", op.Ints("strides"), 2),
                                PerSpatialAxis(op, "dilations", op.Ints("dilations"), 2));
  OutputLayer(op, PadImage(image, sliding, op.Int("input_zero")), {1, 2, 3},
              [&](Codes x, Codes weights, Operand bias) {
                return ByteConv(x, weights, sliding.stride, sliding.dilation, bias);
              });
}

#define KILN_SCALES "scales: floats; zeros: ints; axis: int = 0"
// `scales` take the sums to the output's steps, or for a float input are those of the weights.
#define KILN_LAYER                                                                               \
  "T: {int8, uint8, float32}; Tweights: {int8, uint8}; Tout: {int8, uint8, int16, float32}; N: " \
  "int; "                                                                                        \
  "scales: floats; input_zero: int = 0; weights_zero: int = 0; output_zero: int = 0; "           \
  "low: int = 0; high: int = 0; asymmetric: bool = false"
constexpr char kLayerArgs[] = "input: T, weights: Tweights, bias: N*int32 -> output: Tout";

constexpr OpDef kOps[] = {
    {"_LiteDequantize", "input: T -> output: float32", "T: {ints}; " KILN_SCALES, LowerDequantize},
    {"_LiteQuantize", "input: float32 -> output: Tout",
     "Tout: {int8, uint8, int16, uint16}; " KILN_SCALES, LowerQuantize},
    {"_LiteRoundDynamically", "input: float32 -> output: float32", "", LowerRoundDynamically},
    {"_LiteResize", "input: float32, const size: int32 -> output: float32",
     "align_corners: bool; half_pixel_centers: bool", LowerResize},
    {"_LiteMatMul", kLayerArgs, KILN_LAYER, LowerMatMul, kHeavy},
    {"_LiteConv", kLayerArgs,
     KILN_LAYER "; strides: ints; dilations: ints; padding: 'SAME'|'VALID'", LowerConv, kHeavy},
};

}  // namespace

OpTable LiteOps() { return kOps; }

}  // namespace kiln
