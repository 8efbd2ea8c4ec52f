// Layers on codes that have a range.
#include <vector>

#include "compiler/ops/array_support.h"
#include "compiler/ops/code_range.h"
#include "compiler/ops/quantization.h"
#include "compiler/ops/sliding.h"

namespace kiln {
namespace {

// The first two inputs, whose ranges are the next four.
struct Factors {
  explicit Factors(OpContext& op, RankRange rank = {})
      : left(CodeRange::Input(op, op.Input(0).dtype(), 2)),
        right(CodeRange::Input(op, op.Input(1).dtype(), 4)),
        a{op.Input(0, rank), Convert(left.UnclampedCodeOf(0), DType::kI32)},
        b{op.Input(1, rank), Convert(right.UnclampedCodeOf(0), DType::kI32)} {
    RangeOfProducts(left, right).Output(op);
  }

  CodeRange left;
  CodeRange right;
  Codes a;
  Codes b;
};

Value Centred(Codes codes) { return Convert(codes.bytes, DType::kI32) - codes.zero; }

void LowerMul(OpContext& op) {
  const Factors factors(op);
  op.Output(0, Centred(factors.a) * Centred(factors.b));
}

void LowerMatMul(OpContext& op) {
  Factors factors(op, Rank(2));
  for (const CodeRange& range : {factors.left, factors.right}) {
    op.Check(range.max > range.min, "expected a range that is not empty, got {} to {}",
             {range.min, range.max});
  }
  if (op.Bool("transpose_a")) factors.a.bytes = SwapLastAxes(factors.a.bytes);
  if (op.Bool("transpose_b")) factors.b.bytes = SwapLastAxes(factors.b.bytes);
  op.Output(0, ByteDot(factors.a, factors.b));
}

void LowerConv2D(OpContext& op) {
  const Factors factors(op, Rank(4));
  const auto [image, zero] = factors.a;
  const Value filter = factors.b.bytes;
  if (filter.dim(2) != image.dim(3) || filter.size() == 0) {
    op.Invalid("expected a filter for %d channels, got %s", image.dim(3), Print(filter.type()));
  }
  if (!op.ok()) return;
  Sliding sliding = Slide(op, Middle(image.dims()), {filter.dim(0), filter.dim(1)},
                          PerSpatialAxis(op, "strides", op.Ints("strides"), 2),
                          PerSpatialAxis(op, "dilations", op.Ints("dilations"), 2));
  // Where the windows leave pixels over, TensorFlow's kernel skips half of those at the start.
  for (int axis = 0; axis < 2 && op.ok(); ++axis) {
    const int64_t lacking =
        (sliding.count[axis] - 1) * sliding.stride[axis] + filter.dim(axis) - image.dim(1 + axis);
    if (lacking < 0 && sliding.count[axis] > 0)
      sliding.low[axis] = (lacking + (op.String("padding") == "VALID" ? 1 : 0)) / 2;
  }
  const Value padded = PadImage(image, sliding, Convert(Max(zero, 0), image.dtype()));
  Value sums = ByteConv({padded, zero}, factors.b, sliding.stride, sliding.dilation);
  if (padded.dims() != image.dims() && op.ok()) {
    // A range above 0 has no code for it, so what the padding added is taken out again.
    const Value inside = op.builder().Full({DType::kI32, Framed(1, Middle(image.dims()), 1)}, 0);
    sums = sums + Min(zero, 0) * Conv(PadImage(inside, sliding, 1),
                                      ReduceSum(Centred(factors.b), {2}, kKeepDims), sliding.stride,
                                      sliding.dilation);
  }
  op.Output(0, sums);
}

// The sum has room for 17 more bits than the wider of the two.
void LowerBiasAdd(OpContext& op) {
  const Value x = op.Input(0, MinRank(2));
  const Value bias = PerChannel(op, 1, x);
  const CodeRange left = CodeRange::Input(op, x.dtype(), 2);
  const CodeRange right = CodeRange::Input(op, bias.dtype(), 4);
  const Value reach = Max(Max(left.max, -left.min), Max(right.max, -right.min)) * (1 << 17);
  const CodeRange sum{DType::kI32, -reach, reach};
  op.Output(
      0, sum.Quantize(left.Dequantize(x)) + (sum.Quantize(right.Dequantize(bias)) + sum.CodeOf(0)));
  sum.Output(op);
}

// For an op that leaves the range as it is, in its last two inputs.
CodeRange PassRange(OpContext& op) {
  const CodeRange range = CodeRange::Input(op, op.Input(0).dtype(), op.num_inputs() - 2);
  range.Output(op);
  return range;
}

void LowerRelu(OpContext& op) { op.Output(0, Max(op.Input(0), PassRange(op).CodeOf(0))); }

void LowerRelu6(OpContext& op) {
  const CodeRange range = PassRange(op);
  op.Output(0, Clamp(op.Input(0), range.CodeOf(0), range.CodeOf(6)));
}

template <Prim kCombiner>
void LowerPool(OpContext& op) {
  const Value image = op.Input(0, Rank(4));
  PassRange(op);
  if (!op.ok()) return;
  const Sliding sliding = SlidePool(op, image, op.Ints("ksize"), op.Ints("strides"));
  if (kCombiner == Prim::kMax) {
    return op.Output(0,
                     ReducePatches(kCombiner, Patches(image, sliding, LowestCode(image.dtype()))));
  }
  const auto sums = [&](Value x) { return ReducePatches(kCombiner, Patches(x, sliding, 0)); };
  const Value ones = op.builder().Full({DType::kI32, Framed(1, Middle(image.dims()), 1)}, 1);
  op.Output(0, Convert(sums(Convert(image, DType::kI32)) / sums(ones), image.dtype()));
}

void LowerReshape(OpContext& op) {
  const Value x = op.Input(0);
  PassRange(op);
  op.Output(0, ReshapeAsAsked(op, x, op.IntsInput(1, MaxRank(1))));
}

void LowerConcat(OpContext& op) {
  std::vector<Value> parts = op.Inputs("values");
  if (parts.empty()) return op.Invalid("expected at least one input");
  const DType dtype = parts[0].dtype();
  std::vector<CodeRange> ranges;
  for (int i = 1; i <= std::ssize(parts); ++i) {
    const auto end = [&](size_t list) {
      return Reshape(op.Input(static_cast<int>(list * parts.size()) + i), {});
    };
    ranges.push_back({dtype, end(1), end(2)});
  }
  CodeRange all{dtype, Min(ranges[0].min, 0), ranges[0].max};
  for (const CodeRange& range : ranges)
    all = {dtype, Min(all.min, range.min), Max(all.max, range.max)};
  if (IsSigned(dtype)) {
    const Value reach = Max(Abs(all.min), Abs(all.max));
    all = {dtype, -reach, reach};
  }
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i] = Select(Eq(ranges[i].min, all.min) & Eq(ranges[i].max, all.max), parts[i],
                      all.Quantize(ranges[i].Dequantize(parts[i])));
  }
  op.Output(0, Concat(parts, op.IntInput(0)));
  all.Output(op);
}

constexpr char kRelu[] =
    "features: Tinput, min_features: float32, max_features: float32 -> "
    "activations: Tinput, min_activations: float32, max_activations: float32";
constexpr char kPool[] =
    "input: T, min_input: float32, max_input: float32 -> "
    "output: T, min_output: float32, max_output: float32";
constexpr char kPoolAttrs[] =
    "T: {qint8, quint8}; ksize: ints; strides: ints; padding: 'SAME'|'VALID'";
#define KILN_PRODUCT "T1: {quint8}; T2: {quint8}; Toutput: {qint32} = qint32"

constexpr OpDef kOps[] = {
    {"QuantizedConv2D",
     "input: Tinput, filter: Tfilter, min_input: float32, max_input: float32, min_filter: float32, "
     "max_filter: float32 -> output: out_type, min_output: float32, max_output: float32",
     "Tinput: {quint8}; Tfilter: {quint8}; out_type: {qint32} = qint32; strides: ints; "
     "padding: 'SAME'|'VALID'; dilations: ints = [1, 1, 1, 1]",
     LowerConv2D, kHeavy},
    {"QuantizedMatMul",
     "a: T1, b: T2, min_a: float32, max_a: float32, min_b: float32, max_b: float32 -> "
     "out: Toutput, min_out: float32, max_out: float32",
     KILN_PRODUCT "; transpose_a: bool = false; transpose_b: bool = false", LowerMatMul, kHeavy},
    {"QuantizedMul",
     "x: T1, y: T2, min_x: float32, max_x: float32, min_y: float32, max_y: float32 -> "
     "z: Toutput, min_z: float32, max_z: float32",
     KILN_PRODUCT, LowerMul},
    {"QuantizedBiasAdd",
     "input: T1, bias: T2, min_input: float32, max_input: float32, min_bias: float32, "
     "max_bias: float32 -> output: out_type, min_out: float32, max_out: float32",
     "T1: {qint8, quint8}; T2: {qint8, quint8}; out_type: {qint32}", LowerBiasAdd},
    {"QuantizedRelu", kRelu, "Tinput: {qint32, quint8}", LowerRelu},
    {"QuantizedRelu6", kRelu, "Tinput: {qint32, quint8}", LowerRelu6},
    {"QuantizedMaxPool", kPool, kPoolAttrs, LowerPool<Prim::kMax>},
    {"QuantizedAvgPool", kPool, kPoolAttrs, LowerPool<Prim::kAdd>},
    {"QuantizedReshape",
     "tensor: T, const shape: Tshape, input_min: float32, input_max: float32 -> "
     "output: T, output_min: float32, output_max: float32",
     "T: {quantized}; Tshape: {index} = int32", LowerReshape},
    {"QuantizedConcat",
     "const concat_dim: int32, values: N*T, input_mins: N*float32, input_maxes: N*float32 -> "
     "output: T, output_min: float32, output_max: float32",
     "N: int; T: {qint32, quint8}", LowerConcat},
};

}  // namespace

OpTable QuantizedNnOps() { return kOps; }

}  // namespace kiln
