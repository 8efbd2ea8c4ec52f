// The ops of XLA that TensorFlow graphs can hold. StableHLO's are imported as these too.
#include <algorithm>
#include <vector>

#include "compiler/ops/array_support.h"
#include "compiler/ops/einsum.h"
#include "compiler/ops/general_conv.h"
#include "compiler/ops/xla_indexing.h"
#include "proto/xla.pb.h"

namespace kiln {
namespace {

template <typename Numbers>
Numbers NumbersOf(OpContext& op) {
  Numbers numbers;
  if (!numbers.ParseFromString(op.String("dimension_numbers"))) {
    op.Invalid("dimension_numbers is malformed");
  }
  return numbers;
}

// A product is taken in its result's dtype, or in a wider float that an operand has.
Value Factor(OpContext& op, int index) {
  DType dtype = IsHalf(op.OutputType(0)) ? DType::kF32 : op.OutputType(0);
  for (const int side : {0, 1}) {
    const DType given = op.Input(side).dtype();
    if (IsFloat(given) && SizeOf(given) > SizeOf(dtype)) dtype = given;
  }
  return Convert(op.Input(index), dtype);
}

void LowerDot(OpContext& op) {
  const auto numbers = NumbersOf<proto::DotDimensionNumbers>(op);
  struct Side {
    Value matrices;  // [batch.., others, contracted]
    Dims batch;
    Dims others;
    Dims contracted;
  };
  const auto arrange = [&](Value x, DimSpan batch, DimSpan contracted) {
    const Dims others = OtherAxes(x.rank(), Join(batch, contracted));
    const Value ordered = Transpose(x, Join(batch, Join(others, contracted)));
    if (!op.ok()) return Side{ordered};
    Side side{{}, Pick(x.dims(), batch), Pick(x.dims(), others), Pick(x.dims(), contracted)};
    side.matrices = Reshape(
        ordered, Join(side.batch, {NumElements(side.others), NumElements(side.contracted)}));
    return side;
  };
  const Side a =
      arrange(Factor(op, 0), numbers.lhs_batch_dimensions(), numbers.lhs_contracting_dimensions());
  const Side b =
      arrange(Factor(op, 1), numbers.rhs_batch_dimensions(), numbers.rhs_contracting_dimensions());
  if (a.batch != b.batch || a.contracted != b.contracted) {
    return op.Invalid("expected equal batch and contracting dimensions, got %s and %s",
                      Print(op.Input(0).type()), Print(op.Input(1).type()));
  }
  const Value product = BatchedDot(a.matrices, SwapLastAxes(b.matrices));
  op.Output(0,
            Convert(Reshape(product, Join(a.batch, Join(a.others, b.others))), op.OutputType(0)));
}

void LowerConv(OpContext& op) {
  auto conv = GeneralConv::WithAxes(NumbersOf<proto::ConvolutionDimensionNumbers>(op));
  conv.stride = op.IntsInput(2);
  const Dims pairs = op.IntsInput(3, {});
  for (size_t i = 0; i < pairs.size(); ++i) (i % 2 == 0 ? conv.low : conv.high).push_back(pairs[i]);
  conv.image_dilation = op.IntsInput(4);
  conv.filter_dilation = op.IntsInput(5);
  conv.feature_groups = op.IntInput(6);
  if (op.HasAttr("batch_group_count")) conv.batch_groups = op.Int("batch_group_count");
  conv.Check(op, op.Input(0), op.Input(1));
  if (!op.ok()) return;
  const Value y = Conv(conv.ArrangeImage(Factor(op, 0), 0), conv.ArrangeFilter(Factor(op, 1)),
                       conv.stride, conv.filter_dilation);
  op.Output(0, Convert(conv.ArrangeResult(y), op.OutputType(0)));
}

void LowerPad(OpContext& op) {
  Dims stride = op.IntsInput(4);
  for (int64_t& step : stride) step = std::min<int64_t>(step, INT64_MAX - 1) + 1;
  if (stride.size() != op.Input(0).rank()) op.Invalid("expected interior padding for each axis");
  op.Output(0, Pad(op.Input(0), op.Input(1, Rank(0)), op.IntsInput(2), op.IntsInput(3), stride));
}

bool CheckSizes(OpContext& op, Value x, DimSpan sizes) {
  const auto fits = [](int64_t size, int64_t extent) { return size >= 0 && size <= extent; };
  if (!std::ranges::equal(sizes, x.dims(), fits)) {
    op.Invalid("expected a window that fits in %s, got %s", Print(x.type()), Print(sizes));
  }
  return op.ok();
}

void LowerGather(OpContext& op) {
  const Value x = op.Input(0);
  const Dims sizes = op.IntsInput(2);
  const Indexing indexing(op, x, op.Input(1));
  if (!CheckSizes(op, x, sizes)) return;
  op.Output(0, indexing.ToResult(ReadWindows(x, indexing.starts(), indexing.windows(), sizes)));
}

// One for each axis of input 0: the elements of input `first`, or it and the inputs after it.
Starts StartsOf(OpContext& op, int first) {
  Starts starts = op.Inputs("starts");
  if (!op.HasAttr("N")) {
    const Value vector = op.Input(first, Rank(1));
    for (int i = 0; i < std::min<int64_t>(vector.size(), kMaxRank + 1); ++i) {
      starts.push_back(IndexAxis(vector, 0, i));
    }
  }
  if (starts.size() != op.Input(0).rank() || std::ranges::any_of(starts, &Value::rank)) {
    op.Invalid("expected one start for each axis of %s", Print(op.Input(0).type()));
  }
  return starts;
}

void LowerDynamicSlice(OpContext& op) {
  const Starts starts = StartsOf(op, 1);
  const Dims sizes = op.IntsInput(op.num_inputs() - 1);
  if (CheckSizes(op, op.Input(0), sizes)) op.Output(0, ReadWindows(op.Input(0), starts, {}, sizes));
}

void LowerDynamicUpdateSlice(OpContext& op) {
  const Value x = op.Input(0);
  const Value update = op.Input(1);
  Starts starts = StartsOf(op, 2);
  if (!CheckSizes(op, x, update.dims())) return;
  for (int axis = 0; axis < x.rank(); ++axis) {
    starts[axis] = Clamp(Convert(starts[axis], DType::kI64), 0, x.dim(axis) - update.dim(axis));
  }
  op.Output(0, WriteWindows(x, starts, update, Prim::kSecond));
}

#define KILN_WINDOW                                                                         \
  "const window_strides: Tindices, const padding: Tindices, const lhs_dilation: Tindices, " \
  "const rhs_dilation: Tindices, const feature_group_count: Tindices"
#define KILN_MIXED                                                                    \
  "LhsT: {numeric, bool}; RhsT: {numeric, bool}; preferred_element_type: {numeric}; " \
  "dimension_numbers: string"
#define KILN_INDEXED "T: {any}; Tindices: {ints}"

constexpr OpDef kOps[] = {
    {"XlaDot", "lhs: T, rhs: T -> output: T", "T: {numeric}; dimension_numbers: string", LowerDot,
     kHeavy},
    {"XlaDotV2", "lhs: LhsT, rhs: RhsT -> output: preferred_element_type", KILN_MIXED, LowerDot,
     kHeavy},
    {"XlaConv", "lhs: T, rhs: T, " KILN_WINDOW " -> output: T",
     "T: {numeric}; Tindices: {index}; dimension_numbers: string", LowerConv, kHeavy},
    {"XlaConvV2", "lhs: LhsT, rhs: RhsT, " KILN_WINDOW " -> output: preferred_element_type",
     KILN_MIXED "; Tindices: {index}; batch_group_count: int = 1", LowerConv, kHeavy},
    {"XlaPad",
     "input: T, padding_value: T, const padding_low: Tindices, const padding_high: Tindices, "
     "const padding_interior: Tindices -> output: T",
     KILN_INDEXED, LowerPad},
    {"XlaGather", "operand: T, start_indices: Tindices, const slice_sizes: Tindices -> output: T",
     KILN_INDEXED "; dimension_numbers: string", LowerGather},
    {"XlaDynamicSlice",
     "input: T, start_indices: Tindices, const size_indices: Tindices -> output: T", KILN_INDEXED,
     LowerDynamicSlice},
    {"XlaDynamicUpdateSlice", "input: T, update: T, indices: Tindices -> output: T", KILN_INDEXED,
     LowerDynamicUpdateSlice},
    // StableHLO's have a dtype of their own for the sizes, and a scalar for each start.
    {"_HloGather", "operand: T, start_indices: Tindices, const slice_sizes: Tsizes -> output: T",
     KILN_INDEXED "; Tsizes: {ints}; dimension_numbers: string", LowerGather},
    {"_HloDynamicSlice", "input: T, starts: N*Tindices, const sizes: int64 -> output: T",
     KILN_INDEXED " = int32; N: int", LowerDynamicSlice},
    {"_HloDynamicUpdateSlice", "input: T, update: T, starts: N*Tindices -> output: T",
     KILN_INDEXED " = int32; N: int", LowerDynamicUpdateSlice},
};

}  // namespace

OpTable XlaOps() { return kOps; }

}  // namespace kiln
