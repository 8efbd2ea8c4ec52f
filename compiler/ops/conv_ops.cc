// Convolutions, forward and transposed.
#include "compiler/ops/op_context.h"
#include "compiler/ops/sliding.h"
#include "compiler/passes/transposed_conv.h"

namespace kiln {
namespace {

// Checks `filter` against an image of `dims`, and gives the way it slides.
Sliding SlideFilter(OpContext& op, DimSpan dims, Value filter) {
  if (!op.ok()) return {};
  const int spatial = filter.rank() - 2;
  const int64_t depth = filter.dim(-2);
  const int64_t channels = dims.back();
  if (filter.size() == 0)
    op.Invalid("expected a filter with elements, got %s", Print(filter.type()));
  if (op.ok() &&
      (channels == 0 || channels % depth != 0 || filter.dim(-1) % (channels / depth) != 0)) {
    op.Invalid("expected a filter for equal groups of %d channels, got %s", channels,
               Print(filter.type()));
  }
  const Dims stride = PerSpatialAxis(op, "strides", op.Ints("strides"), spatial);
  // Only the op named Conv may leave the list empty.
  const Dims dilation = op.Ints("dilations").empty() && op.HasAttr("batch_dims")
                            ? Dims(spatial, 1)
                            : PerSpatialAxis(op, "dilations", op.Ints("dilations"), spatial);
  return Slide(op, Middle(dims), DimSpan(filter.dims()).first(spatial), stride, dilation);
}

// Takes and gives channels last.
Value Convolve(OpContext& op, Value image, Value filter) {
  const Sliding sliding = SlideFilter(op, image.dims(), filter);
  if (!op.ok()) return image;
  return Conv(PadImage(image, sliding, 0), filter, sliding.stride, sliding.dilation);
}

// A depthwise filter, [height, width, channels, multiplier], as one with a group per channel.
Value AsGrouped(OpContext& op, Value filter, int64_t channels) {
  if (filter.dim(2) != channels) {
    op.Invalid("expected a filter for %d channels, got %s", channels, Print(filter.type()));
  }
  const Dims stride = PerSpatialAxis(op, "strides", op.Ints("strides"), 2);
  if (stride[0] != stride[1]) op.Invalid("expected equal strides, got %s", Print(stride));
  return Reshape(filter, {filter.dim(0), filter.dim(1), 1, filter.dim(2) * filter.dim(3)});
}

template <int kRank>
void LowerConv(OpContext& op) {
  const Value image = ToChannelsLast(op, op.Input(0, Rank(kRank)));
  op.Output(0, FromChannelsLast(op, Convolve(op, image, op.Input(1, Rank(kRank)))));
}

void LowerDepthwiseConv(OpContext& op) {
  const Value image = ToChannelsLast(op, op.Input(0, Rank(4)));
  const Value filter = AsGrouped(op, op.Input(1, Rank(4)), image.dim(-1));
  op.Output(0, FromChannelsLast(op, Convolve(op, image, filter)));
}

// Any number of batch axes, and one to three spatial ones.
void LowerGeneralConv(OpContext& op) {
  const Value input = op.Input(0);
  const Value filter = op.Input(1, {3, 5});
  const int64_t batch_dims = op.Int("batch_dims");
  if (batch_dims < 0 || batch_dims != input.rank() - filter.rank() + 1) {
    op.Invalid("expected %d batch axes before the image, got %s for a filter of %s", batch_dims,
               Print(input.type()), Print(filter.type()));
  }
  if (!op.ok()) return;
  const DimSpan batch = DimSpan(input.dims()).first(batch_dims);
  const Value image = ToChannelsLast(
      op, Reshape(input, Join({NumElements(batch)}, DimSpan(input.dims()).subspan(batch_dims))));
  const Value y = FromChannelsLast(op, Convolve(op, image, filter));
  if (!op.ok()) return;
  if (const int64_t groups = op.Int("groups");
      groups != 1 && groups != image.dim(-1) / filter.dim(-2)) {
    return op.Invalid("expected a filter for %d groups, got %s", groups, Print(filter.type()));
  }
  op.Output(0, Reshape(y, Join(batch, DimSpan(y.dims()).subspan(1))));
}

// The dims of the image, with channels last, from `sizes` in the op's data format.
Dims ImageDims(OpContext& op, DimSpan sizes, int rank) {
  if (sizes.size() != rank || !ValidateDims(sizes).ok()) {
    op.Invalid("expected input_sizes to be a shape of rank %d, got %s", rank, Print(sizes));
    return Framed(1, {}, 1);
  }
  return IsChannelsFirst(op) ? Framed(sizes[0], sizes.subspan(2), sizes[1]) : Join(sizes, {});
}

void BackpropInput(OpContext& op, DimSpan dims, Value filter) {
  const Value y = ToChannelsLast(op, op.Input(2, Rank(filter.rank())));
  const Sliding sliding = SlideFilter(op, dims, filter);
  if (!op.ok()) return;
  if (const Dims expected = Framed(dims[0], sliding.count, filter.dim(-1)); y.dims() != expected) {
    return op.Invalid("expected out_backprop of shape %s with channels last, got %s",
                      Print(expected), Print(y.dims()));
  }
  const ConvSteps steps{sliding.stride, sliding.dilation, sliding.low};
  op.Output(0, FromChannelsLast(op, TransposedConv(y, filter, steps, dims)));
}

void LowerConv2DBackpropInput(OpContext& op) {
  const Value filter = op.Input(1, Rank(4));
  Dims sizes = op.IntsInput(0);
  if (sizes.size() == 2) {  // Only the height and width.
    sizes.insert(IsChannelsFirst(op) ? sizes.begin() : sizes.end(), filter.dim(2));
    sizes.insert(sizes.begin(), op.Input(2).dim(0));
  }
  BackpropInput(op, ImageDims(op, sizes, 4), filter);
}

void LowerDepthwiseBackpropInput(OpContext& op) {
  const Dims dims = ImageDims(op, op.IntsInput(0), 4);
  BackpropInput(op, dims, AsGrouped(op, op.Input(1, Rank(4)), dims.back()));
}

void LowerConv3DBackpropInput(OpContext& op) {
  const Value image = op.Input(0, Rank(5));
  BackpropInput(op, image.dims(), op.Input(1, Rank(5)));
}

void LowerConv3DBackpropInputV2(OpContext& op) {
  BackpropInput(op, ImageDims(op, op.IntsInput(0), 5), op.Input(1, Rank(5)));
}

constexpr OpTraits kConvolution = kHeavy | kWidensHalves;
constexpr char kArgs[] = "input: T, filter: T -> output: T";
constexpr char kBackpropArgs[] =
    "const input_sizes: int32, filter: T, out_backprop: T -> output: T";
constexpr char kAttrs2D[] =
    "T: {floats, int32}; strides: ints; padding: 'SAME'|'VALID'|'EXPLICIT'; "
    "explicit_paddings: ints = []; data_format: 'NHWC'|'NCHW' = 'NHWC'; "
    "dilations: ints = [1, 1, 1, 1]";
constexpr char kDepthwiseAttrs[] =
    "T: {floats}; strides: ints; padding: 'SAME'|'VALID'|'EXPLICIT'; "
    "explicit_paddings: ints = []; data_format: 'NHWC'|'NCHW' = 'NHWC'; "
    "dilations: ints = [1, 1, 1, 1]";

constexpr OpDef kOps[] = {
    {"Conv2D", kArgs, kAttrs2D, LowerConv<4>, kConvolution},
    {"Conv3D", kArgs,
     "T: {floats}; strides: ints; padding: 'SAME'|'VALID'; "
     "data_format: 'NDHWC'|'NCDHW' = 'NDHWC'; dilations: ints = [1, 1, 1, 1, 1]",
     LowerConv<5>, kConvolution},
    {"Conv", kArgs,
     "T: {floats, int32}; strides: ints; padding: 'SAME'|'VALID'|'EXPLICIT'; "
     "explicit_paddings: ints = []; "
     "data_format: 'CHANNELS_FIRST'|'CHANNELS_LAST' = 'CHANNELS_LAST'; dilations: ints = []; "
     "batch_dims: int = 1; groups: int = 1",
     LowerGeneralConv, kConvolution},
    {"DepthwiseConv2dNative", kArgs, kDepthwiseAttrs, LowerDepthwiseConv, kConvolution},
    {"Conv2DBackpropInput", kBackpropArgs, kAttrs2D, LowerConv2DBackpropInput, kConvolution},
    {"Conv3DBackpropInput", "shape input: T, filter: T, out_backprop: T -> output: T",
     "T: {float16, float32, float64}; strides: ints; padding: 'SAME'|'VALID'; "
     "dilations: ints = [1, 1, 1, 1, 1]",
     LowerConv3DBackpropInput, kConvolution},
    {"Conv3DBackpropInputV2", "const input_sizes: Tshape, filter: T, out_backprop: T -> output: T",
     "T: {floats}; Tshape: {index} = int32; strides: ints; padding: 'SAME'|'VALID'; "
     "data_format: 'NDHWC'|'NCDHW' = 'NDHWC'; dilations: ints = [1, 1, 1, 1, 1]",
     LowerConv3DBackpropInputV2, kConvolution},
    {"DepthwiseConv2dNativeBackpropInput", kBackpropArgs, kDepthwiseAttrs,
     LowerDepthwiseBackpropInput, kConvolution},
};

}  // namespace

OpTable ConvOps() { return kOps; }

}  // namespace kiln
