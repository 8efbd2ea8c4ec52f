// The part of a partitioned variable that one of its pieces holds.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/shape.h"

namespace kiln {

struct TensorSlice {
  static constexpr int64_t kWholeAxis = -1;

  static TensorSlice Whole(const Dims& shape);

  // Fails unless the slice lies within a valid shape, as everything below assumes.
  absl::Status Validate() const;
  Dims extents() const;

  Dims shape;  // Of the whole variable.
  Dims starts;
  Dims lengths;  // Each may be kWholeAxis, with a start of 0.
};

// "4 2 2,2:-" is the shape [4,2], and then for each axis a start and length, or "-" for all of it.
absl::StatusOr<TensorSlice> ParseShapeAndSlice(absl::string_view text);

// What `a` and `b`, which have one shape, have in common.
TensorSlice Intersect(const TensorSlice& a, const TensorSlice& b);

// The key under which a checkpoint holds that slice of the variable `name`.
std::string SliceKey(absl::string_view name, const TensorSlice& slice);

}  // namespace kiln
