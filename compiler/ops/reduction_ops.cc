// Reductions and scans.
#include <algorithm>
#include <limits>

#include "compiler/ops/array_support.h"
#include "compiler/ops/op_context.h"

namespace kiln {
namespace {

using enum Prim;

// The distinct axes that input 1 names.
Dims ReductionAxes(OpContext& op) {
  const int rank = op.Input(0).rank();
  Dims axes;
  for (int64_t given : op.IntsInput(1, MaxRank(1))) {
    const int64_t axis = op.Axis(given, rank);
    if (std::ranges::count(axes, axis) > 0) op.Invalid("expected axis %d only once", axis);
    if (!op.ok()) return {};
    axes.push_back(axis);
  }
  return axes;
}

KeepDims KeepOf(const OpContext& op) { return op.Bool("keep_dims") ? kKeepDims : kDropDims; }

template <Prim kCombiner>
void LowerReduction(OpContext& op) {
  op.Output(0, Reduce(kCombiner, op.Input(0), ReductionAxes(op), KeepOf(op)));
}

void LowerMean(OpContext& op) {
  const Value x = op.Input(0);
  const Dims axes = ReductionAxes(op);
  const int64_t count = NumElements(Pick(x.dims(), axes));
  // Integers are summed in 64 bits. The mean of none is 0, as that of no floats is NaN.
  const DType dtype = x.dtype();
  const DType wide = IsFloat(dtype) ? dtype : IsSigned(dtype) ? DType::kI64 : DType::kU64;
  op.Output(0, Convert(ReduceSum(Convert(x, wide), axes, KeepOf(op)) / count, dtype));
}

void LowerEuclideanNorm(OpContext& op) {
  const Value x = op.Input(0);
  const Value squares = ReduceSum(x * x, ReductionAxes(op), KeepOf(op));
  const DType real = IsFloat(x.dtype()) ? x.dtype() : DType::kF64;
  op.Output(0, Convert(Sqrt(Convert(squares, real)), x.dtype()));
}

void LowerL2Loss(OpContext& op) {
  const Value x = op.Input(0);
  op.Output(0, ReduceAll(kAdd, x * x * 0.5));
}

// Finds the best value, and then the first index that holds it.
template <Prim kBest>
void LowerArgBest(OpContext& op) {
  Value x = op.Input(0, {1, 7});
  const int64_t axis = op.Axis(op.IntInput(1), x.rank());
  const int64_t extent = x.dim(axis);
  if (extent == 0) op.Invalid("expected elements along axis %d, got %s", axis, Print(x.type()));
  if (!op.ok()) return;
  if (IsFloat(x.dtype())) {
    // TensorFlow starts at index 0 with the worst finite value, which NaN never improves on.
    const double limit = x.dtype() == DType::kF64 ? std::numeric_limits<double>::max()
                                                  : std::numeric_limits<float>::max();
    x = kBest == kMax ? Select(x > -limit, x, -limit) : Select(x < limit, x, limit);
  }
  const Value index = Coordinates(op.builder(), x.dims(), axis);
  const Value is_best = Eq(x, Reduce(kBest, x, {axis}, kKeepDims));
  op.Output(0, Convert(ReduceMin(Select(is_best, index, extent), {axis}), op.OutputType(0)));
}

template <Prim kCombiner>
void LowerScan(OpContext& op) {
  Value x = op.Input(0);
  const int64_t axis = op.Axis(op.IntInput(1), x.rank());
  if (!op.ok() || x.size() == 0) return op.Output(0, x);
  const Dims reversed = op.Bool("reverse") ? Dims{axis} : Dims{};
  x = Reverse(x, reversed);
  if (op.Bool("exclusive")) {
    Dims low(x.rank(), 0);
    Dims high(x.rank(), 0);
    low[axis] = 1;
    high[axis] = -1;
    x = Pad(x, op.builder().Constant(IdentityOf(kCombiner, x.dtype())), low, high);
  }
  op.Output(0, Reverse(Scan(kCombiner, x, axis), reversed));
}

constexpr char kArgs[] = "input: T, const reduction_indices: Tidx -> output: T";
constexpr char kAttrs[] = "T: {numeric}; Tidx: {index} = int32; keep_dims: bool = false";
constexpr char kLinearAttrs[] =
    "T: {numeric, complex}; Tidx: {index} = int32; keep_dims: bool = false";
constexpr char kBoolArgs[] = "input: bool, const reduction_indices: Tidx -> output: bool";
constexpr char kBoolAttrs[] = "Tidx: {index} = int32; keep_dims: bool = false";
constexpr char kArgBestArgs[] = "input: T, const dimension: Tidx -> output: output_type";
constexpr char kScanArgs[] = "x: T, const axis: Tidx -> out: T";
constexpr char kScanAttrs[] =
    "T: {numeric}; Tidx: {index} = int32; exclusive: bool = false; reverse: bool = false";

constexpr OpDef kOps[] = {
    {"Sum", kArgs, kLinearAttrs, LowerReduction<kAdd>, kWidensHalves},
    {"Prod", kArgs, kAttrs, LowerReduction<kMul>, kWidensHalves},
    {"Max", kArgs, kAttrs, LowerReduction<kMax>},
    {"Min", kArgs, kAttrs, LowerReduction<kMin>},
    {"Mean", kArgs, kLinearAttrs, LowerMean, kWidensHalves},
    {"EuclideanNorm", kArgs, kAttrs, LowerEuclideanNorm, kWidensHalves},
    {"All", kBoolArgs, kBoolAttrs, LowerReduction<kAnd>},
    {"Any", kBoolArgs, kBoolAttrs, LowerReduction<kOr>},
    {"L2Loss", "t: T -> output: T", "T: {floats}", LowerL2Loss, kWidensHalves},
    {"ArgMax", kArgBestArgs,
     "T: {numeric, bool}; Tidx: {int16, index} = int32; "
     "output_type: {int16, uint16, index} = int64",
     LowerArgBest<kMax>, kWidensHalves},
    {"ArgMin", kArgBestArgs,
     "T: {numeric, bool}; Tidx: {index} = int32; output_type: {index} = int64", LowerArgBest<kMin>,
     kWidensHalves},
    {"Cumsum", kScanArgs,
     "T: {numeric, complex}; Tidx: {index} = int32; exclusive: bool = false; reverse: bool = false",
     LowerScan<kAdd>},
    {"Cumprod", kScanArgs, kScanAttrs, LowerScan<kMul>},
    {"CumulativeLogsumexp", kScanArgs,
     "T: {floats}; Tidx: {index} = int32; exclusive: bool = false; reverse: bool = false",
     LowerScan<kLogAddExp>},
};

}  // namespace

OpTable ReductionOps() { return kOps; }

}  // namespace kiln
