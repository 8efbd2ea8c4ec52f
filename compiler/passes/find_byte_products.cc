// A quantized graph often says only "dequantize, then multiply in float". This pass follows each
// side of a product back to its bytes, keeping it in the form
//
//     (bytes - zero) * scale
//
// through views, pads, conversions and arithmetic with constants. If both sides get there, the
// product is taken on the bytes and scaled afterwards. A dot's zero points need not be whole: with
// fractions f and g of them left over,
//
//     Σ (a - f)(b - g)  =  Σ a b  -  f Σ (b - g)  -  g Σ a
#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "compiler/ir/interpreter.h"
#include "compiler/passes/byte_formulas.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

constexpr int kMaxSteps = 16;
constexpr double kMaxOperations = 1 << 20;  // Of interpreting one scale or zero point.
constexpr double kRoundingError = 0x1p-22;  // Of a few float32 operations, relative to their terms.
constexpr double kMaxOffset = 512;          // In steps. Adding more would round the codes.
constexpr double kMaxScale = 0x1p60;        // The product of two is a normal float32.

// A number for each index of one axis, or one for all. The axis is named by its row-major stride,
// which a reshape leaves alone.
struct PerAxis {
  std::vector<double> values;
  int64_t stride = 1;

  bool is_uniform() const { return values.size() == 1; }
  double operator[](size_t i) const { return values[is_uniform() ? 0 : i]; }
};

std::optional<PerAxis> Zip(const PerAxis& a, const PerAxis& b, double (*combine)(double, double)) {
  PerAxis result = a.is_uniform() ? b : a;
  if (!b.is_uniform() && (b.stride != result.stride || b.values.size() != result.values.size())) {
    return std::nullopt;
  }
  for (size_t i = 0; i < result.values.size(); ++i) result.values[i] = combine(a[i], b[i]);
  return result;
}

// `numbers` belong to the operand of `view`.
std::optional<PerAxis> ThroughView(PerAxis numbers, Value view) {
  const Prim prim = view.node().prim;
  if (numbers.is_uniform() || prim == Prim::kReshape) return numbers;
  if (prim != Prim::kTranspose && prim != Prim::kBroadcast) return std::nullopt;
  const Dims& axes = view.node().attrs.axes;
  const Dims& dims = view.input(0).dims();
  const Dims strides = RowMajorStrides(dims);
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (strides[axis] != numbers.stride || dims[axis] != numbers.values.size()) continue;
    const int64_t moved =
        prim == Prim::kBroadcast ? axes[axis] : std::ranges::find(axes, axis) - axes.begin();
    numbers.stride = RowMajorStrides(view.dims())[moved];
    return numbers;
  }
  return std::nullopt;
}

// bytes * scale + offset.
struct Scaled {
  Value bytes;
  PerAxis scale = {{1}};
  PerAxis offset = {{0}};
  double peak = 0;  // The greatest offset on the way here, in steps.

  double ZeroAt(size_t i) const { return -offset[i] / scale[i]; }
  size_t count() const { return std::max(scale.values.size(), offset.values.size()); }
  double lowest() const { return bytes.dtype() == DType::kI8 ? -128 : 0; }

  // What keeps `steps` from being whole, unless that is only rounding.
  double Fraction(double steps) const {
    const double fraction = steps - std::round(steps);
    return std::abs(fraction) <= kRoundingError * std::max(peak, std::abs(steps)) ? 0 : fraction;
  }

  bool HasWholeZeros() const {
    for (size_t i = 0; i < count(); ++i) {
      if (Fraction(ZeroAt(i)) != 0) return false;
    }
    return true;
  }

  // The greatest distance of a code from its zero point.
  double Reach() const {
    double reach = 0;
    for (size_t i = 0; i < count(); ++i)
      reach = std::max(reach, std::abs(ZeroAt(i) - lowest() - 127.5) + 128);
    return reach;
  }

  bool VariesAtMostByColumn() const {
    return std::ranges::all_of(std::vector{&scale, &offset}, [&](const PerAxis* numbers) {
      return numbers->is_uniform() ||
             (numbers->stride == 1 && numbers->values.size() == bytes.dim(-1));
    });
  }

  Value Column(DType dtype, absl::FunctionRef<double(size_t)> at) const {
    std::vector<double> values(count());
    for (size_t i = 0; i < values.size(); ++i) values[i] = at(i);
    return bytes.builder().Constant(Tensor::FromDoubles({dtype, {std::ssize(values)}}, values));
  }

  Codes codes() const {
    return {bytes, Column(DType::kI32, [&](size_t i) { return std::round(ZeroAt(i)); })};
  }
};

class ProductFinder {
 public:
  Value operator()(Value x, NodeId /*original*/) {
    const Node& node = x.node();
    if (node.prim != Prim::kDot && node.prim != Prim::kConv) return x;
    const std::optional<Scaled> a = Trace(x.input(0), kMaxSteps);
    const std::optional<Scaled> b = a ? Trace(x.input(1), kMaxSteps) : std::nullopt;
    if (!b || a->count() > 1 || !b->VariesAtMostByColumn()) return x;
    const int64_t depth = node.prim == Prim::kDot ? b->bytes.dim(-2) : b->bytes.size() / x.dim(-1);
    if (a->Reach() * b->Reach() * static_cast<double>(depth) >= 0x1p31) return x;
    const bool is_whole = a->HasWholeZeros() && b->HasWholeZeros();
    if (!is_whole && node.prim != Prim::kDot) return x;

    const Value sums = node.prim == Prim::kDot ? ByteDot(a->codes(), b->codes())
                                               : ByteConv(a->codes(), b->codes(), node.attrs.stride,
                                                          node.attrs.dilation);
    if (x.dtype() == DType::kI32) return sums;
    return (is_whole ? Convert(sums, DType::kF32) : WithFractions(sums, *a, *b)) *
           b->Column(DType::kF32, [&](size_t i) { return a->scale[0] * b->scale[i]; });
  }

 private:
  static Value WithFractions(Value sums, const Scaled& a, const Scaled& b) {
    const auto total = [](const Scaled& side, int64_t axis) {
      const Codes codes = side.codes();
      return Convert(ReduceSum(Convert(codes.bytes, DType::kI32) - codes.zero, {axis}, kKeepDims),
                     DType::kF32);
    };
    const Value g = b.Column(DType::kF32, [&](size_t i) { return b.Fraction(b.ZeroAt(i)); });
    return Convert(sums, DType::kF32) -
           (total(b, -2) - g * a.bytes.dim(-1)) * a.Fraction(a.ZeroAt(0)) - g * total(a, -1);
  }

  std::optional<Scaled> Trace(Value x, int steps) {
    const Prim prim = x.node().prim;
    if (steps == 0 || (x.dtype() != DType::kI32 && x.dtype() != DType::kF32)) return std::nullopt;
    if (prim == Prim::kBitcast && x.input(0).node().prim == Prim::kBitcast &&
        x.input(0).input(0).type() == x.type()) {
      return Trace(x.input(0).input(0), steps - 1);  // It only keeps a product out of an FMA.
    }
    if (prim == Prim::kConvert) {
      const DType from = x.input(0).dtype();
      if (from == DType::kU8 || from == DType::kI8) return Scaled{x.input(0)};
      return from == DType::kI32 ? Trace(x.input(0), steps - 1) : std::nullopt;
    }
    if (prim == Prim::kAdd || prim == Prim::kSub || (prim == Prim::kMul && IsFloat(x.dtype()))) {
      return TraceArithmetic(x, steps - 1);
    }
    if (prim != Prim::kPad && !IsView(prim)) return std::nullopt;
    const std::optional<Scaled> inner = Trace(x.input(0), steps - 1);
    if (!inner) return std::nullopt;
    if (prim == Prim::kPad) return Padded(*inner, x);
    const std::optional<PerAxis> scale = ThroughView(inner->scale, x);
    const std::optional<PerAxis> offset = ThroughView(inner->offset, x);
    if (!scale || !offset) return std::nullopt;
    return Scaled{WithInputs(x, {inner->bytes}), *scale, *offset, inner->peak};
  }

  std::optional<Scaled> TraceArithmetic(Value x, int steps) {
    const Prim prim = x.node().prim;
    int side = 0;
    std::optional<PerAxis> constant = Numbers(x.input(1));
    if (!constant && prim != Prim::kSub) constant = Numbers(x.input(side++));
    const std::optional<Scaled> inner = constant ? Trace(x.input(side), steps) : std::nullopt;
    if (!inner) return std::nullopt;
    std::optional<PerAxis> scale = inner->scale;
    std::optional<PerAxis> offset;
    if (prim == Prim::kMul) {
      constexpr auto kTimes = [](double a, double b) { return a * b; };
      scale = Zip(inner->scale, *constant, kTimes);
      offset = Zip(inner->offset, *constant, kTimes);
    } else if (prim == Prim::kAdd) {
      offset = Zip(inner->offset, *constant, [](double a, double b) { return a + b; });
    } else {
      offset = Zip(inner->offset, *constant, [](double a, double b) { return a - b; });
    }
    if (!scale || !offset || !Zip(*scale, *offset, std::fmax)) return std::nullopt;
    Scaled outer{inner->bytes, *scale, *offset, inner->peak};
    for (size_t i = 0; i < outer.count(); ++i) {
      const double step = std::abs(outer.scale[i]);
      const double zero = std::abs(outer.ZeroAt(i));
      const bool is_moderate = step < kMaxScale && step > 1 / kMaxScale && zero <= kMaxOffset;
      if (!is_moderate) return std::nullopt;
      outer.peak = std::max(outer.peak, zero);
    }
    return outer;
  }

  // Padding is the code of its value, which is most often the zero point.
  std::optional<Scaled> Padded(Scaled inner, Value pad) {
    const std::optional<PerAxis> filler = Numbers(pad.input(1));
    if (!filler || inner.count() > 1) return std::nullopt;
    const double exact = (*filler)[0] / inner.scale[0] + inner.ZeroAt(0);
    const double code = std::round(exact);
    if (inner.Fraction(exact) != 0 || code < inner.lowest() || code > inner.lowest() + 255)
      return std::nullopt;
    inner.bytes = WithInputs(pad, {inner.bytes, pad.builder().Scalar(inner.bytes.dtype(), code)});
    return inner;
  }

  // If `x` is a constant scalar, or a broadcast of one or of a constant along one axis.
  std::optional<PerAxis> Numbers(Value x) {
    const bool is_broadcast = x.node().prim == Prim::kBroadcast;
    if (is_broadcast && x.input(0).node().prim == Prim::kBroadcast) {
      const std::optional<PerAxis> inner = Numbers(x.input(0));
      return inner ? ThroughView(*inner, x) : std::nullopt;
    }
    if (!is_broadcast && x.size() > 1) return std::nullopt;
    const Value source = is_broadcast ? x.input(0) : x;
    if (!interpreter_) interpreter_.emplace(x.builder().graph());
    if (!IsConstant(source) || interpreter_->OperationsFor(source.id()) > kMaxOperations) return {};
    const absl::StatusOr<Tensor> value = interpreter_->ValueOf(source.id());
    if (!value.ok()) return std::nullopt;
    const PerAxis numbers{value->ToDoubles()};
    return is_broadcast ? ThroughView(numbers, x) : numbers;
  }

  bool IsConstant(Value x) {
    const Graph& graph = x.builder().graph();
    while (std::ssize(constant_) <= x.id()) {
      const Node& node = graph[static_cast<NodeId>(constant_.size())];
      constant_.push_back(node.prim != Prim::kParam && node.prim != Prim::kToken &&
                          std::ranges::all_of(node.inputs, [&](NodeId i) { return constant_[i]; }));
    }
    return constant_[x.id()];
  }

  // Both are of the new graph.
  std::vector<bool> constant_;
  std::optional<Interpreter> interpreter_;
};

}  // namespace

absl::StatusOr<Graph> FindByteProducts(const Graph& graph, const PassContext& context) {
  if (!context.panel_width) return graph;  // Only a packed dot is faster on bytes.
  ProductFinder finder;
  return Rewrite(graph, std::ref(finder));
}

}  // namespace kiln
