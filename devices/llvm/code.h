// A small language for writing vector code, and the fence around LLVM's IR headers.
//
// Nothing optimises what is written here: LLVM only selects instructions and allocates registers.
// Operations are the machine's own, so a zero divisor or an overlong shift is undefined;
// elementwise.h builds the IR's total primitives out of them.
#pragma once

#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "base/dtype.h"
#include "compiler/ir/prim.h"
#include "devices/llvm/target.h"

namespace llvm {
class Module;
class Value;
}  // namespace llvm

namespace kiln {

class Code;

inline constexpr int kScalar = 0;  // As a lane count.

// A value in registers: a scalar or a vector. Halves and strings are held as their bits, and
// addresses are int64.
struct Expr {
  Code* code = nullptr;  // Null if unset.
  llvm::Value* value = nullptr;
  DType dtype = DType::kInvalid;
  int lanes = kScalar;

  bool is_set() const { return code != nullptr; }
};

// An Expr, or a number that takes the type of the Expr beside it.
class Term {
 public:
  Term(Expr expr) : expr_(expr) {}          // NOLINT(google-explicit-constructor)
  Term(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)

  // A scalar is spread over the lanes of `other`.
  Expr Beside(const Term& other) const;

 private:
  Expr expr_;
  double number_ = 0;
};

// A mutable slot that ends up in registers.
class Local {
 public:
  explicit Local(Expr initial);
  Expr operator*() const;
  void Set(Expr value) const;

 private:
  Expr slot_;  // The slot's address, with the type of its content.
};

// One module under construction. Not thread-safe.
class Code {
 public:
  explicit Code(const Target& target);
  ~Code();

  const Target& target() const { return target_; }
  llvm::Module& module();

  // Defines the next function, `void (int64, ...)`: for a GPU, the one kernel. The name is for
  // profilers.
  void Function(absl::string_view name, int arity,
                absl::FunctionRef<void(absl::Span<const Expr>)> body);

  Expr Int(int64_t value) { return Bits(DType::kI64, kScalar, value); }
  Expr Number(DType dtype, int lanes, double value);
  Expr Bits(DType dtype, int lanes, int64_t bits);
  Expr Iota(DType dtype, int lanes);

  void If(Expr condition, absl::FunctionRef<void()> body);
  void While(absl::FunctionRef<Expr()> condition, absl::FunctionRef<void()> body);
  // Calls `body` with 0 .. count - 1. There must be at least one iteration.
  void Repeat(Expr count, absl::FunctionRef<void(Expr)> body);

  // With `mask` set, only its lanes touch memory, and the others load as zero. A store
  // to a vector of addresses scatters.
  Expr Load(DType dtype, int lanes, Expr address, Expr mask = {});
  // From `base` plus each lane's byte offset, which is int32 or int64.
  Expr Gather(DType dtype, Expr base, Expr offsets, Expr mask = {});
  void Store(Expr value, Expr address, Expr mask = {});
  enum class Cache : uint8_t { kL2 = 2, kL1 = 3 };
  void Prefetch(Expr address, Cache into);
  Expr StackAddress(int bytes);  // Of fresh, aligned bytes.

  // Calls an intrinsic or a function of runtime_symbols.h. Its result is of the type of `like`, or
  // else of its first argument.
  Expr Call(absl::string_view symbol, absl::Span<const Expr> args, Expr like = {});
  // The same for a function of this module, which `body` writes when it is first called.
  Expr Subroutine(absl::string_view name, absl::Span<const Expr> args,
                  absl::FunctionRef<Expr(absl::Span<const Expr>)> body);

  struct Impl;
  Impl& impl() { return *impl_; }

 private:
  const Target target_;
  std::unique_ptr<Impl> impl_;
};

// A primitive that LLVM has an instruction or intrinsic for. kMax and kMin give their second
// operand if either is NaN.
Expr Native(Prim prim, Expr x);
Expr Native(Prim prim, Term a, Term b);
Expr Fma(Expr a, Term b, Term c);  // A bare target rounds the product.
// Coefficients come lowest first.
Expr Polynomial(Expr x, absl::Span<const double> coefficients);
Expr Select(Expr condition, Term if_true, Term if_false);
// A float out of an integer type's range gives poison. Of the halves, only f16 to and from f32.
Expr Cast(Expr x, DType dtype);
Expr Reinterpret(Expr x, DType dtype);  // A vector keeps its bytes, and so may change its lanes.

Expr Splat(Expr scalar, int lanes);
Expr FirstLane(Expr x);
// Lane i of the result is lane picks[i] of `a` followed by `b`.
Expr Shuffle(Expr a, Expr b, absl::Span<const int> picks);
// `count` lanes from `first` on, starting over at the end.
Expr LanesOf(Expr x, int first, int count);
// Of as many vectors as each has lanes.
void TransposeSquare(absl::Span<Expr> lines);

inline Expr operator-(Expr x) { return Native(Prim::kNeg, x); }
inline Expr Abs(Expr x) { return Native(Prim::kAbs, x); }
inline Expr operator+(Term a, Term b) { return Native(Prim::kAdd, a, b); }
inline Expr operator-(Term a, Term b) { return Native(Prim::kSub, a, b); }
inline Expr operator*(Term a, Term b) { return Native(Prim::kMul, a, b); }
inline Expr operator/(Term a, Term b) { return Native(Prim::kDiv, a, b); }
inline Expr operator&(Term a, Term b) { return Native(Prim::kAnd, a, b); }
inline Expr operator|(Term a, Term b) { return Native(Prim::kOr, a, b); }
inline Expr operator^(Term a, Term b) { return Native(Prim::kXor, a, b); }
inline Expr operator<<(Term a, Term b) { return Native(Prim::kShl, a, b); }
inline Expr operator>>(Term a, Term b) { return Native(Prim::kShr, a, b); }
inline Expr operator<(Term a, Term b) { return Native(Prim::kLt, a, b); }
inline Expr operator<=(Term a, Term b) { return Native(Prim::kLe, a, b); }
inline Expr operator>(Term a, Term b) { return Native(Prim::kLt, b, a); }
inline Expr operator>=(Term a, Term b) { return Native(Prim::kLe, b, a); }
inline Expr Eq(Term a, Term b) { return Native(Prim::kEq, a, b); }
inline Expr Ne(Term a, Term b) { return Native(Prim::kNe, a, b); }
// Keeps a NaN in `x`.
inline Expr Clamp(Expr x, Term low, Term high) {
  return Native(Prim::kMin, high, Native(Prim::kMax, low, x));
}

}  // namespace kiln
