#include "base/complex.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/element.h"
#include "base/status.h"

namespace kiln {
namespace {

Tensor Retyped(Tensor tensor, TensorType type) {
  const auto owner = std::make_shared<Tensor>(std::move(tensor));
  return Tensor::Wrap(std::move(type), {owner, owner->mutable_data()});
}

}  // namespace

DType PartDType(DType dtype) {
  if (dtype == DType::kC64) return DType::kF32;
  return dtype == DType::kC128 ? DType::kF64 : dtype;
}

TensorType PairType(TensorType type) {
  if (IsComplex(type.dtype)) type.dims.push_back(2);
  return {PartDType(type.dtype), std::move(type.dims)};
}

Tensor AsPairs(const Tensor& tensor) {
  if (!IsComplex(tensor.dtype())) return tensor;
  Tensor pairs = Retyped(tensor, PairType(tensor.type()));
  pairs.set_is_weight(tensor.is_weight());
  return pairs;
}

absl::StatusOr<Tensor> FromPairs(Tensor pairs) {
  TensorType type{pairs.dtype() == DType::kF32 ? DType::kC64 : DType::kC128, pairs.dims()};
  type.dims.pop_back();
  KILN_CHECK(PairType(type) == pairs.type());
  // A retyped tensor counts only its own holders, and would let one of them write to shared bytes.
  if (pairs.is_unshared()) return Retyped(std::move(pairs), std::move(type));
  KILN_ASSIGN_OR_RETURN(Tensor copy, Tensor::Allocate(std::move(type)));
  std::copy_n(pairs.data(), copy.bytes(), copy.mutable_data());
  return copy;
}

Complex ComplexAt(const Tensor& tensor, int64_t index) {
  const DType part = PartDType(tensor.dtype());
  if (part == tensor.dtype()) return tensor.DoubleAt(index);
  return {LoadDouble(part, tensor.data(), 2 * index),
          LoadDouble(part, tensor.data(), 2 * index + 1)};
}

void StoreComplex(Tensor& tensor, int64_t index, Complex value) {
  const DType part = PartDType(tensor.dtype());
  if (part == tensor.dtype()) return StoreDouble(part, tensor.mutable_data(), index, value.real());
  StoreDouble(part, tensor.mutable_data(), 2 * index, value.real());
  StoreDouble(part, tensor.mutable_data(), 2 * index + 1, value.imag());
}

}  // namespace kiln
