// Resizes one axis of a tensor. Each method gathers whole slices through tables that are computed
// here, in float32 and in TensorFlow's order of operations: the last bit can decide a pixel.
#pragma once

#include <cstdint>

#include "compiler/ir/formula.h"

namespace kiln {

// Bounds the tables. Positions in float32 have lost nearly all their fraction by then.
inline constexpr int64_t kMaxResampledExtent = int64_t{1} << 22;

// Where the new pixels lie among the old.
enum class Alignment : uint8_t {
  kOrigins,     // The first pixels coincide.
  kCorners,     // The first pixels coincide, and so do the last.
  kHalfPixels,  // The outer edges of the first and last pixels coincide.
};

// The old and new extents must be from 1 to kMaxResampledExtent. All but the first give float32.
Value ResampleNearest(Value x, int64_t axis, int64_t extent, Alignment alignment);
Value ResampleLinear(Value x, int64_t axis, int64_t extent, Alignment alignment);
Value ResampleCubic(Value x, int64_t axis, int64_t extent, Alignment alignment);
Value ResampleArea(Value x, int64_t axis, int64_t extent, Alignment alignment);

inline Value Lerp(Value from, Value to, Value fraction) { return from + (to - from) * fraction; }

}  // namespace kiln
