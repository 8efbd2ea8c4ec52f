#include "base/element.h"

#include <bit>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>

#include "base/quantized.h"
#include "base/status.h"

namespace kiln {
namespace {

#ifdef __aarch64__
using Half = __fp16;  // GCC 12 has _Float16 there only in C.
#else
using Half = _Float16;
#endif

template <typename T>
T Load(const std::byte* data, size_t index) {
  T value;
  std::memcpy(&value, data + index * sizeof(T), sizeof(T));
  return value;
}

template <typename T, typename From>
void Store(std::byte* data, size_t index, From from) {
  const T value = static_cast<T>(from);
  std::memcpy(data + index * sizeof(T), &value, sizeof(T));
}

uint32_t RoundToBFloat16(float value) {
  if (std::isnan(value)) return 0x7fc0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

template <typename Int>
int64_t TruncateVia(double value) {
  constexpr Int kLowest = std::numeric_limits<Int>::min();
  return std::abs(value) < -static_cast<double>(kLowest) ? static_cast<Int>(value) : kLowest;
}

int64_t Truncate(double value, DType to) {
  if (to == DType::kU64 && value >= 0x1p63) {
    return TruncateVia<int64_t>(value - 0x1p63) ^ std::numeric_limits<int64_t>::min();
  }
  return SizeOf(to) == 8 || to == DType::kU32 ? TruncateVia<int64_t>(value)
                                              : TruncateVia<int32_t>(value);
}

}  // namespace

double LoadDouble(DType dtype, const std::byte* data, size_t index) {
  switch (dtype) {
    case DType::kF64:
      return Load<double>(data, index);
    case DType::kF32:
      return Load<float>(data, index);
    case DType::kF16:
      return static_cast<double>(Load<Half>(data, index));
    case DType::kBF16:
      return std::bit_cast<float>(uint32_t{Load<uint16_t>(data, index)} << 16);
    case DType::kC128:  // As in a cast, a complex number gives its real part.
      return Load<double>(data, 2 * index);
    case DType::kC64:
      return Load<float>(data, 2 * index);
    case DType::kU64:
      return static_cast<double>(Load<uint64_t>(data, index));
    default:
      return static_cast<double>(LoadInt(dtype, data, index));
  }
}

int64_t LoadInt(DType dtype, const std::byte* data, size_t index) {
  switch (dtype) {
    case DType::kBool:
      return Load<uint8_t>(data, index) != 0 ? 1 : 0;
    case DType::kU8:
      return Load<uint8_t>(data, index);
    case DType::kU16:
      return Load<uint16_t>(data, index);
    case DType::kU32:
      return Load<uint32_t>(data, index);
    case DType::kI8:
      return Load<int8_t>(data, index);
    case DType::kI16:
      return Load<int16_t>(data, index);
    case DType::kI32:
      return Load<int32_t>(data, index);
    case DType::kI64:
    case DType::kU64:
      return Load<int64_t>(data, index);
    default:
      if (IsQuantized(dtype)) return LoadInt(StorageDType(dtype), data, index);
      KILN_CHECK(IsFloat(dtype) || IsComplex(dtype));
      return Truncate(LoadDouble(dtype, data, index), DType::kI64);
  }
}

void StoreDouble(DType dtype, std::byte* data, size_t index, double value) {
  switch (dtype) {
    case DType::kF64:
      return Store<double>(data, index, value);
    case DType::kF32:
      return Store<float>(data, index, value);
    case DType::kF16:
      return Store<Half>(data, index, static_cast<float>(value));
    case DType::kBF16:
      return Store<uint16_t>(data, index, RoundToBFloat16(static_cast<float>(value)));
    case DType::kC128:
      return Store<std::complex<double>>(data, index, value);
    case DType::kC64:
      return Store<std::complex<float>>(data, index, static_cast<float>(value));
    case DType::kBool:
      return Store<uint8_t>(data, index, value != 0);
    default:
      return StoreInt(dtype, data, index, Truncate(value, dtype));
  }
}

void StoreInt(DType dtype, std::byte* data, size_t index, int64_t value) {
  if (dtype == DType::kBool) return Store<uint8_t>(data, index, value != 0);
  if (dtype == DType::kF64) return Store<double>(data, index, value);
  if (IsComplex(dtype)) return StoreDouble(dtype, data, index, static_cast<double>(value));
  if (IsFloat(dtype)) return StoreDouble(dtype, data, index, static_cast<float>(value));
  static_assert(std::endian::native == std::endian::little);
  std::memcpy(data + index * SizeOf(dtype), &value, SizeOf(dtype));
}

}  // namespace kiln
