// XLA's convolution: axes in any order, and an image that may be dilated or cut into groups. These
// bring it to the form of the `conv` primitive.
#pragma once

#include <cstdint>

#include "compiler/ops/op_context.h"

namespace kiln {

struct GeneralConv {
  // From either kind of dimension numbers in proto/xla.proto.
  template <typename Numbers>
  static GeneralConv WithAxes(const Numbers& n) {
    const auto list = [](const auto& axes) { return Dims(axes.begin(), axes.end()); };
    return {Join(Join({n.input_batch_dimension()}, list(n.input_spatial_dimensions())),
                 {n.input_feature_dimension()}),
            Join(list(n.kernel_spatial_dimensions()),
                 {n.kernel_input_feature_dimension(), n.kernel_output_feature_dimension()}),
            Join(Join({n.output_batch_dimension()}, list(n.output_spatial_dimensions())),
                 {n.output_feature_dimension()})};
  }

  // Fails `op` unless all the fields suit these operands. Nothing else may be called before it.
  void Check(OpContext& op, Value image, Value filter) const;

  Value ArrangeImage(Value image, Operand filler) const;  // Dilated and padded.
  Value ArrangeFilter(Value filter) const { return Transpose(filter, filter_axes); }
  Value ArrangeResult(Value result) const;

  // Where each has the axes of the primitive.
  Dims image_axes;
  Dims filter_axes;
  Dims result_axes;

  // For each spatial axis.
  Dims stride;
  Dims image_dilation;
  Dims filter_dilation;
  Dims low;  // Padding, which may be negative.
  Dims high;

  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
};

}  // namespace kiln
