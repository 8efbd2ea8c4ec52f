#pragma once

#include "compiler/graph/attr.h"
#include "proto/graph.pb.h"
#include "proto/tensor_codec.h"

namespace kiln {

absl::StatusOr<PartialShape> ImportShape(const proto::TensorShapeProto& shape);

// Never fails: a value that cannot be represented becomes an UnreadableAttr.
Attr ImportAttr(proto::AttrValue&& value, TensorDecoder& tensors);

}  // namespace kiln
