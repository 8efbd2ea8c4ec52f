#include "devices/llvm/byte_math.h"

namespace kiln {
namespace {

constexpr int64_t kSignBits = 0x80808080;

Expr SignBitsLike(Expr quads) { return quads.code->Bits(DType::kI32, quads.lanes, kSignBits); }

// The even or the odd bytes, each extended to the 16 bits of `pair`.
Expr Widened(Expr quads, int part, DType pair) {
  const Expr pairs = Reinterpret(quads, pair);
  return Reinterpret((part == 0 ? pairs << 8 : pairs) >> 8, DType::kI32);
}

// Of the two int16 in each lane.
Expr SumOfProducts(Expr a, Expr b) {
  const char* instruction = a.code->target().pair_dot;
  if (instruction == nullptr) return (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
  return a.code->Call(instruction, {Reinterpret(a, DType::kI16), Reinterpret(b, DType::kI16)}, a);
}

}  // namespace

int QuadParts(const Target& target) { return target.quad_dot != nullptr ? 1 : 2; }

bool LowersLeftBytes(const Target& target) { return target.quad_dot_is_signed; }

Expr LeftPart(Expr quads, int part) {
  const Target& target = quads.code->target();
  if (target.quad_dot == nullptr) return Widened(quads, part, DType::kU16);
  return LowersLeftBytes(target) ? quads ^ SignBitsLike(quads) : quads;
}

Expr RightPart(Expr quads, int part) {
  return quads.code->target().quad_dot == nullptr ? Widened(quads, part, DType::kI16) : quads;
}

Expr AddProducts(Expr sums, Expr left_part, Expr right_part) {
  const Target& target = sums.code->target();
  if (target.quad_dot == nullptr) return sums + SumOfProducts(left_part, right_part);
  const DType operand = target.quad_dot_is_signed ? DType::kI8 : DType::kI32;  // As LLVM has them.
  return sums.code->Call(target.quad_dot,
                         {sums, Reinterpret(left_part, operand), Reinterpret(right_part, operand)});
}

Expr AddShortfall(Expr sums, Expr right) { return -AddProducts(-sums, SignBitsLike(right), right); }

}  // namespace kiln
