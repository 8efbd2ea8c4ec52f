// Follows an affine walk through a view.
#pragma once

#include <cstdint>
#include <variant>

#include "compiler/ir/view.h"

namespace kiln {

// The walk would be affine if `loop` were two loops, the inner of `inner_extent` iterations.
struct NeedsSplit {
  int loop;
  int64_t inner_extent;
};

struct NotAffine {};

using Composition = std::variant<Affine, NeedsSplit, NotAffine>;

// Loops of `extents` visit the row-major positions `walk` of an array of `dims`, and `map` sends
// that array's indices elsewhere. Gives where the loops end up.
Composition Compose(DimSpan extents, const Affine& walk, DimSpan dims, const Affine& map);

}  // namespace kiln
