// The values that variant tensors refer to, and the arithmetic that gradients do on them.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "base/object.h"
#include "base/tensor.h"

namespace kiln {

class HostRuntime;
class VariantMath;

// Never changes once it is in a tensor. An op makes a changed copy, so copies must be cheap.
class Variant : public Object {
 public:
  // A scalar that refers to `value`, in one allocation.
  template <typename T>
  static Tensor Box(T value) {
    auto boxed = std::make_shared<T>(std::move(value));
    Object*& element = boxed->element_ = boxed.get();
    return Tensor::Wrap({DType::kVariant}, {boxed, reinterpret_cast<std::byte*>(&element)});
  }

  // These return a boxed Variant. `other` is of the same class.
  virtual absl::StatusOr<Tensor> ZerosLike(VariantMath& math) const = 0;
  virtual absl::StatusOr<Tensor> Plus(const Variant& other, VariantMath& math) const = 0;

 private:
  Object* element_ = nullptr;  // That of the tensor made by Box.
};

// Works on numbers and on scalar variants alike, for one run of one op. Variants share their parts,
// so a small one can stand for a vast tree: depth and work are bounded.
class VariantMath {
 public:
  explicit VariantMath(HostRuntime& runtime) : runtime_(runtime) {}

  absl::StatusOr<Tensor> ZerosLike(const Tensor& x);
  absl::StatusOr<Tensor> Add(const Tensor& a, const Tensor& b);

 private:
  absl::Status Step();
  absl::StatusOr<const Variant*> Open(const Tensor& x) const;

  HostRuntime& runtime_;
  int depth_ = 0;
  int64_t steps_ = 0;
  Tensor zeros_;  // The last made, since neighbouring items tend to be of one type.
};

}  // namespace kiln
