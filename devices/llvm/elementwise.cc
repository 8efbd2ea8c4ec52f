#include "devices/llvm/elementwise.h"

#include <cmath>
#include <limits>
#include <vector>

#include "absl/strings/match.h"
#include "devices/llvm/bare_math.h"
#include "devices/llvm/portable_math.h"
#include "devices/llvm/transcendental.h"

namespace kiln {
namespace {

bool IsBare(Expr x) { return x.code->target().is_bare; }

// LLVM 19 can crash as it selects NEON instructions for a vector of one float16.
bool CastsHalves(Expr x) {
  return !IsBare(x) && (x.lanes > 1 || !absl::StartsWith(x.code->target().isa, "neon"));
}

Expr Widen(Expr half) {
  if (half.dtype == DType::kF16)
    return CastsHalves(half) ? Cast(half, DType::kF32) : BareWiden(half);
  return Reinterpret(Cast(Reinterpret(half, DType::kU16), DType::kU32) << 16, DType::kF32);
}

Expr Narrow(Expr x, DType half) {
  if (half == DType::kF16) return CastsHalves(x) ? Cast(x, half) : BareNarrow(x);
  const Expr bits = Reinterpret(x, DType::kU32);
  const Expr to_even = (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  return Reinterpret(Cast(Select(Ne(x, x), 0x7fc0, to_even), DType::kU16), half);
}

Expr LowestOf(DType dtype, Expr like) {
  return like.code->Bits(dtype, like.lanes,
                         std::numeric_limits<int64_t>::min() >> (64 - 8 * SizeOf(dtype)));
}

Expr TruncateVia(DType via, Expr x) {
  return Select(Abs(x) < std::ldexp(1, 8 * SizeOf(via) - 1), Cast(x, via), LowestOf(via, x));
}

Expr Truncate(Expr x, DType to) {
  const Expr whole =
      TruncateVia(SizeOf(to) == 8 || to == DType::kU32 ? DType::kI64 : DType::kI32, x);
  if (to != DType::kU64) return Cast(whole, to);
  const Expr upper = TruncateVia(DType::kI64, x - 0x1p63) ^ LowestOf(DType::kI64, x);
  return Cast(Select(x >= 0x1p63, upper, whole), to);
}

Expr Convert(Expr x, DType to) {
  if (x.dtype == to) return x;
  if (IsHalf(x.dtype)) return Convert(Widen(x), to);
  if (IsHalf(to)) return Narrow(Convert(x, DType::kF32), to);
  if (to == DType::kBool) return Ne(x, 0);
  return IsFloat(x.dtype) && IsInteger(to) ? Truncate(x, to) : Cast(x, to);
}

// Dividing by 1 gives the defined result in both cases where the instruction would trap.
Expr SafeDivisor(Expr a, Expr b) {
  Expr traps = Eq(b, 0);
  if (IsSigned(a.dtype)) traps = traps | (Eq(a, LowestOf(a.dtype, a)) & Eq(b, -1));
  return Select(traps, 1, b);
}

Expr Shift(Prim prim, Expr x, Expr amount) {
  const int width = 8 * SizeOf(x.dtype);
  const Expr in_range = Reinterpret(amount, UnsignedOfSize(SizeOf(x.dtype))) < width;
  if (prim == Prim::kShr && IsSigned(x.dtype)) return x >> Select(in_range, amount, width - 1);
  return Select(in_range, Native(prim, x, amount), 0);
}

Expr Compute(Prim prim, absl::Span<const Expr> operands) {
  if (IsTranscendental(prim)) return EmitTranscendental(prim, operands);
  const Expr a = operands[0];
  const bool rounds = prim == Prim::kFloor || prim == Prim::kCeil || prim == Prim::kRound;
  if (rounds && IsBare(a)) return BareRound(prim, a);
  if (operands.size() == 1) return Native(prim, a);
  const Expr b = operands[1];
  switch (prim) {
    case Prim::kRem:  // LLVM's remainder for a GPU is a - trunc(a / b) * b, which is not exact.
      if (IsFloat(a.dtype) && a.code->target().is_gpu) return EmitPortable(prim, operands);
      [[fallthrough]];
    case Prim::kDiv:
      return Native(prim, a, IsFloat(a.dtype) ? b : SafeDivisor(a, b));
    case Prim::kShl:
    case Prim::kShr:
      return Shift(prim, a, b);
    case Prim::kMax:
    case Prim::kMin:  // The test for NaN folds away if the first operand is a constant.
      return IsFloat(a.dtype) ? Select(Ne(a, a), a, Native(prim, a, b)) : Native(prim, a, b);
    default:
      return Native(prim, a, b);
  }
}

}  // namespace

Expr EmitElementwise(Prim prim, DType dtype, absl::Span<const Expr> operands) {
  if (prim == Prim::kSelect) return Select(operands[0], operands[1], operands[2]);
  if (prim == Prim::kSecond) return operands[1];
  if (prim == Prim::kBitcast) return Reinterpret(operands[0], dtype);
  if (prim == Prim::kConvert) return Convert(operands[0], dtype);
  if (!IsHalf(operands[0].dtype)) return Compute(prim, operands);
  std::vector<Expr> widened;
  for (Expr operand : operands) widened.push_back(Widen(operand));
  return Convert(Compute(prim, widened), dtype);
}

}  // namespace kiln
