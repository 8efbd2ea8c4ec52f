#include "compiler/ops/general_conv.h"

#include <algorithm>
#include <limits>

#include "compiler/ops/array_support.h"
#include "compiler/ops/sliding.h"

namespace kiln {

void GeneralConv::Check(OpContext& op, Value image, Value filter) const {
  const int rank = image.rank();
  for (const Dims& axes : {image_axes, filter_axes, result_axes}) {
    if (filter.rank() != rank || axes.size() != rank || !OtherAxes(rank, axes).empty()) {
      return op.Invalid("expected dimension numbers that name each axis of %s and %s once, got %s",
                        Print(image.type()), Print(filter.type()), Print(axes));
    }
  }
  const auto is_step = [](int64_t n) { return n > 0 && n <= std::numeric_limits<int32_t>::max(); };
  for (const Dims& steps : {stride, image_dilation, filter_dilation}) {
    if (steps.size() != rank - 2 || !std::ranges::all_of(steps, is_step)) {
      return op.Invalid("expected %d positive strides and dilations, got %s", rank - 2,
                        Print(steps));
    }
  }
  if (low.size() != rank - 2 || high.size() != rank - 2) {
    return op.Invalid("expected padding for %d axes, got %s and %s", rank - 2, Print(low),
                      Print(high));
  }
  const int64_t channels = image.dim(image_axes.back());
  if (feature_groups < 1 || batch_groups < 1 || std::min(feature_groups, batch_groups) > 1 ||
      channels % feature_groups != 0 || image.dim(image_axes[0]) % batch_groups != 0 ||
      channels / feature_groups != filter.dim(filter_axes[rank - 2])) {
    op.Invalid("expected a filter for %d feature groups and %d batch groups of %s, got %s",
               feature_groups, batch_groups, Print(image.type()), Print(filter.type()));
  }
}

Value GeneralConv::ArrangeImage(Value image, Operand filler) const {
  image = Transpose(image, image_axes);
  if (batch_groups > 1 && image.builder().ok()) {  // They become groups of features.
    const Dims space = Middle(image.dims());
    const int64_t batch = image.dim(0) / batch_groups;
    const Value groups = Reshape(image, Join({batch_groups}, Framed(batch, space, image.dim(-1))));
    image = Reshape(MoveAxis(groups, 0, -2), Framed(batch, space, batch_groups * image.dim(-1)));
  }
  return Pad(image, filler, Framed(0, low, 0), Framed(0, high, 0), Framed(1, image_dilation, 1));
}

Value GeneralConv::ArrangeResult(Value result) const { return Untranspose(result, result_axes); }

}  // namespace kiln
