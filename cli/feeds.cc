#include "cli/feeds.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>
#include <random>

#include "absl/strings/match.h"
#include "base/element.h"
#include "base/status.h"
#include "cli/notice.h"
#include "formats/json_tensor.h"
#include "formats/npy.h"

namespace kiln {
namespace {

bool IsConvertible(DType from, DType to) {
  if (from == DType::kF32) return to == DType::kBF16;
  return (from == DType::kF64 || from == DType::kI64) && (IsNumeric(to) || to == DType::kBool);
}

// Converts one element. Rounding to a float is the only loss allowed.
bool ConvertElement(const Tensor& from, Tensor& to, int64_t index) {
  const double value = from.DoubleAt(index);
  if (IsFloat(to.dtype())) {
    StoreDouble(to.dtype(), to.mutable_data(), index, value);
    return std::isfinite(to.DoubleAt(index)) || !std::isfinite(value);
  }
  StoreInt(to.dtype(), to.mutable_data(), index, from.IntAt(index));
  return to.DoubleAt(index) == value;
}

absl::StatusOr<Tensor> Convert(const Tensor& array, DType dtype) {
  if (!IsConvertible(array.dtype(), dtype)) {
    return Invalid("expected %s, got %s", Name(dtype), Name(array.dtype()));
  }
  KILN_ASSIGN_OR_RETURN(Tensor converted, Tensor::Allocate({dtype, array.dims()}));
  for (int64_t i = 0, size = array.size(); i < size; ++i) {
    if (!ConvertElement(array, converted, i)) {
      return Invalid("element %d is %s, which does not fit %s", i, PrintElement(array, i),
                     Name(dtype));
    }
  }
  return converted;
}

bool NamesFile(const std::string& value) {
  std::error_code ignored;
  return absl::EndsWith(value, ".npy") ||
         (absl::StrContains(value, '/') && std::filesystem::exists(value, ignored));
}

}  // namespace

absl::StatusOr<Tensor> ReadFeed(absl::string_view name, const std::string& value, DType dtype) {
  const bool is_known = dtype != DType::kInvalid;
  if (!NamesFile(value)) {
    auto literal = ParseJsonTensor(value, is_known ? std::optional(dtype) : std::nullopt);
    if (!literal.ok()) return Annotate(literal.status(), "expected a .npy file or a JSON literal");
    return literal;
  }
  KILN_ASSIGN_OR_RETURN(const Tensor array, ReadNpyFile(value));
  if (!is_known || array.dtype() == dtype) return array;
  KILN_ASSIGN_OR_RETURN(Tensor converted, Convert(array, dtype));
  Notice("converted the feed of %s from %s to %s", name, Name(array.dtype()), Name(dtype));
  return converted;
}

absl::StatusOr<Tensor> MakeUpFeed(const TensorType& type) {
  KILN_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(type));
  std::fill_n(tensor.mutable_data(), tensor.bytes(), std::byte{0});
  if (!IsFloat(type.dtype)) return tensor;
  constexpr int kSteps = 256;  // Even bfloat16 holds each of these fractions exactly.
  std::mt19937 random;
  for (int64_t i = 0, size = type.size(); i < size; ++i) {
    StoreDouble(type.dtype, tensor.mutable_data(), i, double{1} / kSteps * (random() % kSteps));
  }
  return tensor;
}

}  // namespace kiln
