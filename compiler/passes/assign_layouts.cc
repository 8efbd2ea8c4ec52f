// After this pass a back end sees one kind of product. A convolution is a dot whose left side is
// the image's windows, and as those are a view, no im2col buffer exists. Packing the right side is
// ordinary padding and transposing: it folds away when the weights are constant, and is one more
// fused loop when they are not.
//
// Integers that were widened for a product stay narrow until they are multiplied.
#include <algorithm>

#include "base/status.h"
#include "compiler/ir/typing.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

constexpr int64_t kDepthBlock = 4096;
constexpr int64_t kFewResults = 4096;  // So the blocks' results take no more room than a side.

Value Widened(Value x) { return IsHalf(x.dtype()) ? Convert(x, DType::kF32) : x; }

// The 8 or 16 bits that the int32 `x` was widened from, or that a small constant fits; else `x`.
Value Narrowed(Value x, int most_views = 8) {
  const Node& node = x.node();
  if (x.dtype() != DType::kI32) return x;
  if (IsView(node.prim) && most_views > 0)
    return WithInputs(x, {Narrowed(x.input(0), most_views - 1)});
  if (node.prim == Prim::kConvert) {
    return IsInteger(x.input(0).dtype()) && SizeOf(x.input(0).dtype()) <= 2 ? x.input(0) : x;
  }
  if (node.prim != Prim::kConstant || x.type().bytes() > kSmallConstantBytes) return x;
  const auto [least, most] = std::ranges::minmax(node.attrs.value.ToInts());
  if (least >= INT8_MIN && most <= INT8_MAX) return Convert(x, DType::kI8);
  return least >= INT16_MIN && most <= INT16_MAX ? Convert(x, DType::kI16) : x;
}

// The two sides of a product, which is of `dtype`.
struct Sides {
  Value a;
  Value b;
  DType dtype;

  static Sides Of(Value a, Value b) { return {Narrowed(a), Narrowed(b), Widened(a).dtype()}; }
  Sides With(Value left, Value right) const { return {left, right, dtype}; }
  bool are_bytes() const { return a.dtype() == DType::kU8 && b.dtype() == DType::kI8; }

  // Elementwise.
  Value Product() const {
    const Dims dims = BroadcastDims(a.dims(), b.dims()).value_or(Dims());
    return Convert(BroadcastTo(a, dims), dtype) * Convert(BroadcastTo(b, dims), dtype);
  }
};

Value PadAxis(Value x, int64_t axis, int64_t extent) {
  Dims high(x.rank(), 0);
  high.end()[axis] = extent - x.dim(axis);
  return Pad(x, 0, Dims(x.rank(), 0), high);
}

DimSpan BatchOf(Value matrix) { return DimSpan(matrix.dims()).first(matrix.rank() - 2); }

// What `matrix` was before it was broadcast along batch axes.
Value Unbroadcast(Value matrix) {
  if (matrix.node().prim != Prim::kBroadcast) return matrix;
  Dims dims(matrix.rank(), 1);
  for (int i = 0; i < matrix.input(0).rank(); ++i) {
    dims[matrix.node().attrs.axes[i]] = matrix.input(0).dim(i);
  }
  const bool whole = DimSpan(dims).last(2) == DimSpan(matrix.dims()).last(2);
  return whole ? Reshape(matrix.input(0), dims) : matrix;
}

// [batch.., k, n] -> [batch.., panels, k / steps, width * steps]
Value Pack(Value matrix, int64_t width, int64_t steps) {
  const int64_t panels = CeilDiv(matrix.dim(-1), width);
  const int64_t rows = matrix.dim(-2) / steps;
  const Value padded = PadAxis(matrix, -1, panels * width);
  if (steps == 1)
    return MoveAxis(Reshape(padded, Join(BatchOf(matrix), {rows, panels, width})), -2, -3);
  const Value cut = Reshape(padded, Join(BatchOf(matrix), {rows, steps, panels, width}));
  return Reshape(MoveAxis(MoveAxis(cut, -3, -1), -3, -4),
                 Join(BatchOf(matrix), {panels, rows, width * steps}));
}

Value LayOutDot(Sides sides, const PassContext& context);

// A very deep product becomes a batch of shallow ones and their sum. That bounds its rounding
// error, and gives threads something to share when there are few results.
Value LayOutDeepDot(Sides sides, const PassContext& context) {
  const auto [a, b, dtype] = sides;
  const int64_t depth = b.dim(-2);
  const int64_t blocks = depth / kDepthBlock;
  const int64_t covered = blocks * kDepthBlock;
  const Value left =
      Reshape(SliceAxis(a, -1, 0, covered), Join(BatchOf(a), {a.dim(-2), blocks, kDepthBlock}));
  const Value right =
      Reshape(SliceAxis(b, -2, 0, covered), Join(BatchOf(b), {blocks, kDepthBlock, b.dim(-1)}));
  const Value sum = ReduceSum(LayOutDot({MoveAxis(left, -2, -3), right, dtype}, context), {-3});
  if (covered == depth) return sum;
  return sum + LayOutDot({SliceAxis(a, -1, covered, depth - covered),
                          SliceAxis(b, -2, covered, depth - covered), dtype},
                         context);
}

Value LayOutDot(Sides sides, const PassContext& context) {
  auto [a, b, dtype] = sides;
  const int64_t depth = b.dim(-2);
  const int64_t columns = b.dim(-1);
  const Dims dims = Join(BatchOf(a), {a.dim(-2), columns});
  a = Widened(a);
  b = Widened(Unbroadcast(b));
  if (b.size() == depth * columns) {  // With one right side, a batch is only more rows.
    a = Reshape(a, {a.size() / depth, depth});
    b = Reshape(b, {depth, columns});
  }
  if (depth == 1) return Reshape(sides.With(a, b).Product(), dims);
  if (columns == 1) return Reshape(ReduceSum(sides.With(a, SwapLastAxes(b)).Product(), {-1}), dims);
  if (!context.panel_width) {
    const Sides rows_by_columns = sides.With(ExpandDims(a, -2), ExpandDims(SwapLastAxes(b), -3));
    return Reshape(ReduceSum(rows_by_columns.Product(), {-1}), dims);
  }
  if (depth >= 4 * kDepthBlock && a.dim(-2) * columns <= kFewResults) {
    const Value right = BroadcastTo(b, Join(BatchOf(a), {depth, columns}));
    return Reshape(LayOutDeepDot(sides.With(a, right), context), dims);
  }

  const int64_t steps = sides.are_bytes() ? kQuad : 1;
  a = sides.are_bytes() ? PadAxis(a, -1, RoundUp(depth, steps)) : Convert(a, dtype);
  b = sides.are_bytes() ? PadAxis(b, -2, RoundUp(depth, steps)) : Convert(b, dtype);
  const Value packed = Pack(b, context.panel_width(dtype, columns), steps);
  const Value right = BroadcastTo(packed, Join(BatchOf(a), DimSpan(packed.dims()).last(3)));
  const TensorType type{dtype, Join(BatchOf(a), {a.dim(-2), columns})};
  return Reshape(a.builder().Emit(Prim::kPackedDot, {a, right}, {}, type), dims);
}

// A few rows times the transpose of many: b' x a' reads the large side in place, and packs the
// small.
bool IsCheaperTransposed(Value a, Value b) {
  const Node& view = b.node();
  const int64_t rows = a.dim(-2);
  return view.prim == Prim::kTranspose && view.attrs.axes.end()[-2] == b.rank() - 1 &&
         4 * rows <= b.dim(-1) && 2 * rows <= b.dim(-2);
}

// A quad of bytes must lie together, and three channels do not make one. So the pixels of a line
// become channels of one pixel, and each window reads on into zero weights until its quads are
// whole.
Value LayOutConvByLines(Value conv, Sides sides, const PassContext& context) {
  const auto merged = [](Value x, int64_t trailing) {
    const DimSpan dims = x.dims();
    const size_t line = dims.size() - 2 - trailing;
    return Reshape(
        x, Join(Join(dims.first(line), {dims[line] * dims[line + 1]}), dims.last(trailing)));
  };
  const Value image = merged(sides.a, 0);
  const Value exact = merged(sides.b, 1);
  const Value filter = PadAxis(exact, -2, RoundUp(exact.dim(-2), kQuad));
  const Attrs& attrs = conv.node().attrs;
  Dims stride = attrs.stride;
  stride.back() = conv.dim(-2) > 1 ? stride.back() * sides.a.dim(-1) : 1;
  const int64_t line = (conv.dim(-2) - 1) * stride.back() + filter.dim(-2);
  const Value lines =
      line > image.dim(-1) ? PadAxis(image, -1, line) : SliceAxis(image, -1, 0, line);
  const Value windows =
      Windows(lines, AxisRange(1, image.rank()), DimSpan(filter.dims()).first(filter.rank() - 1),
              stride, attrs.dilation);
  const int64_t k = filter.size() / filter.dim(-1);
  return Reshape(LayOutDot(sides.With(Reshape(windows, {windows.size() / k, k}),
                                      Reshape(filter, {k, filter.dim(-1)})),
                           context),
                 conv.dims());
}

Value LayOutConv(Value conv, const PassContext& context) {
  Sides sides = Sides::Of(conv.input(0), conv.input(1));
  const bool is_depthwise = sides.b.dim(-2) == 1 && sides.a.dim(-1) > 1;
  if (!sides.are_bytes() && !is_depthwise) {  // Widening the windows would spell them out.
    sides = sides.With(Convert(sides.a, sides.dtype), Convert(sides.b, sides.dtype));
  }
  const Value image = Widened(sides.a);
  const Value filter = Widened(sides.b);
  const int spatial = image.rank() - 2;
  const DimSpan taps = BatchOf(filter);
  const int64_t depth = filter.dim(-2);
  const int64_t groups = image.dim(-1) / depth;
  const int64_t features = filter.dim(-1) / groups;
  const Attrs& attrs = conv.node().attrs;
  if (sides.are_bytes() && depth % kQuad != 0 && groups == 1 && spatial > 0 &&
      attrs.dilation.back() == 1) {
    return LayOutConvByLines(conv, sides, context);
  }

  // [n, space.., taps.., channels]
  const Value windows =
      MoveAxis(Windows(image, AxisRange(1, spatial + 1), taps, attrs.stride, attrs.dilation),
               spatial + 1, -1);
  if (is_depthwise) {
    const Value products =
        sides.With(ExpandDims(windows, -1), Reshape(filter, Join(taps, {groups, features})))
            .Product();
    return Reshape(ReduceSum(products, AxisRange(spatial + 1, 2 * spatial + 1)), conv.dims());
  }

  const int64_t pixels = conv.size() / conv.dim(-1);
  const int64_t k = NumElements(taps) * depth;
  const Value a = MoveAxis(Reshape(windows, {pixels, NumElements(taps), groups, depth}), 2, 0);
  const Value b = MoveAxis(Reshape(filter, {k, groups, features}), 1, 0);
  const Value product = LayOutDot(sides.With(Reshape(a, {groups, pixels, k}), b), context);
  return Reshape(groups == 1 ? product : MoveAxis(product, 0, 1), conv.dims());
}

absl::StatusOr<Graph> CommonLayout(const Graph& graph, const PassContext& context) {
  const std::vector<bool> constant = FindConstants(graph);
  return Rewrite(graph, [&](Value x, NodeId original) {
    switch (x.node().prim) {
      case Prim::kDot: {
        const Sides sides = Sides::Of(x.input(0), x.input(1));
        if (constant[graph[original].inputs[1]] || sides.are_bytes() ||
            !IsCheaperTransposed(sides.a, sides.b)) {
          return Convert(LayOutDot(sides, context), x.dtype());
        }
        const Sides turned = sides.With(SwapLastAxes(sides.b), SwapLastAxes(sides.a));
        return Convert(SwapLastAxes(LayOutDot(turned, context)), x.dtype());
      }
      case Prim::kConv:
        return Convert(LayOutConv(x, context), x.dtype());
      case Prim::kReduce:
        return Convert(WithInputs(x, {Widened(x.input(0))}), x.dtype());
      default:
        return x;
    }
  });
}

}  // namespace

absl::StatusOr<Graph> AssignLayouts(const Graph& graph, const PassContext& context) {
  if (!context.own_layout) return CommonLayout(graph, context);
  KILN_ASSIGN_OR_RETURN(const Graph prepared, context.own_layout(graph));
  return CommonLayout(prepared, context);
}

}  // namespace kiln
