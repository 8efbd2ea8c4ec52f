#include "compiler/ops/variant.h"

#include <typeinfo>

#include "absl/cleanup/cleanup.h"
#include "base/status.h"
#include "compiler/ops/host_runtime.h"
#include "compiler/ops/items.h"

namespace kiln {
namespace {

constexpr int kMaxVariantNesting = 64;

}  // namespace

absl::StatusOr<Tensor> VariantMath::ZerosLike(const Tensor& x) {
  KILN_RETURN_IF_ERROR(Step());
  if (x.dtype() == DType::kVariant) {
    KILN_ASSIGN_OR_RETURN(const Variant* variant, Open(x));
    ++depth_;
    const absl::Cleanup leave = [this] { --depth_; };
    return variant->ZerosLike(*this);
  }
  if (IsBoxed(x.dtype())) return Invalid("an element of %s has no zero", Name(x.dtype()));
  if (zeros_.type() != x.type()) {
    KILN_ASSIGN_OR_RETURN(zeros_, BlankItem(x.type()));
  }
  return zeros_;
}

absl::StatusOr<Tensor> VariantMath::Add(const Tensor& a, const Tensor& b) {
  KILN_RETURN_IF_ERROR(Step());
  if (a.dtype() != DType::kVariant || b.dtype() != DType::kVariant) return AddItems(a, b);
  KILN_ASSIGN_OR_RETURN(const Variant* left, Open(a));
  KILN_ASSIGN_OR_RETURN(const Variant* right, Open(b));
  if (typeid(*left) != typeid(*right)) {
    return Invalid("cannot add %s and %s", left->Describe(), right->Describe());
  }
  ++depth_;
  const absl::Cleanup leave = [this] { --depth_; };
  return left->Plus(*right, *this);
}

absl::Status VariantMath::Step() {
  if (++steps_ % 1024 != 0) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(CheckItemCount(steps_));
  return runtime_.Interrupted();
}

absl::StatusOr<const Variant*> VariantMath::Open(const Tensor& x) const {
  if (depth_ == kMaxVariantNesting) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("variants nest deeper than the limit of %d", kMaxVariantNesting));
  }
  if (x.rank() != 0) return Invalid("expected a scalar variant, got %s", Print(x.type()));
  if (const auto* variant = dynamic_cast<const Variant*>(x.ObjectAt(0))) return variant;
  return Invalid("expected a variant that has arithmetic, got %s", PrintElement(x, 0));
}

}  // namespace kiln
