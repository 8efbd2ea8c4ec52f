// Resizing and cropping batches of images, [batch, height, width, channels].
#include <algorithm>

#include "compiler/ops/array_support.h"
#include "compiler/ops/pointwise.h"
#include "compiler/ops/resample.h"

namespace kiln {
namespace {

Value ImagesInput(OpContext& op) {
  const Value images = op.Input(0, Rank(4));
  if (images.dim(1) == 0 || images.dim(2) == 0) {
    op.Invalid("expected images with pixels, got %s", Print(images.type()));
  }
  return images;
}

Dims SizeInput(OpContext& op, int index) {
  Dims size = op.IntsInput(index);
  if (size.size() == 2 && size[0] > 0 && size[1] > 0) return size;
  op.Invalid("expected a positive height and width, got %s", Print(size));
  return {1, 1};
}

Alignment AlignmentOf(OpContext& op) {
  const bool corners = op.Bool("align_corners");
  const bool centres = op.HasAttr("half_pixel_centers") && op.Bool("half_pixel_centers");
  if (corners && centres) op.Invalid("expected align_corners or half_pixel_centers, not both");
  return corners ? Alignment::kCorners : centres ? Alignment::kHalfPixels : Alignment::kOrigins;
}

// Resizes one axis and then the other.
template <Value (*kResample)(Value, int64_t, int64_t, Alignment), int kFirstAxis>
void LowerResize(OpContext& op) {
  Value images = ImagesInput(op);
  const Dims size = SizeInput(op, 1);
  const Alignment alignment = AlignmentOf(op);
  if (images.dim(3) == 0) op.Invalid("expected images with channels, got %s", Print(images.type()));
  if (std::max({size[0], size[1], images.dim(1), images.dim(2)}) > kMaxResampledExtent) {
    op.Invalid("expected at most %d pixels a side, got %s to %s", kMaxResampledExtent,
               Print(images.type()), Print(size));
  }
  for (const int axis : {kFirstAxis, 3 - kFirstAxis}) {
    images = kResample(images, axis, size[axis - 1], alignment);
  }
  op.Output(0, images);
}

void LowerResizeBilinear(OpContext& op) {
  LowerResize<ResampleLinear, 2>(op);
  const Value images = op.Input(0);
  if (op.ok() && op.outputs()[0].dims() == images.dims()) {
    op.Output(0, Convert(images, DType::kF32));  // Unlike interpolation, this keeps infinities.
  }
}

// Unfused(a * b), in a form that has a derivative.
Value RoundedProduct(Value a, Value b) {
  return Convert(Convert(a, DType::kF64) * Convert(b, DType::kF64), DType::kF32);
}

// Where each box samples `axis` of the images, as [boxes, height, 1] or [boxes, 1, width]. The last
// bit decides whether a sample on the edge is inside, so this rounds exactly as TensorFlow does.
Value SamplePositions(Value images, Value boxes, int64_t axis, int64_t count) {
  Builder& builder = boxes.builder();
  const Value from = ExpandDims(SliceAxis(boxes, 1, axis - 1, 1), 2);
  const Value to = ExpandDims(SliceAxis(boxes, 1, axis + 1, 1), 2);
  const Value last = builder.IntScalar(DType::kF32, images.dim(axis) - 1);
  if (count == 1) return RoundedProduct((from + to) * 0.5, last);
  Dims dims(3, 1);
  dims[axis] = count;
  const Value step = (to - from) * last / (count - 1);
  return RoundedProduct(from, last) + RoundedProduct(builder.Iota({DType::kF32, dims}, axis), step);
}

void LowerCropAndResize(OpContext& op) {
  const Value images = ImagesInput(op);
  const Dims size = SizeInput(op, 3);
  Value boxes = op.Input(1);
  Value owners = op.Input(2);
  if (boxes.size() == 0 && owners.size() == 0) {  // Empty lists may have any shape.
    boxes = Reshape(boxes, {0, 4});
    owners = Reshape(owners, {0});
  }
  if (owners.rank() != 1 || boxes.dims() != Dims{owners.size(), 4}) {
    return op.Invalid("expected boxes of shape [n,4] and box_ind of shape [n], got %s and %s",
                      Print(boxes.type()), Print(owners.type()));
  }
  CheckInRange(op, owners, images.dim(0), "box_ind");
  op.Check(Abs(boxes) < kInfinity, "expected finite boxes");

  const Value y = SamplePositions(images, boxes, 1, size[0]);
  const Value x = SamplePositions(images, boxes, 2, size[1]);
  const auto pixels = [&](Value row, Value column) {
    const Value indices[] = {Reshape(owners, {owners.size(), 1, 1}), Convert(row, DType::kI32),
                             Convert(column, DType::kI32)};
    return Convert(Gather(images, indices), DType::kF32);
  };
  const auto fraction = [](Value at) { return ExpandDims(at - Floor(at), -1); };
  const auto nearest = [](Value at) { return Select(at - Floor(at) < 0.5, Floor(at), Ceil(at)); };
  const auto along = [&](Value row) {
    return Lerp(pixels(row, Floor(x)), pixels(row, Ceil(x)), fraction(x));
  };
  const Value crops = op.String("method") == "nearest"
                          ? pixels(nearest(y), nearest(x))
                          : Lerp(along(Floor(y)), along(Ceil(y)), fraction(y));
  const Value inside = (y >= 0) & (y <= images.dim(1) - 1) & (x >= 0) & (x <= images.dim(2) - 1);
  op.Output(0, Select(ExpandDims(inside, -1), crops, double{op.Float("extrapolation_value")}));
}

constexpr char kResizeArgs[] = "images: T, const size: int32 -> resized_images: float32";
constexpr char kResizeAttrs[] =
    "T: {floats, signed, uint8, uint16}; align_corners: bool = false; "
    "half_pixel_centers: bool = false";

constexpr OpDef kOps[] = {
    {"ResizeNearestNeighbor", "images: T, const size: int32 -> resized_images: T", kResizeAttrs,
     LowerResize<ResampleNearest, 2>},
    {"ResizeBilinear", kResizeArgs, kResizeAttrs, LowerResizeBilinear},
    {"ResizeBicubic", kResizeArgs, kResizeAttrs, LowerResize<ResampleCubic, 1>},
    {"ResizeArea", kResizeArgs, "T: {floats, signed, uint8, uint16}; align_corners: bool = false",
     LowerResize<ResampleArea, 1>},
    {"CropAndResize",
     "image: T, boxes: float32, box_ind: int32, const crop_size: int32 -> crops: float32",
     "T: {float16, float32, float64, signed, uint8, uint16}; "
     "method: 'bilinear'|'nearest' = 'bilinear'; extrapolation_value: float = 0",
     LowerCropAndResize},
};

}  // namespace

OpTable ImageOps() { return kOps; }

}  // namespace kiln
