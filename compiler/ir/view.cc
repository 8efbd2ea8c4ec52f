#include "compiler/ir/view.h"

#include "base/status.h"

namespace kiln {
namespace {

// The positions start + i * stride within a row-major array of `dims`.
Affine Strided(DimSpan dims, const Attrs& attrs) {
  Affine map{0, RowMajorStrides(dims)};
  for (size_t i = 0; i < dims.size(); ++i) {
    map.offset += attrs.start[i] * map.strides[i];
    map.strides[i] *= attrs.stride[i];
  }
  return map;
}

}  // namespace

int64_t Affine::At(DimSpan index) const {
  int64_t position = offset;
  for (size_t i = 0; i < index.size(); ++i) position += index[i] * strides[i];
  return position;
}

Affine ViewMap(const Graph& graph, const Node& node) {
  const Dims& dims = graph[node.inputs[0]].type.dims;
  const Dims strides = RowMajorStrides(dims);
  const Attrs& attrs = node.attrs;
  Affine map{0, Dims(node.type.rank(), 0)};
  switch (node.prim) {
    case Prim::kBroadcast:
      for (size_t i = 0; i < dims.size(); ++i) {
        if (dims[i] != 1) map.strides[attrs.axes[i]] = strides[i];
      }
      return map;
    case Prim::kTranspose:
      return {0, Pick(strides, attrs.axes)};
    case Prim::kSlice:
      return Strided(dims, attrs);
    case Prim::kWindow:
      map.strides = strides;
      for (size_t i = 0; i < attrs.axes.size(); ++i) {
        map.strides[attrs.axes[i]] *= attrs.stride[i];
        map.strides.push_back(strides[attrs.axes[i]] * attrs.dilation[i]);
      }
      return map;
    default:
      KILN_CHECK(node.prim == Prim::kReshape);
      return {0, RowMajorStrides(node.type.dims)};
  }
}

Affine PlacementMap(const Graph& graph, const Node& node, int part) {
  if (node.prim == Prim::kPad) return Strided(node.type.dims, node.attrs);
  KILN_CHECK(node.prim == Prim::kConcat);
  const int64_t axis = node.attrs.axes[0];
  Affine map{0, RowMajorStrides(node.type.dims)};
  for (int i = 0; i < part; ++i) {
    map.offset += graph[node.inputs[i]].type.dims[axis] * map.strides[axis];
  }
  return map;
}

}  // namespace kiln
