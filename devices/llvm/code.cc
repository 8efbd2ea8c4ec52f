#include "devices/llvm/code.h"

#include <llvm/IR/Dominators.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/memory.h"
#include "base/status.h"
#include "devices/llvm/code_impl.h"

namespace kiln {

void Code::Impl::Define(llvm::Function* defined, absl::FunctionRef<void()> body) {
  const llvm::IRBuilderBase::InsertPointGuard guard(ir);
  llvm::Function* const outer = std::exchange(function, defined);
  std::vector<llvm::AllocaInst*> outer_variables = std::exchange(variables, {});
  defined->setDoesNotThrow();
  ir.SetInsertPoint(NewBlock());
  body();

  llvm::DominatorTree dominators(*defined);
  llvm::PromoteMemToReg(variables, dominators);
  function = outer;
  variables = std::move(outer_variables);
}

namespace {

llvm::IRBuilder<>& Ir(Expr x) { return x.code->impl().ir; }
llvm::Type* TypeLike(Expr x, DType dtype) { return x.code->impl().TypeOf(dtype, x.lanes); }
Expr Like(Expr x, llvm::Value* value) { return {x.code, value, x.dtype, x.lanes}; }
Expr Like(Expr x, llvm::Value* value, DType dtype) { return {x.code, value, dtype, x.lanes}; }

llvm::Value* Compare(Prim prim, Expr a, Expr b) {
  using P = llvm::CmpInst::Predicate;
  const auto choose = [&](P on_floats, P on_signed, P on_unsigned) {
    const P predicate = IsFloat(a.dtype) ? on_floats : IsSigned(a.dtype) ? on_signed : on_unsigned;
    return Ir(a).CreateCmp(predicate, a.value, b.value);
  };
  switch (prim) {  // clang-format off
    case Prim::kEq: return choose(P::FCMP_OEQ, P::ICMP_EQ, P::ICMP_EQ);
    case Prim::kNe: return choose(P::FCMP_UNE, P::ICMP_NE, P::ICMP_NE);
    case Prim::kLt: return choose(P::FCMP_OLT, P::ICMP_SLT, P::ICMP_ULT);
    default: return choose(P::FCMP_OLE, P::ICMP_SLE, P::ICMP_ULE);
  }  // clang-format on
}

llvm::Value* MulHigh(Expr a, Expr b) {
  llvm::IRBuilder<>& ir = Ir(a);
  llvm::Type* wide = a.value->getType()->getExtendedType();
  llvm::Value* product = ir.CreateMul(ir.CreateIntCast(a.value, wide, IsSigned(a.dtype)),
                                      ir.CreateIntCast(b.value, wide, IsSigned(a.dtype)));
  return ir.CreateTrunc(ir.CreateLShr(product, uint64_t{8} * SizeOf(a.dtype)), a.value->getType());
}

llvm::Value* Arithmetic(Prim prim, Expr a, Expr b) {
  using I = llvm::Instruction;
  const auto choose = [&](I::BinaryOps on_floats, I::BinaryOps on_signed,
                          I::BinaryOps on_unsigned) {
    const I::BinaryOps op = IsFloat(a.dtype)    ? on_floats
                            : IsSigned(a.dtype) ? on_signed
                                                : on_unsigned;
    return Ir(a).CreateBinOp(op, a.value, b.value);
  };
  switch (prim) {  // clang-format off
    case Prim::kAdd: return choose(I::FAdd, I::Add, I::Add);
    case Prim::kSub: return choose(I::FSub, I::Sub, I::Sub);
    case Prim::kMul: return choose(I::FMul, I::Mul, I::Mul);
    case Prim::kDiv: return choose(I::FDiv, I::SDiv, I::UDiv);
    case Prim::kRem: return choose(I::FRem, I::SRem, I::URem);
    case Prim::kShr: return choose(I::LShr, I::AShr, I::LShr);
    case Prim::kShl: return Ir(a).CreateShl(a.value, b.value);
    case Prim::kAnd: return Ir(a).CreateAnd(a.value, b.value);
    case Prim::kOr: return Ir(a).CreateOr(a.value, b.value);
    case Prim::kXor: return Ir(a).CreateXor(a.value, b.value);
    case Prim::kMax: return Select(a > b, a, b).value;
    case Prim::kMin: return Select(a < b, a, b).value;
    default: KILN_CHECK(prim == Prim::kMulHigh); return MulHigh(a, b);
  }  // clang-format on
}

}  // namespace

Expr Term::Beside(const Term& other) const {
  const Expr& peer = other.expr_;
  if (!expr_.is_set()) return peer.code->Number(peer.dtype, peer.lanes, number_);
  return peer.is_set() ? Splat(expr_, peer.lanes) : expr_;
}

Local::Local(Expr initial) {
  Code::Impl& impl = initial.code->impl();
  slot_ = Like(initial, impl.variables.emplace_back(impl.NewSlot(initial.value->getType())));
  Set(initial);
}

Expr Local::operator*() const {
  return Like(slot_, Ir(slot_).CreateLoad(TypeLike(slot_, slot_.dtype), slot_.value));
}

void Local::Set(Expr value) const { Ir(slot_).CreateStore(value.value, slot_.value); }

Code::Code(const Target& target) : target_(target), impl_(std::make_unique<Impl>()) {}

Code::~Code() = default;

llvm::Module& Code::module() { return impl_->module; }

void Code::Function(absl::string_view name, int arity,
                    absl::FunctionRef<void(absl::Span<const Expr>)> body) {
  llvm::IRBuilder<>& ir = impl_->ir;
  const std::vector<llvm::Type*> params(arity, ir.getInt64Ty());
  llvm::Function* function =
      llvm::Function::Create(llvm::FunctionType::get(ir.getVoidTy(), params, /*isVarArg=*/false),
                             llvm::Function::ExternalLinkage, std::string(name), impl_->module);
  if (target_.is_gpu) {
    function->setCallingConv(llvm::CallingConv::PTX_Kernel);
  } else {  // LLVM would otherwise split 512-bit vectors in two.
    function->addFnAttr("prefer-vector-width", absl::StrCat(8 * target_.vector_bytes));
    function->addFnAttr("min-legal-vector-width", absl::StrCat(8 * target_.vector_bytes));
  }
  impl_->Define(function, [&] {
    std::vector<Expr> args;
    for (llvm::Argument& arg : function->args()) args.push_back({this, &arg, DType::kI64});
    body(args);
    ir.CreateRetVoid();
  });
}

Expr Code::Subroutine(absl::string_view name, absl::Span<const Expr> args,
                      absl::FunctionRef<Expr(absl::Span<const Expr>)> body) {
  const Expr result = Call(name, args);
  llvm::Function* function = impl_->module.getFunction(std::string(name));
  if (!function->isDeclaration()) return result;
  function->setLinkage(llvm::Function::InternalLinkage);
  impl_->Define(function, [&] {
    std::vector<Expr> params;
    for (llvm::Argument& arg : function->args()) params.push_back(Like(result, &arg));
    impl_->ir.CreateRet(body(params).value);
  });
  return result;
}

Expr Code::Number(DType dtype, int lanes, double value) {
  if (!IsFloat(dtype)) return Bits(dtype, lanes, static_cast<int64_t>(value));
  return {this, llvm::ConstantFP::get(impl_->TypeOf(dtype, lanes), value), dtype, lanes};
}

Expr Code::Bits(DType dtype, int lanes, int64_t bits) {
  const DType carrier = dtype == DType::kBool ? dtype : UnsignedOfSize(SizeOf(dtype));
  llvm::Type* type = impl_->TypeOf(carrier, lanes);
  const llvm::APInt value = llvm::APInt(64, bits).trunc(type->getScalarSizeInBits());
  return Reinterpret({this, llvm::ConstantInt::get(type, value), carrier, lanes}, dtype);
}

Expr Code::Iota(DType dtype, int lanes) {
  return {this, impl_->ir.CreateStepVector(impl_->TypeOf(dtype, lanes)), dtype, lanes};
}

void Code::If(Expr condition, absl::FunctionRef<void()> body) {
  llvm::IRBuilder<>& ir = impl_->ir;
  llvm::BasicBlock* then = impl_->NewBlock();
  llvm::BasicBlock* done = impl_->NewBlock();
  ir.CreateCondBr(condition.value, then, done);
  ir.SetInsertPoint(then);
  body();
  ir.CreateBr(done);
  ir.SetInsertPoint(done);
}

void Code::While(absl::FunctionRef<Expr()> condition, absl::FunctionRef<void()> body) {
  If(condition(), [&] {
    llvm::IRBuilder<>& ir = impl_->ir;
    llvm::BasicBlock* top = impl_->NewBlock();
    llvm::BasicBlock* done = impl_->NewBlock();
    ir.CreateBr(top);
    ir.SetInsertPoint(top);
    body();
    ir.CreateCondBr(condition().value, top, done);
    ir.SetInsertPoint(done);
  });
}

void Code::Repeat(Expr count, absl::FunctionRef<void(Expr)> body) {
  const Local counter(Int(0));
  bool first = true;  // Spares the test before the first iteration.
  While(
      [&] {
        return std::exchange(first, false) ? Bits(DType::kBool, kScalar, 1) : *counter < count;
      },
      [&] {
        body(*counter);
        counter.Set(*counter + 1);
      });
}

Expr Code::Load(DType dtype, int lanes, Expr address, Expr mask) {
  if (dtype == DType::kBool) return Ne(Load(DType::kU8, lanes, address, mask), 0);
  llvm::IRBuilder<>& ir = impl_->ir;
  llvm::Type* type = impl_->TypeOf(dtype, lanes);
  llvm::Value* pointer = impl_->Pointer(address);
  const llvm::Align align(SizeOf(dtype));
  if (!mask.is_set()) return {this, ir.CreateAlignedLoad(type, pointer, align), dtype, lanes};
  llvm::Value* zeros = llvm::Constant::getNullValue(type);
  return {this, ir.CreateMaskedLoad(type, pointer, align, mask.value, zeros), dtype, lanes};
}

Expr Code::Gather(DType dtype, Expr base, Expr offsets, Expr mask) {
  if (dtype == DType::kBool) return Ne(Gather(DType::kU8, base, offsets, mask), 0);
  llvm::IRBuilder<>& ir = impl_->ir;
  llvm::Type* type = impl_->TypeOf(dtype, offsets.lanes);
  llvm::Value* pointers = ir.CreateGEP(ir.getInt8Ty(), impl_->Pointer(base), offsets.value);
  return Like(offsets,
              ir.CreateMaskedGather(type, pointers, llvm::Align(SizeOf(dtype)), mask.value,
                                    llvm::Constant::getNullValue(type)),
              dtype);
}

void Code::Store(Expr value, Expr address, Expr mask) {
  if (value.dtype == DType::kBool) value = Cast(value, DType::kU8);
  llvm::IRBuilder<>& ir = impl_->ir;
  llvm::Value* pointer = impl_->Pointer(address);
  const llvm::Align align(SizeOf(value.dtype));
  if (address.lanes != kScalar) {
    ir.CreateMaskedScatter(value.value, pointer, align, mask.value);
  } else if (mask.is_set()) {
    ir.CreateMaskedStore(value.value, pointer, align, mask.value);
  } else {
    ir.CreateAlignedStore(value.value, pointer, align);
  }
}

void Code::Prefetch(Expr address, Cache into) {
  llvm::IRBuilder<>& ir = impl_->ir;
  ir.CreateIntrinsic(llvm::Intrinsic::prefetch, {ir.getPtrTy()},
                     {impl_->Pointer(address), /*read*/ ir.getInt32(0),
                      ir.getInt32(static_cast<int>(into)), /*data*/ ir.getInt32(1)});
}

Expr Code::StackAddress(int bytes) {
  llvm::IRBuilder<>& ir = impl_->ir;
  llvm::AllocaInst* slot = impl_->NewSlot(llvm::ArrayType::get(ir.getInt8Ty(), bytes));
  slot->setAlignment(llvm::Align(kBufferAlignment));
  return {this, ir.CreatePtrToInt(slot, ir.getInt64Ty()), DType::kI64};
}

Expr Code::Call(absl::string_view symbol, absl::Span<const Expr> args, Expr like) {
  std::vector<llvm::Value*> values;
  std::vector<llvm::Type*> params;
  for (Expr arg : args) params.push_back(values.emplace_back(arg.value)->getType());
  if (!like.is_set()) like = args[0];
  const llvm::FunctionCallee callee = impl_->module.getOrInsertFunction(
      std::string(symbol),
      llvm::FunctionType::get(like.value->getType(), params, /*isVarArg=*/false));
  return Like(like, impl_->ir.CreateCall(callee, values));
}

Expr Native(Prim prim, Expr x) {
  llvm::IRBuilder<>& ir = Ir(x);
  const auto intrinsic = [&](llvm::Intrinsic::ID id) {
    return Like(x, ir.CreateUnaryIntrinsic(id, x.value));
  };
  switch (prim) {
    case Prim::kNeg:
      return Like(x, IsFloat(x.dtype) ? ir.CreateFNeg(x.value) : ir.CreateNeg(x.value));
    case Prim::kAbs:
      return IsFloat(x.dtype) ? intrinsic(llvm::Intrinsic::fabs) : Select(x < 0, -x, x);
    case Prim::kNot:
      return Like(x, ir.CreateNot(x.value));
    case Prim::kPopCount:
      return intrinsic(llvm::Intrinsic::ctpop);
    case Prim::kFloor:
      return intrinsic(llvm::Intrinsic::floor);
    case Prim::kCeil:
      return intrinsic(llvm::Intrinsic::ceil);
    case Prim::kRound:
      return intrinsic(llvm::Intrinsic::roundeven);
    default:
      KILN_CHECK(prim == Prim::kSqrt);
      return intrinsic(llvm::Intrinsic::sqrt);
  }
}

Expr Native(Prim prim, Term a, Term b) {
  const Expr left = a.Beside(b);
  const Expr right = b.Beside(a);
  if (InfoOf(prim).kind == PrimClass::kCompare) {
    return Like(left, Compare(prim, left, right), DType::kBool);
  }
  return Like(left, Arithmetic(prim, left, right));
}

Expr Fma(Expr a, Term b, Term c) {
  if (!IsFloat(a.dtype) || a.code->target().is_bare) return a * b + c;
  return Like(a, Ir(a).CreateIntrinsic(llvm::Intrinsic::fma, {a.value->getType()},
                                       {a.value, b.Beside(a).value, c.Beside(a).value}));
}

Expr Polynomial(Expr x, absl::Span<const double> coefficients) {
  Expr sum = Term(coefficients.back()).Beside(x);
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = Fma(sum, x, coefficients[i]);
  return sum;
}

Expr Select(Expr condition, Term if_true, Term if_false) {
  const Expr chosen = if_true.Beside(if_false);
  return Like(chosen, Ir(chosen).CreateSelect(condition.value, chosen.value,
                                              if_false.Beside(if_true).value));
}

Expr Cast(Expr x, DType dtype) {
  llvm::IRBuilder<>& ir = Ir(x);
  llvm::Type* half = Code::Impl::WithLanes(ir.getHalfTy(), x.lanes);
  llvm::Type* type = TypeLike(x, dtype);
  if (x.dtype == DType::kF16)
    return Like(x, ir.CreateFPExt(ir.CreateBitCast(x.value, half), type), dtype);
  if (dtype == DType::kF16)
    return Like(x, ir.CreateBitCast(ir.CreateFPTrunc(x.value, half), type), dtype);
  const auto op = llvm::CastInst::getCastOpcode(x.value, IsSigned(x.dtype), type, IsSigned(dtype));
  return Like(x, ir.CreateCast(op, x.value, type), dtype);
}

Expr Reinterpret(Expr x, DType dtype) {
  x.lanes = x.lanes * SizeOf(x.dtype) / SizeOf(dtype);
  return Like(x, Ir(x).CreateBitCast(x.value, TypeLike(x, dtype)), dtype);
}

Expr Splat(Expr scalar, int lanes) {
  if (scalar.lanes != kScalar || lanes == kScalar) return scalar;
  return {scalar.code, Ir(scalar).CreateVectorSplat(lanes, scalar.value), scalar.dtype, lanes};
}

Expr FirstLane(Expr x) {
  return {x.code, Ir(x).CreateExtractElement(x.value, uint64_t{0}), x.dtype};
}

Expr Shuffle(Expr a, Expr b, absl::Span<const int> picks) {
  const llvm::ArrayRef<int> mask(picks.data(), picks.size());
  return {a.code, Ir(a).CreateShuffleVector(a.value, b.value, mask), a.dtype,
          static_cast<int>(picks.size())};
}

Expr LanesOf(Expr x, int first, int count) {
  std::vector<int> picks(count);
  for (int i = 0; i < count; ++i) picks[i] = (first + i) % x.lanes;
  return Shuffle(x, x, picks);
}

// Swaps the off-diagonal quarters, then those of each quarter, and so on.
void TransposeSquare(absl::Span<Expr> lines) {
  const int size = lines[0].lanes;
  for (int half = size / 2; half > 0; half /= 2) {
    std::vector<int> upper(size);
    std::vector<int> lower(size);
    for (int i = 0; i < size; ++i) {
      upper[i] = (i & half) == 0 ? i : size + i - half;
      lower[i] = upper[i] + half;
    }
    for (int i = 0; i < size; ++i) {
      if ((i & half) != 0) continue;
      const Expr a = lines[i];
      lines[i] = Shuffle(a, lines[i + half], upper);
      lines[i + half] = Shuffle(a, lines[i + half], lower);
    }
  }
}

}  // namespace kiln
