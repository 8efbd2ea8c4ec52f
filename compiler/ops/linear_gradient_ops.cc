// The gradients that TensorFlow's clients emit for convolutions, slices and resizes. Each is the
// derivative of its forward op's lowering. Where that is linear, zeros stand in for the input.
#include "compiler/ops/array_support.h"
#include "compiler/ops/backprop.h"
#include "compiler/ops/sliding.h"

namespace kiln {
namespace {

Value Zeros(Value like, DimSpan dims) {
  return like.builder().Full({like.dtype(), Join(dims, {})}, 0);
}

Tensor Int32s(DimSpan values) {
  return Tensor::FromInts({DType::kI32, {std::ssize(values)}}, values);
}

void BackpropFilter(OpContext& op, const char* forward, int rank, DimSpan dims) {
  const Value image = op.Input(0, Rank(rank));
  const Value g = op.Input(2, Rank(rank));
  const Value filter = Zeros(g, dims);
  if (filter.rank() == rank && filter.size() == 0) return op.Output(0, filter);
  op.Output(0, InputGradient(op, forward, {image, filter}, 1, g));
}

void LowerConv2DFilter(OpContext& op) { BackpropFilter(op, "Conv2D", 4, op.IntsInput(1)); }
void LowerConv3DFilter(OpContext& op) { BackpropFilter(op, "Conv3D", 5, op.Input(1).dims()); }
void LowerConv3DFilterV2(OpContext& op) { BackpropFilter(op, "Conv3D", 5, op.IntsInput(1)); }

void LowerDepthwiseFilter(OpContext& op) {
  BackpropFilter(op, "DepthwiseConv2dNative", 4, op.IntsInput(1));
}

template <int kSpatial>
void LowerAvgPoolGrad(OpContext& op) {
  const Value g = op.Input(1);
  const Value image = Zeros(g, op.IntsInput(0));
  op.Output(0, InputGradient(op, kSpatial == 2 ? "AvgPool" : "AvgPool3D", {image}, 0, g));
}

void LowerStridedSliceGrad(OpContext& op) {
  const Value g = op.Input(4);
  const ForwardInput inputs[] = {Zeros(g, op.IntsInput(0)), op.ConstantInput(1),
                                 op.ConstantInput(2), op.ConstantInput(3)};
  op.Output(0, InputGradient(op, "StridedSlice", inputs, 0, g));
}

void LowerMirrorPadGrad(OpContext& op) {
  const Value g = op.Input(0);
  Dims dims = g.dims();
  const auto [low, high] = MarginsInput(op, 1, g.rank());
  for (int axis = 0; axis < dims.size(); ++axis) {
    if (low[axis] > dims[axis] || high[axis] > dims[axis] - low[axis]) {
      return op.Invalid("expected paddings that fit in %s, got %s and %s", Print(g.type()),
                        Print(low), Print(high));
    }
    dims[axis] -= low[axis] + high[axis];
  }
  op.Output(0, InputGradient(op, "MirrorPad", {Zeros(g, dims), op.ConstantInput(1)}, 0, g));
}

void ResizeGrad(OpContext& op, const char* forward, DimSpan dims) {
  const Value g = op.Input(0, Rank(4));
  const Value image = Zeros(g, dims);
  if (!op.ok()) return;
  const bool empty = image.rank() == 4 && (g.size() == 0 || image.size() == 0);
  const Value gradient =
      empty ? image : InputGradient(op, forward, {image, Int32s(Middle(g.dims()))}, 0, g);
  op.Output(0, Convert(gradient, op.OutputType(0)));
}

void LowerBilinearGrad(OpContext& op) { ResizeGrad(op, "ResizeBilinear", op.Input(1).dims()); }
void LowerBicubicGrad(OpContext& op) { ResizeGrad(op, "ResizeBicubic", op.Input(1).dims()); }

void LowerNearestGrad(OpContext& op) {
  const Dims size = op.IntsInput(1);
  if (size.size() != 2 || size[0] <= 0 || size[1] <= 0) {
    return op.Invalid("expected a positive height and width, got %s", Print(size));
  }
  const Value g = op.Input(0, Rank(4));
  ResizeGrad(op, "ResizeNearestNeighbor", Framed(g.dim(0), size, g.dim(3)));
}

// The boxes and their owners are inputs `boxes` and the next.
Value CropGradient(OpContext& op, Value image, int boxes, int wanted) {
  const Value g = op.Input(0, Rank(4));
  if (!op.ok()) return g;
  return InputGradient(op, "CropAndResize",
                       {image, op.Input(boxes), op.Input(boxes + 1), Int32s(Middle(g.dims()))},
                       wanted, g);
}

void LowerCropGradImage(OpContext& op) {
  const Value image = Zeros(op.Input(0), op.IntsInput(3));
  op.Output(0, Convert(CropGradient(op, image, 1, 0), op.OutputType(0)));
}

void LowerCropGradBoxes(OpContext& op) {
  const Value gradient = CropGradient(op, op.Input(1), 2, 1);
  op.Output(0, gradient.size() > 0 ? gradient : Zeros(gradient, {0, 4}));
}

constexpr OpTraits kConvolution = kHeavy | kWidensHalves;
constexpr char kFilterArgs[] = "input: T, const filter_sizes: int32, out_backprop: T -> output: T";
constexpr char kFilterAttrs[] =
    "T: {floats}; strides: ints; padding: 'SAME'|'VALID'|'EXPLICIT'; "
    "explicit_paddings: ints = []; data_format: 'NHWC'|'NCHW' = 'NHWC'; "
    "dilations: ints = [1, 1, 1, 1]";
constexpr char kAvgPoolArgs[] = "const orig_input_shape: int32, grad: T -> output: T";
constexpr char kResizeArgs[] = "grads: float32, shape original_image: T -> output: T";
constexpr char kResizeAttrs[] =
    "T: {floats}; align_corners: bool = false; half_pixel_centers: bool = false";

constexpr OpDef kOps[] = {
    {"Conv2DBackpropFilter", kFilterArgs, kFilterAttrs, LowerConv2DFilter, kConvolution},
    {"DepthwiseConv2dNativeBackpropFilter", kFilterArgs, kFilterAttrs, LowerDepthwiseFilter,
     kConvolution},
    {"Conv3DBackpropFilter", "input: T, shape filter: T, out_backprop: T -> output: T",
     "T: {float16, float32, float64}; strides: ints; padding: 'SAME'|'VALID'; "
     "dilations: ints = [1, 1, 1, 1, 1]",
     LowerConv3DFilter, kConvolution},
    {"Conv3DBackpropFilterV2", kFilterArgs,
     "T: {floats}; strides: ints; padding: 'SAME'|'VALID'; "
     "data_format: 'NDHWC'|'NCDHW' = 'NDHWC'; dilations: ints = [1, 1, 1, 1, 1]",
     LowerConv3DFilterV2, kConvolution},
    {"AvgPoolGrad", kAvgPoolArgs,
     "T: {floats}; ksize: ints; strides: ints; padding: 'SAME'|'VALID'; "
     "data_format: 'NHWC'|'NCHW' = 'NHWC'",
     LowerAvgPoolGrad<2>, kWidensHalves},
    {"AvgPool3DGrad", kAvgPoolArgs,
     "T: {float32, bfloat16}; ksize: ints; strides: ints; padding: 'SAME'|'VALID'; "
     "data_format: 'NDHWC'|'NCDHW' = 'NDHWC'",
     LowerAvgPoolGrad<3>, kWidensHalves},
    {"StridedSliceGrad",
     "const shape: Index, const begin: Index, const end: Index, const strides: Index, dy: T -> "
     "output: T",
     "T: {any}; Index: {index}; begin_mask: int = 0; end_mask: int = 0; ellipsis_mask: int = 0; "
     "new_axis_mask: int = 0; shrink_axis_mask: int = 0",
     LowerStridedSliceGrad},
    {"MirrorPadGrad", "input: T, const paddings: Tpaddings -> output: T",
     "T: {numeric, complex}; Tpaddings: {index} = int32; mode: 'REFLECT'|'SYMMETRIC'",
     LowerMirrorPadGrad},
    {"ResizeNearestNeighborGrad", "grads: T, const size: int32 -> output: T",
     "T: {floats, int8, uint8, int32}; align_corners: bool = false; "
     "half_pixel_centers: bool = false",
     LowerNearestGrad},
    {"ResizeBilinearGrad", kResizeArgs, kResizeAttrs, LowerBilinearGrad},
    {"ResizeBicubicGrad", kResizeArgs, kResizeAttrs, LowerBicubicGrad},
    {"CropAndResizeGradImage",
     "grads: float32, boxes: float32, box_ind: int32, const image_size: int32 -> output: T",
     "T: {float16, float32, float64}; method: 'bilinear'|'nearest' = 'bilinear'",
     LowerCropGradImage},
    {"CropAndResizeGradBoxes",
     "grads: float32, image: T, boxes: float32, box_ind: int32 -> output: float32",
     "T: {float16, float32, float64, signed, uint8, uint16}; method: 'bilinear' = 'bilinear'",
     LowerCropGradBoxes},
};

}  // namespace

OpTable LinearGradientOps() { return kOps; }

}  // namespace kiln
