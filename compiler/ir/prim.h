// The primitives: all that a pass, the interpreter or a back end has to understand.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "base/dtype.h"
#include "base/tensor.h"

namespace kiln {

// Every primitive is total: no operand values make it fail or touch memory that is not its own.
// What TensorFlow reports as an error, a lowering reports through a separate `check`.
enum class Prim : uint8_t {
  kParam,     // Argument number `index` of the graph.
  kConstant,  // `value`.
  kIota,      // Each element is its own coordinate along axes[0].

  // Elementwise. Operands have the same dims as the result: nothing broadcasts implicitly.
  kNeg,
  kAbs,
  kNot,
  kPopCount,
  kFloor,
  kCeil,
  kRound,  // Ties go to even.
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kTanh,
  kErf,
  kErfc,
  kAdd,
  kSub,
  kMul,
  kMulHigh,  // The upper half of the full product.
  kDiv,      // Integers truncate and wrap, and x / 0 is x.
  kRem,      // Has the dividend's sign. For integers, x % 0 is 0.
  kPow,
  kAtan2,
  kLogAddExp,
  kMax,  // kMax and kMin propagate NaN.
  kMin,
  kAnd,
  kOr,
  kXor,
  kShl,     // The amount is unsigned; from the type's width on, every bit is shifted out.
  kShr,     // Arithmetic for signed types.
  kSecond,  // Its second operand: the combiner of a scatter that overwrites.
  kEq,
  kNe,
  kLt,
  kLe,
  kSelect,
  kConvert,  // By the rules of base/element.h.
  kBitcast,  // Between numeric types of one size.

  // Views: each element of the result is an element of the operand, at an affine position.
  kBroadcast,  // Operand axis i becomes result axis axes[i]; an extent of 1 may stretch.
  kReshape,
  kTranspose,  // Result axis i is operand axis axes[i].
  kSlice,      // r[i] = x[start + i * stride]. A negative stride reverses.
  kWindow,     // r[o, k] = x[o * stride + k * dilation] along `axes`; the k axes come last.

  kConcat,     // Along axes[0].
  kPad,        // (x, scalar): r[start + i * stride] = x[i], and the scalar elsewhere.
  kGather,     // (x, i0, .., in): r[b, t] = x[i0[b], .., in[b], t]. Indices are clamped.
  kScatter,    // (x, u, i0, .., in): x, with each u[b, t] in turn combined into gather's element.
  kReduce,     // Combines along `axes`, in any order, and drops them.
  kScan,       // The inclusive running combination along axes[0].
  kDot,        // [batch.., m, k] x [batch.., k, n]. typing.h has the packed dot of bytes.
  kPackedDot,  // As kDot, with the right side in panels: [batch.., ceil(n / width), k, width].
  kConv,       // [n, space.., c] x [taps.., c / groups, f], unpadded, with stride and dilation.
  kCall,  // Routine number `index` of a device, which alone can compute it. `message` names it.

  // Effects. A token passed along keeps them distinct and in order.
  kToken,  // The first token.
  kCheck,  // (token, ok, details..): unless the scalar is true, fails with `code` and `message`.
  kAfter,  // (x, token): x, once the token's effects have happened. Only as a graph's result.
};

inline constexpr int kNumPrims = static_cast<int>(Prim::kAfter) + 1;

enum class PrimClass : uint8_t { kSource, kUnary, kBinary, kCompare, kMixed, kView, kOther };

struct PrimInfo {
  Prim prim;
  const char* name;
  PrimClass kind;
  bool (*accepts)(DType);  // The dtypes it computes on, or moves.
  bool commutative = false;
};

const PrimInfo& InfoOf(Prim prim);
std::optional<Prim> ParsePrim(absl::string_view name);

bool IsElementwise(Prim prim);
bool IsView(Prim prim);

// Whether reduce and scan can use `prim`; if so, the scalar that it leaves everything unchanged by.
bool IsAssociative(Prim prim);
Tensor IdentityOf(Prim combiner, DType dtype);

}  // namespace kiln
