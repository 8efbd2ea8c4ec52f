// Arithmetic on vectors that describe shapes, axes and positions. Where the size of the result
// does not depend on their values, they need not be known in advance.
#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "compiler/ops/array_support.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

void LowerBroadcastArgs(OpContext& op) {
  const Value s0 = op.Input(0, Rank(1));
  const Value s1 = op.Input(1, Rank(1));
  const int64_t rank = std::max(s0.size(), s1.size());
  const Value a = Pad(s0, 1, {rank - s0.size()}, {0});
  const Value b = Pad(s1, 1, {rank - s1.size()}, {0});
  op.Check(Eq(a, b) | Eq(a, 1) | Eq(b, 1),
           "expected shapes that broadcast together, got [{}] and [{}]", {s0, s1});
  op.Output(0, Select(Eq(a, 1), b, a));
}

// For each of two shapes, the axes of their broadcast over which its gradient is summed.
void LowerBroadcastGradientArgs(OpContext& op) {
  const Dims shapes[] = {op.IntsInput(0), op.IntsInput(1)};
  const std::optional<Dims> joined = BroadcastDims(shapes[0], shapes[1]);
  if (!joined) {
    return op.Invalid("expected shapes that broadcast together, got %s and %s", Print(shapes[0]),
                      Print(shapes[1]));
  }
  for (int i = 0; i < 2; ++i) {
    const Dims aligned = Join(Dims(joined->size() - shapes[i].size(), 1), shapes[i]);
    Dims axes;
    for (int axis = 0; axis < aligned.size(); ++axis) {
      if (aligned[axis] == 1) axes.push_back(axis);
    }
    op.Output(i, op.builder().Vector(op.Type("T"), shapes[0] == shapes[1] ? Dims() : axes));
  }
}

void LowerInvertPermutation(OpContext& op) {
  const Value x = op.Input(0, Rank(1));
  const Value positions = op.builder().Iota(x.type(), 0);
  const Value inverse = Scatter(op.builder().Full(x.type(), -1), positions, {x}, Prim::kSecond);
  CheckInRange(op, x, x.size(), "the entries of a permutation");
  // Where one entry is repeated, another is missing.
  op.Check(inverse >= 0, "expected a permutation, got [{}]", {x});
  op.Output(0, inverse);
}

void LowerUnravelIndex(OpContext& op) {
  const Value indices = op.Input(0, MaxRank(1));
  const Value dims = op.Input(1, Rank(1));
  if (indices.size() == 0) return op.Invalid("expected indices, got %s", Print(indices.type()));

  // spans[i] is the product of dims[i:]: the size first, and then each axis's stride.
  const int64_t rank = dims.size();
  const Value spans = Reverse(Scan(Prim::kMul, Reverse(Pad(dims, 1, {0}, {1}), {0}), 0), {0});
  const Value strides = SliceAxis(spans, 0, 1, rank);
  op.Check((dims > 0) & Eq(SliceAxis(spans, 0, 0, rank) / dims, strides),
           "expected positive dims whose product fits their type, got [{}]", {dims});

  const Value size = IndexAxis(spans, 0, 0);
  const Value lowest = ReduceAll(Prim::kMin, indices);
  const Value worst = Select(lowest < 0, lowest, ReduceAll(Prim::kMax, indices));
  op.Check((worst >= 0) & (worst < size), "expected indices in [0, {}), got {}", {size, worst});

  const Dims column = Join({rank}, Dims(indices.rank(), 1));
  op.Output(0, indices / Reshape(strides, column) % Reshape(dims, column));
}

void LowerConcatOffset(OpContext& op) {
  const Value axis = op.Input(0, Rank(0));
  const std::vector<Value> shapes = op.Inputs("shape");
  if (shapes.size() < 2) return op.Invalid("expected at least 2 shapes, got %d", shapes.size());
  const Value first = op.Input(1, Rank(1));
  const int64_t rank = first.size();
  op.Check((axis >= -rank) & (axis < rank),
           absl::StrFormat("expected an axis in [%d, %d), got {}", -rank, rank), {axis});
  const Value joined =
      Eq(op.builder().Iota({DType::kI32, {rank}}, 0), Select(axis < 0, axis + rank, axis));

  Value offset = op.builder().Full(first.type(), 0);
  for (int i = 0; i < op.num_outputs(); ++i) {
    const Value shape = shapes[i];
    if (shape.type() != first.type()) {
      return op.Invalid("expected shapes of one rank, got %s and %s", Print(first.type()),
                        Print(shape.type()));
    }
    op.Check(joined | Eq(shape, first),
             "expected shapes that differ only on axis {}, got [{}] and [{}]",
             {axis, first, shape});
    op.Output(i, offset);
    offset = offset + Select(joined, shape, 0);
  }
}

// Two orders of the same axis letters, such as NHWC and NCHW.
struct Formats {
  std::string source;
  std::string target;
};

Formats ReadFormats(OpContext& op) {
  Formats formats{op.String("src_format"), op.String("dst_format")};
  const auto& [source, target] = formats;
  const auto is_unique = [&](char letter) {
    return std::ranges::count(formats.source, letter) == 1;
  };
  if ((source.size() != 4 && source.size() != 5) || !std::ranges::all_of(source, is_unique) ||
      !std::ranges::is_permutation(source, target)) {
    op.Invalid(R"(expected two orders of 4 or 5 distinct letters, got "%s" and "%s")",
               absl::CEscape(source), absl::CEscape(target));
  }
  return formats;
}

// Where each of `letters` stands in `format`.
Dims PositionsIn(const std::string& format, const std::string& letters) {
  Dims positions;
  for (const char letter : letters) positions.push_back(static_cast<int64_t>(format.find(letter)));
  return positions;
}

void LowerDataFormatDimMap(OpContext& op) {
  const Value x = op.Input(0);
  const auto [source, target] = ReadFormats(op);
  const auto rank = static_cast<int64_t>(source.size());
  const Value table = op.builder().Vector(x.dtype(), PositionsIn(target, source));
  // TensorFlow refuses no axis: what is still negative after wrapping counts as the last one.
  const Value axis = (x + rank) % rank;
  op.Output(0, Gather(table, {Select(axis < 0, rank - 1, axis)}));
}

void LowerDataFormatVecPermute(OpContext& op) {
  const Value x = op.Input(0, {1, 2});
  auto [source, target] = ReadFormats(op);
  if (x.dim(0) + 2 == source.size()) {  // Only the spatial axes are given.
    const absl::string_view spatial = source.size() == 5 ? "DHW" : "HW";
    const auto is_other = [&](char letter) { return spatial.find(letter) == spatial.npos; };
    std::erase_if(source, is_other);
    std::erase_if(target, is_other);
  }
  if (x.dim(0) != source.size() || (x.rank() == 2 && x.dim(1) != 2)) {
    return op.Invalid(R"(expected a value or a pair per axis, or spatial axis, of "%s", got %s)",
                      absl::CEscape(op.String("src_format")), Print(x.type()));
  }
  op.Output(0, Gather(x, {op.builder().Vector(DType::kI32, PositionsIn(source, target))}));
}

constexpr char kIndexT[] = "T: {index} = int32";
constexpr char kFormatAttrs[] =
    "T: {index} = int32; src_format: string = 'NHWC'; dst_format: string = 'NCHW'";

constexpr OpDef kOps[] = {
    {"BroadcastArgs", "s0: T, s1: T -> r0: T", kIndexT, LowerBroadcastArgs},
    {"BroadcastGradientArgs", "const s0: T, const s1: T -> r0: T, r1: T", kIndexT,
     LowerBroadcastGradientArgs},
    {"InvertPermutation", "x: T -> y: T", kIndexT, LowerInvertPermutation},
    {"UnravelIndex", "indices: Tidx, dims: Tidx -> output: Tidx", "Tidx: {index} = int32",
     LowerUnravelIndex},
    {"ConcatOffset", "concat_dim: int32, shape: N*shape_type -> offset: N*shape_type",
     "N: int; shape_type: {index} = int32", LowerConcatOffset},
    {"DataFormatDimMap", "x: T -> y: T", kFormatAttrs, LowerDataFormatDimMap},
    {"DataFormatVecPermute", "x: T -> y: T", kFormatAttrs, LowerDataFormatVecPermute},
};

}  // namespace

OpTable AxisOps() { return kOps; }

}  // namespace kiln
