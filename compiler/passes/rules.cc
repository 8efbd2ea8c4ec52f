#include "compiler/passes/rules.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/ir/formula.h"
#include "compiler/ir/view.h"

namespace kiln {
namespace {

int WidthOf(const Match& m) { return 8 * SizeOf(m.root().dtype()); }
const Attrs& Outer(const Match& m) { return m.root().node().attrs; }
const Attrs& Inner(const Match& m) { return m.root().input(0).node().attrs; }

// The magnitude of the integer `c`.
uint64_t Magnitude(const Match& m) {
  const auto bits = static_cast<uint64_t>(m.Constant('c').IntAt(0));
  return m.Constant('c').DoubleAt(0) < 0 ? -bits : bits;
}

// Conditions.

bool OnIntegers(const Match& m) { return IsInteger(m.root().dtype()); }
bool OnBools(const Match& m) { return m.root().dtype() == DType::kBool; }
bool ComparesIntegers(const Match& m) { return !IsFloat(m['x'].dtype()); }
bool OnFloat32(const Match& m) { return m.root().dtype() == DType::kF32; }
bool KeepsType(const Match& m) { return m.root().type() == m['x'].type(); }
bool KeepsSize(const Match& m) { return m.root().size() == m['x'].size(); }
bool IsProperDivisor(const Match& m) { return OnIntegers(m) && Magnitude(m) >= 2; }

bool IsPowerOfTwo(const Match& m) {
  return OnIntegers(m) && m.Constant('c').DoubleAt(0) > 0 && std::has_single_bit(Magnitude(m));
}

bool HasExactInverse(const Match& m) {
  int exponent = 0;
  return IsFloat(m.root().dtype()) &&
         std::abs(std::frexp(m.Constant('c').DoubleAt(0), &exponent)) == 0.5 &&
         std::abs(exponent) < 14;  // Within the range of every float type.
}

bool ShiftsStayInRange(const Match& m) {
  const double c = m.Constant('c').DoubleAt(0);
  const double d = m.Constant('d').DoubleAt(0);
  return c >= 0 && d >= 0 && c + d < WidthOf(m);
}

bool IsLosslessRoundTrip(const Match& m) {
  const DType from = m['x'].dtype();
  const DType via = m.root().input(0).dtype();
  return KeepsType(m) &&
         (from == DType::kBool || (IsFloat(from) == IsFloat(via) && SizeOf(via) > SizeOf(from)));
}

// Whether the view visits every element of its operand, in order.
bool KeepsOrder(const Match& m) {
  const Affine map = ViewMap(m.root().builder().graph(), m.root().node());
  const Dims strides = RowMajorStrides(m.root().dims());
  for (int i = 0; i < m.root().rank(); ++i) {
    if (m.root().dim(i) > 1 && map.strides[i] != strides[i]) return false;
  }
  return KeepsSize(m);
}

// Replacements.

Value ReshapeX(const Match& m) { return Reshape(m['x'], m.root().dims()); }
Value ShiftByLog2(const Match& m) { return m['x'] << std::countr_zero(Magnitude(m)); }
Value TimesInverse(const Match& m) { return m['x'] * (1 / m.Constant('c').DoubleAt(0)); }

Value MergeShifts(const Match& m) {
  return Binary(m.root().node().prim, m['x'], m.Constant('c').IntAt(0) + m.Constant('d').IntAt(0));
}

// Multiplies by a fixed-point reciprocal, after Granlund and Montgomery. The reciprocal needs one
// bit more than the type has, and the add after the multiplication supplies it.
Value DivideByConstant(const Match& m) {
  using Wide = unsigned __int128;
  const Value x = m['x'];
  const int width = WidthOf(m);
  const uint64_t divisor = Magnitude(m);
  const int log = static_cast<int>(std::bit_width(divisor - 1));
  if (IsUnsigned(x.dtype())) {
    const auto magic = static_cast<int64_t>((((Wide{1} << log) - divisor) << width) / divisor + 1);
    const Value high = Binary(Prim::kMulHigh, x, magic);
    return (high + ((x - high) >> 1)) >> (log - 1);
  }
  const auto magic = static_cast<int64_t>((Wide{1} << (width + log - 1)) / divisor + 1);
  const Value quotient = ((x + Binary(Prim::kMulHigh, x, magic)) >> (log - 1)) - (x >> (width - 1));
  return m.Constant('c').IntAt(0) < 0 ? -quotient : quotient;
}

Value RemainderByConstant(const Match& m) { return m['x'] - DivideByConstant(m) * m['c']; }

Value MergeTransposes(const Match& m) {
  return Transpose(m['x'], Pick(Inner(m).axes, Outer(m).axes));
}

Value MergeBroadcasts(const Match& m) {
  return BroadcastAlong(m['x'], m.root().dims(), Pick(Outer(m).axes, Inner(m).axes));
}

// The start and stride of `second`, which counts in the steps of `first`.
Attrs Nest(const Attrs& first, const Attrs& second) {
  Attrs nested = first;
  for (size_t i = 0; i < nested.start.size(); ++i) {
    nested.start[i] += second.start[i] * first.stride[i];
    nested.stride[i] *= second.stride[i];
  }
  return nested;
}

Value MergeSlices(const Match& m) {
  const Attrs nested = Nest(Inner(m), Outer(m));
  return Slice(m['x'], nested.start, m.root().dims(), nested.stride);
}

Value MergePads(const Match& m) {
  return m.root().builder().Emit(Prim::kPad, {m['x'], m['v']}, Nest(Outer(m), Inner(m)),
                                 m.root().type());
}

constexpr Rule kRules[] = {
    // Floats keep NaN and the infinities: x * 0 is not 0, nor is x - x.
    {"add-zero", "add(x, 0) -> x"},
    {"sub-zero", "sub(x, 0) -> x"},
    {"sub-self", "sub(x, x) -> 0", OnIntegers},
    {"add-neg", "add(x, neg(y)) -> sub(x, y)"},
    {"neg-neg", "neg(neg(x)) -> x"},
    {"mul-zero", "mul(x, 0) -> 0", OnIntegers},
    {"mul-one", "mul(x, 1) -> x"},
    {"div-one", "div(x, 1) -> x"},
    {"rem-one", "rem(x, 1) -> 0", OnIntegers},
    {"pow-one", "pow(x, 1) -> x"},
    {"pow-two", "pow(x, 2) -> mul(x, x)"},
    {"pow-three", "pow(x, 3) -> mul(mul(x, x), x)", OnFloat32},  // Within an ulp, as pow itself is.
    {"max-self", "max(x, x) -> x"},
    {"min-self", "min(x, x) -> x"},

    {"mul-to-shift", "mul(x, c)", IsPowerOfTwo, ShiftByLog2},
    {"div-to-mul", "div(x, c)", HasExactInverse, TimesInverse},
    {"div-constant", "div(x, c)", IsProperDivisor, DivideByConstant},
    {"rem-constant", "rem(x, c)", IsProperDivisor, RemainderByConstant},
    {"shl-zero", "shl(x, 0) -> x"},
    {"shr-zero", "shr(x, 0) -> x"},
    {"shl-shl", "shl(shl(x, c), d)", ShiftsStayInRange, MergeShifts},
    {"shr-shr", "shr(shr(x, c), d)", ShiftsStayInRange, MergeShifts},

    {"not-not", "not(not(x)) -> x"},
    {"and-zero", "and(x, 0) -> 0"},
    {"and-true", "and(x, 1) -> x", OnBools},
    {"or-zero", "or(x, 0) -> x"},
    {"or-true", "or(x, 1) -> 1", OnBools},
    {"eq-self", "eq(x, x) -> 1", ComparesIntegers},
    {"ne-self", "ne(x, x) -> 0", ComparesIntegers},
    {"select-true", "select(1, x, y) -> x"},
    {"select-false", "select(0, x, y) -> y"},
    {"select-same", "select(p, x, x) -> x"},
    {"select-not", "select(not(p), x, y) -> select(p, y, x)"},
    {"convert-back", "convert(convert(x)) -> x", IsLosslessRoundTrip},

    {"reshape-identity", "reshape(x) -> x", KeepsType},
    {"reshape-reshape", "reshape(reshape(x))", nullptr, ReshapeX},
    {"transpose-identity", "transpose(x)", KeepsOrder, ReshapeX},
    {"transpose-transpose", "transpose(transpose(x))", nullptr, MergeTransposes},
    {"slice-identity", "slice(x)", KeepsOrder, ReshapeX},
    {"slice-slice", "slice(slice(x))", nullptr, MergeSlices},
    {"broadcast-identity", "broadcast(x)", KeepsSize, ReshapeX},
    {"broadcast-broadcast", "broadcast(broadcast(x))", nullptr, MergeBroadcasts},
    {"window-identity", "window(x)", KeepsOrder, ReshapeX},
    {"pad-pad", "pad(pad(x, v), v)", nullptr, MergePads},
    {"reduce-nothing", "reduce(x)", KeepsSize, ReshapeX},
};

}  // namespace

absl::Span<const Rule> AllRules() { return kRules; }

}  // namespace kiln
