// Ops that round floats as quantizing would and leave them floats, and their gradients.
#include <limits>

#include "absl/strings/match.h"
#include "compiler/ops/gradient_rules.h"
#include "compiler/ops/pointwise.h"
#include "compiler/ops/quantization.h"

namespace kiln {
namespace {

// The range of a FakeQuant op, moved so that 0 is on its grid.
struct Grid {
  Value low;
  Value high;
  Value step;
  Value inverse;
  Value is_unset;  // A range of 0 to 0, as variables have before training.
};

bool IsPerChannel(const OpContext& op) {
  return absl::StrContains(op.bound().info->def->name, "PerChannel");
}

Value Bound(OpContext& op, const char* name, Value x) {
  if (op.HasAttr(name)) return op.builder().Scalar(DType::kF32, op.Float(name));
  const Value bound = op.Inputs(name)[0];
  op.builder().Fail(CheckRank(name, Rank(IsPerChannel(op) ? 1 : 0), bound.type()));
  if (IsPerChannel(op)) op.builder().Fail(CheckRank("inputs", MinRank(1), x.type()));
  return AlongAxis(op, name, bound, x, IsPerChannel(op) ? x.rank() - 1 : -1);
}

Grid GridFor(OpContext& op, Value x) {
  const int64_t bits = op.Int("num_bits");
  if (bits < 2 || bits > 16) op.Invalid("expected num_bits of 2 to 16, got %d", bits);
  if (op.HasAttr("min") && !(op.Float("min") < op.Float("max"))) {
    op.Invalid("expected min to be less than max, got %g and %g", op.Float("min"), op.Float("max"));
  }
  const Value min = Bound(op, "min", x);
  const Value max = Bound(op, "max", x);
  const int first = op.Bool("narrow_range") ? 1 : 0;
  const int last = op.ok() ? (1 << bits) - 1 : 1;
  const Value step = (max - min) / (last - first);
  const Value zero = RoundHalfAway(Clamp(first - min / step, first, last));
  return {Unfused((first - zero) * step), Unfused((last - zero) * step), step,
          (last - first) / (max - min), Eq(min, 0) & Eq(max, 0)};
}

void LowerFakeQuant(OpContext& op) {
  const Value x = op.Input(0);
  const Grid grid = GridFor(op, x);
  const Value above = Max(Min(x, grid.high), grid.low) - grid.low;
  const bool divides = !op.HasAttr("min") && !IsPerChannel(op);  // As TensorFlow's kernels do.
  const Value steps = divides ? above / grid.step : Unfused(above * grid.inverse);
  const Value rounded = Floor(steps - RoundHalfUp(-grid.low * grid.inverse) + 0.5) * grid.step;
  op.Output(0, Select(grid.is_unset, 0, rounded));
}

// With respect to the inputs, min or max: each gets the cotangents of the elements that it decides.
Value FakeQuantCotangent(OpContext& op, Value x, int wanted, Value g) {
  const Grid grid = GridFor(op, x);
  if (wanted == 0) {
    return g * Convert(grid.is_unset | ((x >= grid.low) & (x <= grid.high)), g.dtype());
  }
  const Value outside = ~grid.is_unset & (wanted == 1 ? x < grid.low : x > grid.high);
  const Dims axes = AxisRange(0, x.rank() - (IsPerChannel(op) ? 1 : 0));
  return ReduceSum(g * Convert(outside, g.dtype()), axes);
}

void LowerFakeQuantGradient(OpContext& op) {
  RequireSameShape(op, "gradients and inputs", op.Input(0), op.Input(1));
  for (int i = 0; i < op.num_outputs(); ++i) {
    op.Output(i, FakeQuantCotangent(op, op.Input(1), i, op.Input(0)));
  }
}

int64_t AxisOf(const OpContext& op) { return op.HasAttr("axis") ? op.Int("axis") : -1; }

Value GivenEnd(OpContext& op, const char* name, Value x) {
  const Value end = op.Inputs(name)[0];
  // TensorFlow's kernel for V2 and V4 takes no given range for each index of an axis.
  if ((AxisOf(op) == -1 || op.HasAttr("round_mode")) && end.rank() > 0)
    op.Invalid("expected a scalar %s, got %s", name, Print(end.type()));
  return AlongAxis(op, name, end, x, AxisOf(op));
}

// An end of the range of a QuantizeAndDequantize op.
Value RangeEnd(OpContext& op, const char* name, Prim extreme, Value x) {
  const int64_t axis = AxisOf(op);
  if (!op.HasAttr("range_given") || op.Bool("range_given")) {
    if (op.HasAttr(name)) return op.builder().Scalar(x.dtype(), op.Float(name));
    return GivenEnd(op, name, x);
  }
  if (axis < -1 || axis >= x.rank()) {
    op.Invalid("expected an axis of %s or -1, got %d", Print(x.type()), axis);
    return x;
  }
  return Reduce(extreme, x, axis < 0 ? AxisRange(0, x.rank()) : OtherAxes(x.rank(), {axis}),
                kKeepDims);
}

void LowerQuantizeAndDequantize(OpContext& op) {
  Value x = op.Input(0);
  const bool is_signed = op.Bool("signed_input");
  const int64_t bits = op.HasAttr("num_bits") ? op.Int("num_bits") : op.IntInput(3);
  if (const int most = is_signed ? 61 : 62; bits < 1 || bits > most) {
    return op.Invalid("expected num_bits of 1 to %d, got %d", most, bits);
  }
  const bool is_narrow = op.HasAttr("narrow_range") && op.Bool("narrow_range");
  const int64_t last = (int64_t{1} << (bits - (is_signed ? 1 : 0))) - 1;
  const int64_t first = !is_signed ? 0 : is_narrow ? -last : -last - 1;
  const Value min = RangeEnd(op, "input_min", Prim::kMin, x);
  const Value max = RangeEnd(op, "input_max", Prim::kMax, x);

  // The end that needs the coarser grid decides it.
  const double largest = x.dtype() == DType::kF64 ? std::numeric_limits<double>::max()
                                                  : std::numeric_limits<float>::max();
  const Value by_min = Select(first * min > 0, first / min, largest);
  const Value by_max = Select(last * max > 0, last / max, largest);
  const Value min_decides = by_min < by_max;
  const Value step = Select(min_decides, min / first, max / last);
  if (op.Bool("range_given")) {
    op.Check(min <= max, "expected input_min to be at most input_max, got {} and {}", {min, max});
    x = Max(Min(x, Select(min_decides, last * step, max)), Select(min_decides, min, first * step));
  }
  const Value steps = x * Select(min_decides, by_min, by_max);
  const bool rounds_up = op.HasAttr("round_mode") && op.String("round_mode") == "HALF_UP";
  op.Output(0, (rounds_up ? RoundHalfUp(steps) : Round(steps)) * step);
}

Value InRange(OpContext& op, Value x, Value g) {
  const Value min = GivenEnd(op, "input_min", x);
  const Value max = GivenEnd(op, "input_max", x);
  return g * Convert((x >= min) & (x <= max), g.dtype());
}

void LowerQuantizeAndDequantizeGrad(OpContext& op) {
  RequireSameShape(op, "gradients and input", op.Input(0), op.Input(1));
  op.Output(0, InRange(op, op.Input(1), op.Input(0)));
  for (const int end : {1, 2}) op.Output(end, op.builder().Full(op.Input(end + 1).type(), 0));
}

#define KILN_BITS "num_bits: int = 8; narrow_range: bool = false"
#define KILN_SIGNED "T: {float32, float64}; signed_input: bool = true; "
constexpr char kFixedRange[] = KILN_BITS "; min: float = -6; max: float = 6";
constexpr char kVars[] = "inputs: float32, min: float32, max: float32 -> outputs: float32";
constexpr char kVarsGradient[] =
    "gradients: float32, inputs: float32, min: float32, max: float32 -> "
    "backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32";
constexpr char kRangeArgs[] = "input: T, input_min: T, input_max: T -> output: T";
constexpr char kRangeAttrs[] = KILN_SIGNED KILN_BITS
    "; range_given: bool = false; axis: int = -1; "
    "round_mode: 'HALF_TO_EVEN'|'HALF_UP' = 'HALF_TO_EVEN'";

constexpr OpDef kOps[] = {
    {"FakeQuantWithMinMaxArgs", "inputs: float32 -> outputs: float32", kFixedRange, LowerFakeQuant},
    {"FakeQuantWithMinMaxVars", kVars, KILN_BITS, LowerFakeQuant},
    {"FakeQuantWithMinMaxVarsPerChannel", kVars, KILN_BITS, LowerFakeQuant},
    {"FakeQuantWithMinMaxArgsGradient", "gradients: float32, inputs: float32 -> backprops: float32",
     kFixedRange, LowerFakeQuantGradient},
    {"FakeQuantWithMinMaxVarsGradient", kVarsGradient, KILN_BITS, LowerFakeQuantGradient},
    {"FakeQuantWithMinMaxVarsPerChannelGradient", kVarsGradient, KILN_BITS, LowerFakeQuantGradient},
    {"QuantizeAndDequantize", "input: T -> output: T",
     KILN_SIGNED "num_bits: int = 8; range_given: bool = false; input_min: float = 0; "
                 "input_max: float = 0",
     LowerQuantizeAndDequantize},
    {"QuantizeAndDequantizeV2", kRangeArgs, kRangeAttrs, LowerQuantizeAndDequantize},
    {"QuantizeAndDequantizeV3",
     "input: T, input_min: T, input_max: T, const num_bits: int32 -> output: T",
     KILN_SIGNED "range_given: bool = true; narrow_range: bool = false; axis: int = -1",
     LowerQuantizeAndDequantize},
    {"QuantizeAndDequantizeV4", kRangeArgs, kRangeAttrs, LowerQuantizeAndDequantize},
    {"QuantizeAndDequantizeV4Grad",
     "gradients: T, input: T, input_min: T, input_max: T -> "
     "input_backprop: T, input_min_backprop: T, input_max_backprop: T",
     "T: {float32, float64}; axis: int = -1", LowerQuantizeAndDequantizeGrad},
};

}  // namespace

Value FakeQuantGradient(OpContext& op, int wanted, Value cotangent) {
  return FakeQuantCotangent(op, op.Input(0), wanted, cotangent);
}

Value QuantizeAndDequantizeGradient(OpContext& op, int wanted, Value cotangent) {
  if (wanted > 0) return op.builder().Full(op.Input(wanted).type(), 0);
  const bool clips = absl::EndsWith(op.bound().info->def->name, "V4");
  return clips ? InRange(op, op.Input(0), cotangent) : cotangent;
}

OpTable FakeQuantOps() { return kOps; }

}  // namespace kiln
