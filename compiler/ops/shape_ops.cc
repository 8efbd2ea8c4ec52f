// Ops that read a shape, or show the same elements under another one.
#include <algorithm>
#include <limits>

#include "compiler/ops/array_support.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

// A constant of extents, in the op's `out_type`.
Value Extents(OpContext& op, DimSpan extents) {
  const DType dtype = op.Type("out_type");
  for (const int64_t extent : extents) {
    if (dtype == DType::kI32 && extent > std::numeric_limits<int32_t>::max()) {
      op.Invalid("expected an out_type that can hold %d, got int32", extent);
    }
  }
  return op.builder().Vector(dtype, extents);
}

void LowerShape(OpContext& op) {
  for (int i = 0; i < op.num_inputs(); ++i) op.Output(i, Extents(op, op.Input(i).dims()));
}

void LowerSize(OpContext& op) { op.Output(0, Reshape(Extents(op, {op.Input(0).size()}), {})); }

void LowerRank(OpContext& op) {
  op.Output(0, op.builder().IntScalar(DType::kI32, op.Input(0).rank()));
}

void LowerReshape(OpContext& op) {
  op.Output(0, ReshapeAsAsked(op, op.Input(0), op.IntsInput(1, MaxRank(1))));
}

void LowerSqueeze(OpContext& op) {
  const Value x = op.Input(0);
  Dims dropped;
  for (const int64_t axis : op.Ints("squeeze_dims")) {
    dropped.push_back(op.Axis(axis, x.rank()));
    if (x.dim(axis) != 1) {
      return op.Invalid("expected axis %d to have extent 1, got %s", axis, Print(x.type()));
    }
  }
  if (dropped.empty()) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.dim(axis) == 1) dropped.push_back(axis);
    }
  }
  op.Output(0, Reshape(x, Pick(x.dims(), OtherAxes(x.rank(), dropped))));
}

void LowerExpandDims(OpContext& op) {
  const Dims axis = op.IntsInput(1, {});
  if (axis.size() != 1) return op.Invalid("expected one axis, got %s", Print(op.Input(1).type()));
  op.Output(0, ExpandDims(op.Input(0), axis[0]));
}

void LowerTranspose(OpContext& op) {
  const Value x = op.Input(0);
  Dims permutation = op.IntsInput(1);
  for (int64_t& axis : permutation) axis = op.Axis(axis, x.rank());
  op.Output(0, Transpose(x, permutation));
}

void LowerBroadcastTo(OpContext& op) { op.Output(0, BroadcastTo(op.Input(0), op.IntsInput(1))); }

// The bit position of each `piece` of a `word`. The lowest comes first, as in memory.
Value PieceShifts(Builder& builder, DType word, DType piece) {
  return builder.Iota({word, {SizeOf(word) / SizeOf(piece)}}, 0) * (8 * SizeOf(piece));
}

// A cast to a narrower type adds a last axis for the pieces, and one to a wider type consumes it.
void LowerBitcast(OpContext& op) {
  const Value x = op.Input(0);
  const DType dtype = op.Type("type");
  const DType from = UnsignedOfSize(SizeOf(x.dtype()));
  const DType to = UnsignedOfSize(SizeOf(dtype));
  if (from == to) return op.Output(0, Bitcast(x, dtype));

  const Value bits = Bitcast(x, from);
  if (SizeOf(from) > SizeOf(to)) {
    const Value pieces = ExpandDims(bits, -1) >> PieceShifts(op.builder(), from, to);
    return op.Output(0, Bitcast(Convert(pieces, to), dtype));
  }
  const int count = SizeOf(to) / SizeOf(from);
  if (x.rank() == 0 || x.dim(-1) != count) {
    return op.Invalid("expected a last axis of %d to make %s from, got %s", count, Name(dtype),
                      Print(x.type()));
  }
  const Value pieces = Convert(bits, to) << PieceShifts(op.builder(), to, from);
  op.Output(0, Bitcast(Reduce(Prim::kOr, pieces, {-1}), dtype));
}

constexpr char kMeasureAttrs[] = "T: {any}; out_type: {index} = int32";
constexpr char kTransposeArgs[] = "x: T, const perm: Tperm -> y: T";
constexpr char kTransposeAttrs[] = "T: {any}; Tperm: {index} = int32";

constexpr OpDef kOps[] = {
    {"Shape", "shape input: T -> output: out_type", kMeasureAttrs, LowerShape},
    {"ShapeN", "shape input: N*T -> output: N*out_type",
     "N: int; T: {any}; out_type: {index} = int32", LowerShape},
    {"Size", "shape input: T -> output: out_type", kMeasureAttrs, LowerSize},
    {"Rank", "shape input: T -> output: int32", "T: {any}", LowerRank},
    {"Reshape", "tensor: T, const shape: Tshape -> output: T", "T: {any}; Tshape: {index} = int32",
     LowerReshape},
    {"Squeeze", "input: T -> output: T", "T: {any}; squeeze_dims: ints = []", LowerSqueeze},
    {"ExpandDims", "input: T, const dim: Tdim -> output: T", "T: {any}; Tdim: {index} = int32",
     LowerExpandDims},
    {"Transpose", kTransposeArgs, kTransposeAttrs, LowerTranspose},
    {"ConjugateTranspose", kTransposeArgs, kTransposeAttrs, LowerTranspose},
    {"BroadcastTo", "input: T, const shape: Tidx -> output: T", "T: {any}; Tidx: {index} = int32",
     LowerBroadcastTo},
    {"Bitcast", "input: T -> output: type", "T: {numeric, quantized}; type: {numeric, quantized}",
     LowerBitcast},
};

}  // namespace

OpTable ShapeOps() { return kOps; }

}  // namespace kiln
