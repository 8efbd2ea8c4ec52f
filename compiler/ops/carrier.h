// The IR has neither complex nor quantized dtypes. It carries the first as real pairs
// (base/complex.h) and the second as plain integers, in the same bytes.
#pragma once

#include "base/complex.h"
#include "base/quantized.h"

namespace kiln {

inline DType CarrierDType(DType dtype) { return StorageDType(PartDType(dtype)); }
inline bool NeedsCarrier(DType dtype) { return CarrierDType(dtype) != dtype; }

inline TensorType CarrierType(const TensorType& type) {
  return {CarrierDType(type.dtype), PairType(type).dims};
}

inline Tensor AsCarried(const Tensor& tensor) {
  return NeedsCarrier(tensor.dtype()) ? tensor.As(CarrierType(tensor.type())) : tensor;
}

// The inverse, for a tensor that stands for one of `dtype`.
inline Tensor FromCarried(const Tensor& carried, DType dtype) {
  if (IsComplex(dtype)) return FromPairs(carried);
  return IsQuantized(dtype) ? carried.As({dtype, carried.dims()}) : carried;
}

}  // namespace kiln
