// Between floats and codes that have a range, and from one range to another.
#include <cfloat>

#include "compiler/ops/code_range.h"
#include "compiler/ops/quantization.h"

namespace kiln {
namespace {

double HalfRange(DType dtype) { return -static_cast<double>(LowestCode(dtype)); }

int64_t FirstCode(const OpContext& op, DType dtype) {
  return LowestCode(dtype) + (op.Bool("narrow_range") ? 1 : 0);
}

CodeRange RangeInputs(OpContext& op, DType dtype) {
  const int64_t axis = op.Int("axis");
  if (axis != -1 && op.String("mode") == "MIN_FIRST") op.Unimplemented("MIN_FIRST along an axis");
  return {dtype, AlongAxis(op, "min_range", op.Input(1), op.Input(0), axis),
          AlongAxis(op, "max_range", op.Input(2), op.Input(0), axis)};
}

// With 0 in it, and not too narrow.
CodeRange Nudged(CodeRange given, double least_width) {
  const Value min = Min(given.min, 0);
  const Value width = Unfused(Max(Max(Abs(given.min), Abs(given.max)), 1) * least_width);
  return {given.dtype, min, Max(Max(given.max, min + width), 0)};
}

void LowerQuantize(OpContext& op) {
  const Value x = op.Input(0);
  const DType dtype = op.OutputType(0);
  const std::string& mode = op.String("mode");
  const bool to_even = op.String("round_mode") == "HALF_TO_EVEN";
  if (to_even && mode != "SCALED") return op.Invalid("expected HALF_TO_EVEN only in SCALED mode");
  const CodeRange given = RangeInputs(op, dtype);
  op.Check(~(given.max < given.min), "expected min_range to be at most max_range, got {} and {}",
           {given.min, given.max});
  CodeRange range = Nudged(given, op.Float("ensure_minimum_range"));
  const auto clamped = [&] { return Max(Min(x, range.max), range.min); };

  if (mode == "MIN_FIRST") {
    op.Output(0, range.Quantize(x));
  } else if (mode == "MIN_COMBINED") {
    const Value scale =
        Convert(StepsOf(dtype) / Convert(range.max - range.min, DType::kF64), x.dtype());
    const Value steps = Unfused((clamped() - range.min) * scale);
    op.Output(
        0, Convert(IsSigned(dtype) ? RoundHalfAway(steps - HalfRange(dtype)) : steps + 0.5, dtype));
  } else {
    const int64_t first = FirstCode(op, dtype);
    const int64_t last = HighestCode(dtype);
    const Value scale = Min(Select(first * range.min > 0, first / range.min, FLT_MAX),
                            Select(last * range.max > 0, last / range.max, FLT_MAX));
    range = {dtype, first / scale, last / scale};
    const Value steps = clamped() * scale;
    op.Output(0, Convert(to_even ? Round(steps) : RoundHalfAway(steps), dtype));
  }
  const Dims dims = op.Int("axis") == -1 ? Dims() : Dims{range.min.size()};
  CodeRange{dtype, Reshape(range.min, dims), Reshape(range.max, dims)}.Output(op);
}

void LowerDequantize(OpContext& op) {
  const Value codes = op.Input(0);
  const DType dtype = codes.dtype();
  const std::string& mode = op.String("mode");
  if (op.OutputType(0) != DType::kF32 && mode != "MIN_COMBINED") {
    return op.Invalid("expected bfloat16 only in MIN_COMBINED mode");
  }
  const CodeRange range = RangeInputs(op, dtype);
  const Value steps = Convert(codes, DType::kF32);
  if (mode == "MIN_FIRST") return op.Output(0, range.Dequantize(codes));
  if (mode == "MIN_COMBINED") {
    const Value step = (range.max - range.min) / StepsOf(dtype);
    return op.Output(
        0, Convert(Unfused((steps + HalfRange(dtype)) * step) + range.min, op.OutputType(0)));
  }
  const Value by_max = range.max / HighestCode(dtype);
  op.Output(0, steps * (IsSigned(dtype) ? Max(range.min / FirstCode(op, dtype), by_max) : by_max));
}

// From int32 to uint8, in fixed point with 16 bits of fraction.
Value Requantize(Value sums, const CodeRange& from, const CodeRange& to) {
  constexpr int kOne = 1 << 16;
  const auto in_double = [](Value x) { return Convert(x, DType::kF64); };
  const Value width = in_double(to.max - to.min);
  const auto whole = [&](Value x) { return Convert(Select(Eq(width, 0), 0, x), DType::kI64); };
  const Value scale = whole(255.0 * kOne * in_double(from.max - from.min) / width);
  const Value middle =
      whole((from.min + from.max) * 0.5 * Convert(255 / width, DType::kF32) * kOne);
  const Value origin = whole(RoundHalfAway(kOne * (in_double(to.min) * 255) / width));
  const Value fixed = ((Convert(sums, DType::kI64) * scale) >> 32) + (middle - origin + kOne / 2);
  return Convert(Clamp(fixed >> 16, 0, 255), DType::kU8);
}

CodeRange RangeInUse(OpContext& op) {
  const CodeRange range = CodeRange::Input(op, DType::kI32, 1);
  return {DType::kU8, Min(range.NumberOf(ReduceAll(Prim::kMin, op.Input(0))), 0),
          range.NumberOf(ReduceAll(Prim::kMax, op.Input(0)))};
}

void OutputRequantized(OpContext& op, const CodeRange& to) {
  op.Output(0, Requantize(op.Input(0), CodeRange::Input(op, DType::kI32, 1), to));
  to.Output(op);
}

void LowerRequantize(OpContext& op) {
  const CodeRange to = CodeRange::Input(op, DType::kU8, 3);
  op.Check((to.min <= 0) & (to.max >= to.min),
           "expected a requested range that starts at or below 0, got {} to {}", {to.min, to.max});
  OutputRequantized(op, to);
}

void LowerRequantizationRange(OpContext& op) { RangeInUse(op).Output(op, 0); }
void LowerQuantizeDown(OpContext& op) { OutputRequantized(op, RangeInUse(op)); }

#define KILN_MODES                                                               \
  "T: {quantized}; mode: 'MIN_COMBINED'|'MIN_FIRST'|'SCALED' = 'MIN_COMBINED'; " \
  "narrow_range: bool = false; axis: int = -1; "
#define KILN_SUMS "input: Tinput, input_min: float32, input_max: float32"
#define KILN_RANGE "output_min: float32, output_max: float32"
constexpr char kToBytes[] = "Tinput: {qint32}; out_type: {quint8}";

constexpr OpDef kOps[] = {
    {"QuantizeV2",
     "input: float32, min_range: float32, max_range: float32 -> output: T, " KILN_RANGE,
     KILN_MODES "round_mode: 'HALF_AWAY_FROM_ZERO'|'HALF_TO_EVEN' = 'HALF_AWAY_FROM_ZERO'; "
                "ensure_minimum_range: float = 0.01",
     LowerQuantize},
    {"Dequantize", "input: T, min_range: float32, max_range: float32 -> output: dtype",
     KILN_MODES "dtype: {bfloat16, float32} = float32", LowerDequantize},
    {"Requantize",
     KILN_SUMS ", requested_output_min: float32, requested_output_max: float32 -> "
               "output: out_type, " KILN_RANGE,
     kToBytes, LowerRequantize},
    {"RequantizationRange", KILN_SUMS " -> " KILN_RANGE, "Tinput: {qint32}",
     LowerRequantizationRange},
    {"QuantizeDownAndShrinkRange", KILN_SUMS " -> output: out_type, " KILN_RANGE, kToBytes,
     LowerQuantizeDown},
};

}  // namespace

OpTable QuantizeOps() { return kOps; }

}  // namespace kiln
