// Pooling, and the other ops that read an image window by window.
#include <algorithm>
#include <limits>

#include "compiler/ops/op_context.h"
#include "compiler/ops/sliding.h"

namespace kiln {
namespace {

using enum Prim;

Value ImageInput(OpContext& op, int spatial) {
  if (op.HasAttr("data_format") && op.String("data_format") == "NCHW_VECT_C") {
    op.Unimplemented("data_format NCHW_VECT_C");
  }
  return ToChannelsLast(op, op.Input(0, Rank(spatial + 2)));
}

// What TensorFlow's maxima start from: the lowest finite value.
Value LowestFinite(Value like) {
  Builder& builder = like.builder();
  switch (like.dtype()) {  // clang-format off
    case DType::kF64: return builder.Scalar(DType::kF64, std::numeric_limits<double>::lowest());
    case DType::kF32: return builder.Scalar(DType::kF32, std::numeric_limits<float>::lowest());
    case DType::kF16: return builder.Scalar(DType::kF16, -0x1.ffcp15);
    case DType::kBF16: return builder.Scalar(DType::kBF16, -0x1.fep127);
    default: return builder.Constant(IdentityOf(kMax, like.dtype()));
  }  // clang-format on
}

// How many channels a 2-D window spans. If several, it must take each run of channels once, and no
// neighbouring pixels.
int64_t ChannelRun(OpContext& op, Value image, DimSpan ksize, DimSpan strides) {
  const Dims window = PerAxis(op, "ksize", ksize, 2);
  const int64_t run = window.back();
  if (run > 1 && (window != Dims{1, 1, 1, run} || window != PerAxis(op, "strides", strides, 2) ||
                  image.dim(-1) % run != 0)) {
    op.Invalid("expected a window over channels alone, equal to its stride and dividing %d",
               image.dim(-1));
  }
  return run;
}

void MaxPool(OpContext& op, int spatial, DimSpan ksize, DimSpan strides) {
  const Value image = ImageInput(op, spatial);
  const int64_t run = spatial == 2 ? ChannelRun(op, image, ksize, strides) : 1;
  if (!op.ok()) return;
  if (run > 1) {
    const Dims runs = Join(DimSpan(image.dims()).first(3), {image.dim(3) / run, run});
    return op.Output(0, FromChannelsLast(op, ReduceMax(Reshape(image, runs), {-1})));
  }
  const Value lowest = LowestFinite(image);
  const Value patches = Patches(image, SlidePool(op, image, ksize, strides), lowest);
  // TensorFlow's pools skip NaN.
  const Value ordered =
      IsFloat(image.dtype()) ? Select(patches > lowest, patches, lowest) : patches;
  op.Output(0, FromChannelsLast(op, ReducePatches(kMax, ordered)));
}

template <int kSpatial>
void LowerMaxPool(OpContext& op) {
  MaxPool(op, kSpatial, op.Ints("ksize"), op.Ints("strides"));
}

void LowerMaxPoolV2(OpContext& op) { MaxPool(op, 2, op.IntsInput(1), op.IntsInput(2)); }

// TensorFlow takes a window's first element, and then each that is greater. So the first of equal
// maxima wins, and NaN wins only if it comes first.
void LowerMaxPoolWithArgmax(OpContext& op) {
  const Value image = ImageInput(op, 2);
  DimSpan ksize = op.Ints("ksize");
  DimSpan strides = op.Ints("strides");
  // TensorFlow checks a window over channels here too, but then pools each channel alone.
  const Dims ones(4, 1);
  if (ChannelRun(op, image, ksize, strides) > 1) ksize = strides = ones;
  if (!op.ok()) return;
  const Sliding sliding = SlidePool(op, image, ksize, strides);
  const Value flat = Reshape(image, {image.size()});
  const Value position = Reshape(op.builder().Iota({DType::kI64, flat.dims()}, 0), image.dims());
  const Value positions = Patches(position, sliding, image.size());
  const Value least = op.builder().Constant(IdentityOf(kMax, image.dtype()));
  const Value values = Patches(Select(IsNan(image), least, image), sliding, least);
  const Value is_max = Eq(values, ReduceMax(values, {-2, -1}, kKeepDims));
  const Value first = ReducePatches(kMin, positions);
  const Value chosen = Select(IsNan(Gather(flat, {first})), first,
                              ReducePatches(kMin, Select(is_max, positions, image.size())));
  const int64_t per_image = NumElements(DimSpan(image.dims()).subspan(1));
  op.Output(0, Gather(flat, {chosen}));
  op.Output(1, Convert(op.Bool("include_batch_in_index") ? chosen : chosen % per_image,
                       op.OutputType(1)));
}

// How many elements of the image each window covers, in dims that broadcast against the result.
Value CoveredCounts(Value image, const Sliding& sliding) {
  Value counts = image.builder().Scalar(DType::kI64, 1);
  for (size_t i = 0; i < sliding.window.size(); ++i) {
    if (sliding.low[i] + sliding.high[i] == 0) {
      counts = counts * sliding.window[i];
      continue;
    }
    Dims dims(image.rank() - 1 - i, 1);
    dims[0] = sliding.count[i];
    const Value start =
        image.builder().Iota({DType::kI64, dims}, 0) * sliding.stride[i] - sliding.low[i];
    counts = counts * (Min(start + sliding.window[i], image.dims()[i + 1]) - Max(start, 0));
  }
  return Convert(counts, image.dtype());
}

template <int kSpatial>
void LowerAvgPool(OpContext& op) {
  const Value image = ImageInput(op, kSpatial);
  if (!op.ok()) return;
  const Sliding sliding = SlidePool(op, image, op.Ints("ksize"), op.Ints("strides"));
  const Value sums = ReducePatches(kAdd, Patches(image, sliding, 0));
  op.Output(0, FromChannelsLast(op, sums / CoveredCounts(image, sliding)));
}

void LowerDilation2D(OpContext& op) {
  const Value image = ImageInput(op, 2);
  const Value filter = op.Input(1, Rank(3));
  if (filter.dim(-1) != image.dim(-1)) {
    op.Invalid("expected a filter for %d channels, got %s", image.dim(-1), Print(filter.type()));
  }
  if (!op.ok()) return;
  const Sliding sliding = SlideAtRates(op, image, {filter.dim(0), filter.dim(1)});
  const Value pixels = op.builder().Full({DType::kBool, Framed(1, Middle(image.dims()), 1)}, 1);
  const Value sums = Patches(image, sliding, 0) + MoveAxis(filter, -1, 0);
  const Value lowest = LowestFinite(image);
  const Value valid = Patches(pixels, sliding, 0) & (sums > lowest);  // Not padding, and not NaN.
  op.Output(0, ReducePatches(kMax, Select(valid, sums, lowest)));
}

// Where undilated windows leave the end of an axis unread, TensorFlow's volume patches split that
// margin between both ends.
void CentreWindows(Value image, Sliding& sliding) {
  for (size_t i = 0; i < sliding.count.size(); ++i) {
    if (sliding.count[i] == 0) continue;
    const int64_t span = (sliding.count[i] - 1) * sliding.stride[i] + sliding.window[i];
    sliding.low[i] = (span - image.dims()[i + 1]) / 2;
  }
}

template <int kSpatial>
void LowerExtractPatches(OpContext& op) {
  const Value image = ImageInput(op, kSpatial);
  const Dims window = PerSpatialAxis(op, "ksizes", op.Ints("ksizes"), kSpatial);
  if (!op.ok()) return;
  Sliding sliding = SlideAtRates(op, image, window);
  if (kSpatial == 3 && op.String("padding") == "SAME") CentreWindows(image, sliding);
  const Value patches = MoveAxis(Patches(image, sliding, 0), kSpatial + 1, -1);
  if (!op.ok()) return;
  const int64_t depth = NumElements(window) * image.dim(-1);
  op.Output(0, Reshape(patches, Framed(image.dim(0), sliding.count, depth)));
}

constexpr char kArgs[] = "input: T -> output: T";
constexpr char kAttrs3D[] =
    "T: {float32, bfloat16}; ksize: ints; strides: ints; padding: 'SAME'|'VALID'; "
    "data_format: 'NDHWC'|'NCDHW' = 'NDHWC'";

constexpr OpDef kOps[] = {
    {"MaxPool", kArgs,
     "T: {floats, signed, uint8, uint16} = float32; ksize: ints; strides: ints; "
     "padding: 'SAME'|'VALID'|'EXPLICIT'; explicit_paddings: ints = []; "
     "data_format: 'NHWC'|'NCHW'|'NCHW_VECT_C' = 'NHWC'",
     LowerMaxPool<2>},
    {"MaxPoolV2", "input: T, const ksize: int32, const strides: int32 -> output: T",
     "T: {floats, signed, uint8, uint16} = float32; padding: 'SAME'|'VALID'; "
     "data_format: 'NHWC'|'NCHW'|'NCHW_VECT_C' = 'NHWC'",
     LowerMaxPoolV2},
    {"MaxPool3D", kArgs, kAttrs3D, LowerMaxPool<3>},
    {"MaxPoolWithArgmax", "input: T -> output: T, argmax: Targmax",
     "T: {numeric}; Targmax: {index} = int64; ksize: ints; strides: ints; "
     "padding: 'SAME'|'VALID'; include_batch_in_index: bool = false",
     LowerMaxPoolWithArgmax},
    {"AvgPool", "value: T -> output: T",
     "T: {floats}; ksize: ints; strides: ints; padding: 'SAME'|'VALID'; "
     "data_format: 'NHWC'|'NCHW' = 'NHWC'",
     LowerAvgPool<2>, kWidensHalves},
    {"AvgPool3D", kArgs, kAttrs3D, LowerAvgPool<3>, kWidensHalves},
    {"Dilation2D", "input: T, filter: T -> output: T",
     "T: {numeric}; strides: ints; rates: ints; padding: 'SAME'|'VALID'", LowerDilation2D},
    {"ExtractImagePatches", "images: T -> patches: T",
     "T: {numeric}; ksizes: ints; strides: ints; rates: ints; padding: 'SAME'|'VALID'",
     LowerExtractPatches<2>},
    {"ExtractVolumePatches", "input: T -> patches: T",
     "T: {numeric}; ksizes: ints; strides: ints; padding: 'SAME'|'VALID'", LowerExtractPatches<3>},
};

}  // namespace

OpTable PoolOps() { return kOps; }

}  // namespace kiln
