// Exact products of 8-bit codes that have zero points.
//
// Each is written as one product of uint8 by int8, widened to int32, which is what processors have
// instructions for and the layout pass looks for. The zero points become terms beside it:
//
//     Σ (a - za)(b - zb)  =  Σ a b  -  za Σ (b - zb)  -  zb Σ a
//
// With constant weights the second folds into the bias, and the third is usually absent.
#pragma once

#include "compiler/ir/formula.h"

namespace kiln {

// Of uint8 or int8 `bytes`: the same order in the other dtype, 128 higher or lower. Each undoes the
// other at no cost, even across views, pads, concats and maxima. So a network of int8 keeps uint8
// between its layers.
Value AsUnsigned(Value bytes);
Value AsSigned(Value bytes);

// Stands for bytes - zero.
struct Codes {
  Value bytes;  // uint8 or int8.
  Value zero;   // int32, in dims that broadcast against the product.
};

// As Dot and Conv, plus an int32 `bias`. The left's zero point may differ between rows or images,
// and the right's between columns.
Value ByteDot(Codes a, Codes b, Operand bias = 0);
Value ByteConv(Codes image, Codes filter, DimSpan stride, DimSpan dilation, Operand bias = 0);

}  // namespace kiln
