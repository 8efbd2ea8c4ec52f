// A position is a number whose digits are the array's coordinates. If every loop moves one digit,
// and all together never make a digit carry, each coordinate is affine in the counters, and so is
// any affine function of them.
//
// A loop that runs across several digits, as after reshaping [4, 6] to [24], can be cut where they
// meet. One that crosses them out of step, as after reshaping [4, 6] to [3, 8], cannot.
#include "compiler/passes/compose.h"

#include <cstdlib>

#include "absl/container/inlined_vector.h"

namespace kiln {
namespace {

struct Digit {
  int64_t weight;  // In the position.
  int64_t radix;
  int64_t stride;  // In the map.
  int64_t lowest = 0;
  int64_t highest = 0;
};

// Least significant first. Axes that the map keeps adjacent are one digit, so carries between them
// do no harm.
absl::InlinedVector<Digit, 8> DigitsOf(DimSpan dims, const Affine& map) {
  absl::InlinedVector<Digit, 8> digits;
  int64_t weight = 1;
  for (size_t axis = dims.size(); axis-- > 0; weight *= dims[axis]) {
    if (dims[axis] == 1) continue;
    if (!digits.empty() && map.strides[axis] == digits.back().stride * digits.back().radix) {
      digits.back().radix *= dims[axis];
    } else {
      digits.push_back({weight, dims[axis], map.strides[axis]});
    }
  }
  return digits;
}

}  // namespace

Composition Compose(DimSpan extents, const Affine& walk, DimSpan dims, const Affine& map) {
  absl::InlinedVector<Digit, 8> digits = DigitsOf(dims, map);
  Affine composed{map.offset, Dims(extents.size(), 0)};
  for (Digit& digit : digits) {
    digit.lowest = digit.highest = walk.offset / digit.weight % digit.radix;
    composed.offset += digit.lowest * digit.stride;
  }

  for (int loop = 0; loop < extents.size(); ++loop) {
    const int64_t stride = walk.strides[loop];
    if (extents[loop] == 1 || stride == 0) continue;
    Digit* digit = &digits.back();
    while (digit->weight > std::abs(stride)) --digit;
    if (stride % digit->weight != 0) return NotAffine{};

    const int64_t step = stride / digit->weight;
    const int64_t travel = step * (extents[loop] - 1);
    if (std::abs(travel) >= digit->radix) {
      const int64_t lap = digit->radix / std::abs(step);
      if (digit->radix % step != 0 || extents[loop] % lap != 0) return NotAffine{};
      return NeedsSplit{loop, lap};
    }
    (travel < 0 ? digit->lowest : digit->highest) += travel;
    if (digit->lowest < 0 || digit->highest >= digit->radix) return NotAffine{};
    composed.strides[loop] = step * digit->stride;
  }
  return composed;
}

}  // namespace kiln
