// TensorFlow's uniform quantization, in which a tensor has scales and zero points: one of each, or
// one for each index of an axis.
#include <algorithm>
#include <string>

#include "compiler/ops/general_conv.h"
#include "compiler/ops/quantization.h"
#include "proto/xla.pb.h"

namespace kiln {
namespace {

// Both broadcast against their tensor.
struct Uniform {
  Value scale;
  Value zero;
};

// Of `x`, from the arguments and attributes whose names start with `prefix`.
Uniform UniformOf(OpContext& op, const std::string& prefix, Value x) {
  const int64_t axis = op.Int(prefix + "quantization_axis");
  const auto along = [&](const std::string& name) {
    const Value values = op.Inputs(name)[0];
    op.builder().Fail(CheckRank(name, Rank(axis == -1 ? 0 : 1), values.type()));
    return AlongAxis(op, name, values, x, axis);
  };
  const Uniform uniform{along(prefix + "scales"), along(prefix + "zero_points")};
  op.Check(uniform.scale > 0, "expected positive " + prefix + "scales, got {}", {uniform.scale});
  return uniform;
}

Value Clamped(OpContext& op, const std::string& prefix, Value codes) {
  const Value limited = Max(Min(codes, op.Int(prefix + "quantization_max_val")),
                            op.Int(prefix + "quantization_min_val"));
  return Convert(limited, op.OutputType(0));
}

// int32 `x` times a positive float64, which is first rounded to 31 bits.
Value Rescale(Value x, Value multiplier) {
  constexpr int64_t kOne = int64_t{1} << 52;
  const Value bits = Bitcast(multiplier, DType::kI64);
  const Value exponent = (bits >> 52) - 1022;
  const Value fraction = (((bits & (kOne - 1)) | kOne) + (1 << 21)) >> 22;
  const Value fixed = Select(exponent < -31, 0, Select(exponent > 30, INT32_MAX, fraction));
  const Value shift = 31 - Clamp(exponent, -31, 30);
  const Value scaled = (Convert(x, DType::kI64) * fixed + (1 << (shift - 1))) >> shift;
  return Convert(Clamp(scaled, INT32_MIN, INT32_MAX), DType::kI32);
}

Value Centred(Value codes, const Uniform& uniform) {
  return Convert(codes, DType::kI32) - uniform.zero;
}

// One step of `sums` stands for the float64 `scale`.
void OutputSums(OpContext& op, Value sums, Value scale) {
  const Uniform to = UniformOf(op, "output_", sums);
  op.Output(0, Clamped(op, "output_", Rescale(sums, scale / Double(to.scale)) + to.zero));
}

void LowerQuantize(OpContext& op) {
  const Value x = op.Input(0);
  const Uniform to = UniformOf(op, "", x);
  op.Output(0, Clamped(op, "", Convert(RoundHalfUp(x * (1 / to.scale)), DType::kI32) + to.zero));
}

void LowerDequantize(OpContext& op) {
  const Uniform from = UniformOf(op, "", op.Input(0));
  op.Output(0, Convert(Centred(op.Input(0), from), DType::kF32) * from.scale);
}

void LowerRequantize(OpContext& op) {
  const Uniform from = UniformOf(op, "input_", op.Input(0));
  OutputSums(op, Centred(op.Input(0), from), Double(from.scale));
}

void LowerAdd(OpContext& op) {
  const Uniform to = UniformOf(op, "output_", op.Input(0) + op.Input(1));
  const auto rescaled = [&](int index, const char* prefix) {
    const Uniform from = UniformOf(op, prefix, op.Input(index));
    return Rescale(Centred(op.Input(index), from), Double(from.scale) / Double(to.scale));
  };
  const Value lhs = rescaled(0, "lhs_");
  op.Output(0, Clamped(op, "output_", lhs + rescaled(1, "rhs_") + to.zero));
}

void LowerClip(OpContext& op) {
  const Value x = op.Input(0);
  const int64_t axis = op.Int("quantization_axis");
  const Value min = AlongAxis(op, "min", op.Input(1), x, axis);
  op.Output(0, Clamp(x, min, AlongAxis(op, "max", op.Input(2), x, axis)));
}

bool IsHybrid(OpContext& op) { return IsFloat(op.OutputType(0)); }

// The left side of a product. A float is quantized now, with a range for each row or image.
struct Left {
  Codes codes;
  Value scale;
};

Left LeftOf(OpContext& op, Value x) {
  if (!IsHybrid(op)) {
    if (op.Int("lhs_quantization_axis") != -1) op.Invalid("expected lhs to have one scale");
    const Uniform uniform = UniformOf(op, "lhs_", x);
    return {{x, uniform.zero}, uniform.scale};
  }
  const DynamicRange range = AsymmetricRange(x, AxisRange(1, x.rank()), DType::kF32);
  const Value codes = Convert(RoundHalfUp(x * range.inverse), DType::kI32) + range.zero;
  return {{Convert(Clamp(codes, -128, 127), DType::kI8), range.zero}, range.scale};
}

// As vectors along the features of the result.
Uniform RightOf(OpContext& op, int64_t feature_axis) {
  if (const int64_t axis = op.Int("rhs_quantization_axis"); axis != -1 && axis != feature_axis) {
    op.Invalid("expected an rhs_quantization_axis of -1 or %d, got %d", feature_axis, axis);
  }
  const auto [scale, zero] = UniformOf(op, "rhs_", op.Input(1));
  return {Reshape(scale, {scale.size()}), Reshape(zero, {zero.size()})};
}

void OutputProduct(OpContext& op, Value sums, Value left_scale, Value right_scale,
                   absl::FunctionRef<Value(Value)> arrange) {
  if (IsHybrid(op)) {
    return op.Output(0, arrange(Convert(sums, DType::kF32) * left_scale * right_scale));
  }
  const Value scale = Reshape(Double(left_scale) * Double(right_scale),
                              Join(Dims(std::max(sums.rank() - 1, 0), 1), right_scale.dims()));
  OutputSums(op, arrange(sums), arrange(scale));
}

void LowerDot(OpContext& op) {
  const Left left = LeftOf(op, op.Input(0, Rank(2)));
  const Uniform right = RightOf(op, 1);
  OutputProduct(op, ByteDot(left.codes, {op.Input(1, Rank(2)), right.zero}), left.scale,
                right.scale, std::identity());
}

GeneralConv AxesOf(OpContext& op, int rank) {
  proto::UniformConvolutionDimensionNumbers numbers;
  if (!numbers.ParseFromString(op.String("dimension_numbers"))) {
    op.Invalid("dimension_numbers is malformed");
  }
  if (!op.String("dimension_numbers").empty()) return GeneralConv::WithAxes(numbers);
  const Dims image = Join(Join({0}, AxisRange(2, rank)), {1});
  return {image, Join(AxisRange(2, rank), {1, 0}), image};
}

GeneralConv GeometryOf(OpContext& op, Value image, Value filter) {
  const int spatial = std::max(image.rank() - 2, 0);
  const auto steps = [&](const char* name) {
    return op.Ints(name).empty() ? Dims(spatial, 1) : Join(op.Ints(name), {});
  };
  GeneralConv conv = AxesOf(op, spatial + 2);
  conv.stride = steps("window_strides");
  conv.image_dilation = steps("lhs_dilation");
  conv.filter_dilation = steps("rhs_dilation");
  conv.low = conv.high = Dims(spatial, 0);
  conv.feature_groups = op.Int("feature_group_count");
  conv.batch_groups = op.Int("batch_group_count");
  conv.Check(op, image, filter);
  const DimSpan pairs = op.Ints("explicit_padding");
  if (pairs.size() != (op.String("padding") == "EXPLICIT" ? 2 * spatial : 0)) {
    op.Invalid("expected explicit_padding only with EXPLICIT, two an axis; got %s", Print(pairs));
  }
  for (size_t i = 0; op.ok() && i < spatial; ++i) {
    if (!pairs.empty())
      std::tie(conv.low[i], conv.high[i]) = std::pair(pairs[2 * i], pairs[2 * i + 1]);
    if (op.String("padding") != "SAME") continue;
    using Wide = __int128;
    const Wide extent = Wide{image.dim(conv.image_axes[i + 1]) - 1} * conv.image_dilation[i] + 1;
    const Wide span = Wide{filter.dim(conv.filter_axes[i]) - 1} * conv.filter_dilation[i] + 1;
    const auto needed = static_cast<int64_t>(
        std::clamp<Wide>(span - 1 - (extent - 1) % conv.stride[i], 0, INT64_MAX));
    conv.low[i] = needed / 2;
    conv.high[i] = needed - needed / 2;
  }
  return conv;
}

void LowerConvolution(OpContext& op) {
  const Value image = op.Input(0, MinRank(2));
  const GeneralConv conv = GeometryOf(op, image, op.Input(1));
  if (IsHybrid(op) && conv.batch_groups > 1) op.Unimplemented("a hybrid with batch groups");
  if (!op.ok()) return;
  // Padding a float with 0 changes no range, and gives each image its own zero point.
  const Value filler = IsHybrid(op) ? op.builder().Scalar(DType::kF32, 0)
                                    : Convert(Reshape(op.Input(3), {}), DType::kI8);
  const Left left = LeftOf(op, conv.ArrangeImage(image, filler));
  const Uniform right = RightOf(op, conv.filter_axes.back());
  const Value sums = ByteConv(left.codes, {conv.ArrangeFilter(op.Input(1)), right.zero},
                              conv.stride, conv.filter_dilation);
  OutputProduct(op, sums, left.scale, right.scale, [&](Value x) { return conv.ArrangeResult(x); });
}

#define KILN_SCALES(prefix) prefix "scales: float32, " prefix "zero_points: int32"
#define KILN_AXIS(prefix) prefix "quantization_axis: int = -1; "
#define KILN_LIMITS(prefix) \
  KILN_AXIS(prefix) prefix "quantization_min_val: int; " prefix "quantization_max_val: int; "
#define KILN_THREE_SCALES KILN_SCALES("lhs_") ", " KILN_SCALES("rhs_") ", " KILN_SCALES("output_")
#define KILN_THREE_AXES KILN_AXIS("lhs_") KILN_AXIS("rhs_") KILN_LIMITS("output_")
#define KILN_PRODUCT KILN_THREE_AXES "Tin: {qint8}; Tout: {qint32}; "
#define KILN_HYBRID KILN_AXIS("rhs_") "Tlhs: {float32}; Trhs: {qint8}; Tout: {float32}; "
#define KILN_WINDOW                                                                              \
  "window_strides: ints = []; padding: 'SAME'|'VALID'|'EXPLICIT'; explicit_padding: ints = []; " \
  "lhs_dilation: ints = []; rhs_dilation: ints = []; batch_group_count: int = 1; "               \
  "feature_group_count: int = 1; dimension_numbers: string = ''"
constexpr char kOneArg[] = "input: Tin, " KILN_SCALES("") " -> output: Tout";
constexpr char kProductArgs[] = "lhs: Tin, rhs: Tin, " KILN_THREE_SCALES " -> output: Tout";
constexpr char kHybridArgs[] = "lhs: Tlhs, rhs: Trhs, " KILN_SCALES("rhs_") " -> output: Tout";

constexpr OpDef kOps[] = {
    {"UniformQuantize", kOneArg, KILN_LIMITS("") "Tin: {float32}; Tout: {qint8, quint8, qint32}",
     LowerQuantize},
    {"UniformDequantize", kOneArg, KILN_AXIS("") "Tin: {qint8, quint8, qint32}; Tout: {float32}",
     LowerDequantize},
    {"UniformRequantize",
     "input: Tin, " KILN_SCALES("input_") ", " KILN_SCALES("output_") " -> output: Tout",
     KILN_AXIS("input_") KILN_LIMITS("output_") "Tin: {qint8, qint32}; Tout: {qint8, qint32}",
     LowerRequantize},
    {"UniformQuantizedAdd", "lhs: T, rhs: T, " KILN_THREE_SCALES " -> output: T",
     KILN_THREE_AXES "T: {qint32}", LowerAdd},
    {"UniformQuantizedClipByValue", "operand: T, min: T, max: T, " KILN_SCALES("") " -> output: T",
     KILN_AXIS("") "T: {qint32}", LowerClip},
    {"UniformQuantizedDot", kProductArgs, KILN_PRODUCT, LowerDot, kHeavy},
    {"UniformQuantizedDotHybrid", kHybridArgs, KILN_HYBRID, LowerDot, kHeavy},
    {"UniformQuantizedConvolution", kProductArgs, KILN_PRODUCT KILN_WINDOW, LowerConvolution,
     kHeavy},
    {"UniformQuantizedConvolutionHybrid", kHybridArgs, KILN_HYBRID KILN_WINDOW, LowerConvolution,
     kHeavy},
};

}  // namespace

OpTable UniformOps() { return kOps; }

}  // namespace kiln
