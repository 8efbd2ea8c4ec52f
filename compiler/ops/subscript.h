// NumPy-style subscripts, such as x[1, ..., None, ::-2], as the strided slice ops encode them.
#pragma once

#include "absl/status/statusor.h"
#include "compiler/ops/attr_reader.h"

namespace kiln {

// What a subscript selects.
struct Subscripted {
  Dims start;  // These three have one entry per axis of x.
  Dims extent;
  Dims stride;
  Dims result;   // `extent`, without the indexed axes and with the new ones.
  Dims indexed;  // For each entry of the subscript: the axis that it indexes, or -1.
};

// `op` has the five masks, whose bit i says what entry i of the subscript is.
absl::StatusOr<Subscripted> ResolveSubscript(const AttrReader& op, const TensorType& x,
                                             DimSpan begin, DimSpan end, DimSpan strides);

}  // namespace kiln
