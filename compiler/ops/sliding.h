// The geometry that convolutions, poolings and patch extraction share.
//
// Lowerings work on images with channels last: [batch, space.., channels]. After a failure these
// functions return lists of the right length and harmless contents.
#pragma once

#include "compiler/ops/op_context.h"

namespace kiln {

// Whether the op has a `data_format` that puts channels before the spatial axes.
bool IsChannelsFirst(const OpContext& op);

// Between the op's data format and channels last.
Value ToChannelsLast(const OpContext& op, Value x);
Value FromChannelsLast(const OpContext& op, Value x);

// An input with one value per channel of `x`, whose channels are last.
Value PerChannel(OpContext& op, int index, Value x);

// Checks that a list such as `strides` has one positive int32 per axis, and puts channels last.
Dims PerAxis(OpContext& op, absl::string_view name, DimSpan values, int spatial);
// The same for a list that must be 1 on the batch and channel axes, which are dropped.
Dims PerSpatialAxis(OpContext& op, absl::string_view name, DimSpan values, int spatial);

// {first, middle.., last}, and back.
Dims Framed(int64_t first, DimSpan middle, int64_t last);
Dims Middle(DimSpan values);

// A window that slides over a padded image. Each field has one entry per spatial axis.
struct Sliding {
  Dims window;
  Dims stride;
  Dims dilation;
  Dims low;  // Padding before and after the image.
  Dims high;
  Dims count;  // Positions that the window takes.
};

// Applies the op's `padding` and `explicit_paddings` to an image of the spatial extents `space`.
Sliding Slide(OpContext& op, DimSpan space, DimSpan window, DimSpan stride, DimSpan dilation);

// Padding adds nothing to a pool, so this trims the parts of a window that never leave it. The
// work then follows the image's size, however large the window.
Sliding SlidePool(OpContext& op, Value image, DimSpan ksize, DimSpan strides);

// For the ops whose dilations are called `rates`, if they have any.
Sliding SlideAtRates(OpContext& op, Value image, DimSpan window);

Value PadImage(Value image, const Sliding& sliding, Operand filler);

// Every window, as [batch, count.., channels, window..].
Value Patches(Value image, const Sliding& sliding, Operand filler);

// Combines the elements of each window of Patches.
Value ReducePatches(Prim combiner, Value patches);

}  // namespace kiln
