// Exact sums of products of bytes, four to each int32 lane: uint8 on the left and int8 on the
// right.
//
// Without an instruction for that, the bytes are widened to int16 in two parts, the even and the
// odd. x86's pmaddubsw would save a step, but it saturates.
#pragma once

#include "devices/llvm/code.h"

namespace kiln {

// A quad's products are added in this many steps, each on one part of both sides.
int QuadParts(const Target& target);
Expr LeftPart(Expr quads, int part);
Expr RightPart(Expr quads, int part);
Expr AddProducts(Expr sums, Expr left_part, Expr right_part);

// Whether the products are taken with the left bytes 128 lower. The sums then lack what
// AddShortfall adds for each right side, which is the same for every left one.
bool LowersLeftBytes(const Target& target);
Expr AddShortfall(Expr sums, Expr right);

}  // namespace kiln
