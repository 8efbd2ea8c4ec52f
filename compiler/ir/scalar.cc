#include "compiler/ir/scalar.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/element.h"
#include "base/status.h"

namespace kiln {
namespace {

using enum Prim;

double LogAddExp(double a, double b) {
  if (a == b && std::isinf(a)) return a;
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

double OnFloats(Prim prim, double a, double b) {
  switch (prim) {  // clang-format off
    case kNeg: return -a;
    case kAbs: return std::abs(a);
    case kFloor: return std::floor(a);
    case kCeil: return std::ceil(a);
    case kRound: return std::nearbyint(a);
    case kSqrt: return std::sqrt(a);
    case kExp: return std::exp(a);
    case kExpm1: return std::expm1(a);
    case kLog: return std::log(a);
    case kLog1p: return std::log1p(a);
    case kSin: return std::sin(a);
    case kCos: return std::cos(a);
    case kTan: return std::tan(a);
    case kAsin: return std::asin(a);
    case kAcos: return std::acos(a);
    case kTanh: return std::tanh(a);
    case kErf: return std::erf(a);
    case kErfc: return std::erfc(a);
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return a * b;
    case kDiv: return a / b;
    case kRem: return std::fmod(a, b);
    case kPow: return std::pow(a, b);
    case kAtan2: return std::atan2(a, b);
    case kLogAddExp: return LogAddExp(a, b);
    case kMax: return a > b || std::isnan(a) ? a : b;
    case kMin: return a < b || std::isnan(a) ? a : b;
    default: KILN_CHECK(prim == kSecond); return b;
  }  // clang-format on
}

// Wide enough to hold any operand, signed or not, at its true value.
using Wide = __int128;

Wide OnIntegers(Prim prim, int width, Wide a, Wide b) {
  const auto wrapping_product = static_cast<Wide>(static_cast<unsigned __int128>(a) * b);
  const int shift = b < 0 || b > width ? width : static_cast<int>(b);
  switch (prim) {  // clang-format off
    case kNeg: return -a;
    case kAbs: return a < 0 ? -a : a;
    case kNot: return width == 1 ? a ^ 1 : ~a;
    case kPopCount: return std::popcount(static_cast<uint64_t>(a) << (64 - width));
    case kAdd: return a + b;
    case kSub: return a - b;
    case kMul: return wrapping_product;
    case kMulHigh: return wrapping_product >> width;
    case kDiv: return b == 0 ? a : a / b;
    case kRem: return b == 0 ? 0 : a % b;
    case kMax: return std::max(a, b);
    case kMin: return std::min(a, b);
    case kAnd: return a & b;
    case kOr: return a | b;
    case kXor: return a ^ b;
    case kShl: return a << shift;
    case kShr: return a >> shift;
    default: KILN_CHECK(prim == kSecond); return b;
  }  // clang-format on
}

template <typename T>
Scalar Compare(Prim prim, T a, T b) {
  const bool holds = prim == kEq ? a == b : prim == kNe ? a != b : prim == kLt ? a < b : a <= b;
  return {.bits = holds ? 1 : 0};
}

}  // namespace

Scalar Scalar::Load(DType dtype, const std::byte* data, int64_t index) {
  if (IsFloat(dtype)) return {.real = LoadDouble(dtype, data, index)};
  return {.bits = LoadInt(IsBoxed(dtype) ? DType::kU64 : dtype, data, index)};
}

void Scalar::Store(DType dtype, std::byte* data, int64_t index) const {
  IsFloat(dtype) ? StoreDouble(dtype, data, index, real) : StoreInt(dtype, data, index, bits);
}

Scalar Apply(Prim prim, DType dtype, Scalar a, Scalar b) {
  const bool compares = InfoOf(prim).kind == PrimClass::kCompare;
  if (IsFloat(dtype)) {
    return compares ? Compare(prim, a.real, b.real) : Scalar{OnFloats(prim, a.real, b.real)};
  }
  const auto widen = [&](Scalar x) {
    return dtype == DType::kU64 ? Wide{static_cast<uint64_t>(x.bits)} : Wide{x.bits};
  };
  if (compares) return Compare(prim, widen(a), widen(b));
  const int width = dtype == DType::kBool ? 1 : 8 * SizeOf(dtype);
  return {.bits = static_cast<int64_t>(OnIntegers(prim, width, widen(a), widen(b)))};
}

}  // namespace kiln
