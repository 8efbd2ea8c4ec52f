// Each window is cut into pieces as long as the stride, so that piece t of window o lands on piece
// o + t of the result. Padding the rows and reading them back one shorter shifts each by its own
// number, after which the columns only need adding:
//
//     a b c . .        a b c .
//     d e f . .   ─▶   . d e f   ─▶   a  b+d  c+e  f
#include "compiler/passes/overlap_add.h"

#include <utility>

#include "compiler/ir/formula.h"

namespace kiln {
namespace {

// Spreads `axis` out by `step`, and then pads or crops its end to `extent`.
Value Fit(Value x, int64_t axis, int64_t extent, int64_t step = 1) {
  const int64_t spread = (x.dim(axis) - 1) * step + 1;
  if (!x.builder().ok()) return x;
  Dims high(x.rank(), 0);
  Dims steps(x.rank(), 1);
  high[axis] = extent - spread;
  steps[axis] = step;
  return Pad(x, 0, Dims(x.rank(), 0), high, steps);
}

// Reshapes the `count` axes from `axis` on to `extents`.
Value Regroup(Value x, int64_t axis, int64_t count, DimSpan extents) {
  if (!x.builder().ok()) return x;
  const DimSpan dims = x.dims();
  return Reshape(x, Join(Join(dims.first(axis), extents), dims.subspan(axis + count)));
}

// Adds element (i, j) of `axis` and the next at i + j.
Value SumAntidiagonals(Value x, int64_t axis) {
  if (x.dim(axis) > x.dim(axis + 1)) x = MoveAxis(x, axis, axis + 1);
  const int64_t rows = x.dim(axis);
  const int64_t length = rows + x.dim(axis + 1) - 1;
  if (rows == 1) return Regroup(x, axis, 2, {length});
  const Value padded = Fit(x, axis + 1, length + 1);
  if (!x.builder().ok()) return padded;
  const Value flat = Regroup(padded, axis, 2, {rows * (length + 1)});
  return ReduceSum(Regroup(Fit(flat, axis, rows * length), axis, 1, {rows, length}), {axis});
}

}  // namespace

Value OverlapAdd(Value x, int64_t axis, int64_t stride, int64_t dilation, int64_t extent) {
  if (dilation > stride) {  // The two axes play alike, and this way round inserts fewer zeros.
    x = MoveAxis(x, axis, axis + 1);
    std::swap(stride, dilation);
  }
  const int64_t count = x.dim(axis);
  const int64_t pieces = CeilDiv((x.dim(axis + 1) - 1) * dilation + 1, stride);
  x = Regroup(Fit(x, axis + 1, pieces * stride, dilation), axis + 1, 1, {pieces, stride});
  return Fit(Regroup(SumAntidiagonals(x, axis), axis, 2, {(count + pieces - 1) * stride}), axis,
             extent);
}

}  // namespace kiln
