// How a view's axes map to its operand's. The interpreter and fusion share this one definition.
#pragma once

#include <cstdint>

#include "compiler/ir/graph.h"

namespace kiln {

// The position offset + sum(index[i] * strides[i]), counted in elements.
struct Affine {
  int64_t offset = 0;
  Dims strides;

  int64_t At(DimSpan index) const;
  bool operator==(const Affine&) const = default;
};

// Where each element of the view `node` lies in its row-major operand.
Affine ViewMap(const Graph& graph, const Node& node);

// Where each element of operand `part` of a concat or pad lies in the row-major result.
Affine PlacementMap(const Graph& graph, const Node& node, int part);

}  // namespace kiln
