#include "cli/discrepancy.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/element.h"

namespace kiln {
namespace {

bool IsInexact(DType dtype) { return IsFloat(dtype) || IsComplex(dtype); }

// An element's real and imaginary parts.
std::array<double, 2> PartsAt(const Tensor& x, int64_t index) {
  if (!IsComplex(x.dtype())) return {x.DoubleAt(index), 0};
  const DType part = x.dtype() == DType::kC64 ? DType::kF32 : DType::kF64;
  return {LoadDouble(part, x.data(), 2 * index), LoadDouble(part, x.data(), 2 * index + 1)};
}

double MagnitudeAt(const Tensor& x, int64_t index) {
  const auto [real, imaginary] = PartsAt(x, index);
  return imaginary == 0 ? std::abs(real) : std::hypot(real, imaginary);
}

double MeanFiniteMagnitude(const Tensor& x) {
  const int64_t size = x.size();
  double mean = 0;
  for (int64_t i = 0; i < size; ++i) {
    const double magnitude = MagnitudeAt(x, i);
    if (std::isfinite(magnitude)) mean += magnitude / static_cast<double>(size);
  }
  return mean;
}

std::string TypeOf(const Tensor& x) { return Name(x.dtype()) + Print(x.dims()); }

struct Tally {
  int64_t count = 0;
  int64_t first = 0;
  std::string text;  // "2 of 6 elements, first at [0,1]".
};

std::optional<Tally> CountElements(const Tensor& x, absl::FunctionRef<bool(int64_t)> counts) {
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t i = 0, size = x.size(); i < size; ++i) {
    if (counts(i) && count++ == 0) first = i;
  }
  if (count == 0) return std::nullopt;
  Dims index = RowMajorStrides(x.dims());
  for (int axis = 0; axis < x.rank(); ++axis) index[axis] = first / index[axis] % x.dims()[axis];
  return Tally{count, first,
               absl::StrFormat("%d of %d elements, first at %s", count, x.size(), Print(index))};
}

absl::string_view WithoutPadding(absl::string_view text) {
  return text.substr(0, text.find_last_not_of('\0') + 1);
}

}  // namespace

std::optional<std::string> FindNan(const Tensor& value) {
  if (!IsInexact(value.dtype())) return std::nullopt;
  const std::optional<Tally> tally = CountElements(value, [&](int64_t i) {
    return std::ranges::any_of(PartsAt(value, i), [](double part) { return std::isnan(part); });
  });
  return tally ? std::optional("NaN in " + tally->text) : std::nullopt;
}

std::optional<std::string> FindDifference(const Tensor& actual, const Tensor& expected,
                                          Leeway leeway) {
  const DType dtype = actual.dtype();
  const bool widened = dtype == DType::kBF16 && expected.dtype() == DType::kF32;  // For NumPy.
  if (actual.dims() != expected.dims() || (dtype != expected.dtype() && !widened)) {
    return absl::StrCat("expected ", TypeOf(expected), ", got ", TypeOf(actual));
  }
  if (IsHalf(dtype)) leeway.error = std::max(leeway.error, dtype == DType::kF16 ? 0x1p-9 : 0x1p-6);
  const double mean = IsInexact(dtype) ? MeanFiniteMagnitude(expected) : 0;
  const std::optional<Tally> tally = CountElements(actual, [&](int64_t i) {
    if (dtype == DType::kString) {
      return WithoutPadding(actual.StringAt(i)) != WithoutPadding(expected.StringAt(i));
    }
    if (!IsInexact(dtype)) return actual.IntAt(i) != expected.IntAt(i);
    return !std::ranges::equal(PartsAt(actual, i), PartsAt(expected, i), [&](double a, double b) {
      if (!std::isfinite(b)) return a == b || (std::isnan(a) && std::isnan(b));
      return std::abs(a - b) <= leeway.error * (MagnitudeAt(expected, i) + mean) + leeway.noise;
    });
  });
  const double flips = IsInexact(dtype) ? 0 : leeway.flips * static_cast<double>(actual.size());
  if (!tally || static_cast<double>(tally->count) <= flips) return std::nullopt;
  return absl::StrFormat("differs in %s: expected %s, got %s", tally->text,
                         PrintElement(expected, tally->first).substr(0, 100),
                         PrintElement(actual, tally->first).substr(0, 100));
}

std::string SummarizeRange(const Tensor& value) {
  if (!IsNumeric(value.dtype()) || value.size() == 0) return TypeOf(value);
  double low = std::numeric_limits<double>::quiet_NaN();
  double high = low;
  for (int64_t i = 0, size = value.size(); i < size; ++i) {
    low = std::fmin(low, value.DoubleAt(i));
    high = std::fmax(high, value.DoubleAt(i));
  }
  return absl::StrFormat("%s, from %g to %g", TypeOf(value), low, high);
}

}  // namespace kiln
