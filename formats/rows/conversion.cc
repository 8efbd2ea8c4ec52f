#include "formats/rows/conversion.h"

#include <cmath>
#include <cstring>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/complex.h"
#include "base/element.h"
#include "base/status.h"

namespace kiln {
namespace {

// These store a value and say whether it is still itself, but for rounding.

bool StoreFloat(double value, DType to, std::byte* out) {
  StoreDouble(to, out, 0, value);
  const double stored = LoadDouble(to, out, 0);
  if (IsFloat(to) || IsComplex(to)) return !std::isinf(stored) || std::isinf(value);
  return stored == value;
}

bool StoreInteger(int64_t bits, bool is_unsigned, DType to, std::byte* out) {
  const bool huge = is_unsigned && bits < 0;
  if (IsFloat(to) || IsComplex(to)) {
    return StoreFloat(
        huge ? static_cast<double>(static_cast<uint64_t>(bits)) : static_cast<double>(bits), to,
        out);
  }
  StoreInt(to, out, 0, bits);
  return LoadInt(to, out, 0) == bits && (bits >= 0 || huge == (to == DType::kU64));
}

bool StoreText(absl::string_view text, DType to, std::byte* out) {
  if (!IsFloat(to)) {
    if (int64_t value = 0; absl::SimpleAtoi(text, &value))
      return StoreInteger(value, false, to, out);
    if (uint64_t value = 0; absl::SimpleAtoi(text, &value))
      return StoreInteger(value, true, to, out);
  }
  if (double value = 0; absl::SimpleAtod(text, &value)) {
    const bool overflowed = std::isinf(value) && text.find_first_of("iI") == text.npos;
    const bool lost_digits = IsInteger(to) && std::abs(value) >= 0x1p53;
    return !overflowed && !lost_digits && StoreFloat(value, to, out);
  }
  const bool is_true = absl::EqualsIgnoreCase(text, "true");
  return (is_true || absl::EqualsIgnoreCase(text, "false")) && StoreFloat(is_true, to, out);
}

absl::Status ParseElement(absl::string_view text, DType to, std::byte* out) {
  constexpr size_t kShown = 40;
  if (StoreText(absl::StripAsciiWhitespace(text), to, out)) return absl::OkStatus();
  return Invalid("expected %s, got \"%s%s\"", Name(to), absl::CHexEscape(text.substr(0, kShown)),
                 text.size() > kShown ? "..." : "");
}

bool StoreElement(const Tensor& from, int64_t index, DType to, std::byte* out) {
  if (IsComplex(from.dtype())) {
    const Complex value = ComplexAt(from, index);
    const DType part = PartDType(to);
    return StoreFloat(value.real(), part, out) &&
           StoreFloat(value.imag(), part, out + SizeOf(part));
  }
  if (IsFloat(from.dtype())) return StoreFloat(from.DoubleAt(index), to, out);
  return StoreInteger(from.IntAt(index), IsUnsigned(from.dtype()), to, out);
}

// Casts all the elements, and says whether they are sure to have fitted.
template <typename From, typename To>
bool CastAll(const std::byte* from, int64_t count, std::byte* out) {
  bool doubtful = false;
  for (int64_t i = 0; i < count; ++i) {
    From value;
    std::memcpy(&value, from + i * sizeof value, sizeof value);
    const auto cast = static_cast<To>(value);
    std::memcpy(out + i * sizeof cast, &cast, sizeof cast);
    if constexpr (std::is_floating_point_v<To>) {
      doubtful |= std::isinf(cast);
    } else {
      doubtful |= cast != value;
    }
  }
  return !doubtful;
}

// The conversions that most files need, at the speed of memory.
struct QuickCast {
  DType from;
  DType to;
  bool (*run)(const std::byte* from, int64_t count, std::byte* out);
};
constexpr QuickCast kQuickCasts[] = {
    {DType::kF64, DType::kF32, CastAll<double, float>},
    {DType::kI64, DType::kF32, CastAll<int64_t, float>},
    {DType::kU8, DType::kF32, CastAll<uint8_t, float>},
    {DType::kI64, DType::kI32, CastAll<int64_t, int32_t>},
    {DType::kI32, DType::kI64, CastAll<int32_t, int64_t>},
};

}  // namespace

Rows NumberedRows(int64_t rows_before, int64_t count) {
  Rows rows{.count = count, .numbers = std::vector<int64_t>(count)};
  std::iota(rows.numbers.begin(), rows.numbers.end(), rows_before + 1);
  return rows;
}

Rows RejectFaults(Rows rows, const RowFaults& faults) {
  if (faults.empty()) return rows;
  std::vector<int64_t> keep;
  for (int64_t row = 0; row < rows.count; ++row) {
    if (!faults.contains(row)) keep.push_back(row);
  }
  Rows kept = SelectRows(rows, keep);
  for (const auto& [row, reason] : faults) kept.rejects.push_back({rows.numbers[row], reason});
  return kept;
}

absl::Status InColumn(absl::string_view name, const absl::Status& status) {
  if (status.ok()) return status;
  return Annotate(status, absl::StrCat("column \"", absl::Utf8SafeCHexEscape(name), "\""));
}

absl::Status CheckConvertible(DType from, DType to) {
  const bool possible = IsSupported(to) && (to != DType::kString || from == to) &&
                        (!IsComplex(from) || IsComplex(to));
  return possible ? absl::OkStatus() : Invalid("expected %s, got %s", Name(to), Name(from));
}

absl::Status ConvertElements(const Tensor& from, int64_t first, int64_t count, DType to,
                             std::byte* out) {
  if (count == 0) return absl::OkStatus();
  const std::byte* const source = from.data() + first * SizeOf(from.dtype());
  const int bytes = SizeOf(to);
  if (from.dtype() == to) {
    std::memcpy(out, source, count * bytes);
    return absl::OkStatus();
  }
  for (const QuickCast& cast : kQuickCasts) {
    if (cast.from != from.dtype() || cast.to != to) continue;
    if (cast.run(source, count, out)) return absl::OkStatus();
  }
  KILN_RETURN_IF_ERROR(CheckConvertible(from.dtype(), to));
  for (int64_t i = first; i < first + count; ++i, out += bytes) {
    if (from.dtype() == DType::kString) {
      KILN_RETURN_IF_ERROR(ParseElement(from.StringAt(i), to, out));
    } else if (!StoreElement(from, i, to, out)) {
      return Invalid("%s does not fit %s", PrintElement(from, i), Name(to));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorGatherer> TensorGatherer::Create(const TensorType& type) {
  TensorGatherer gatherer;
  KILN_ASSIGN_OR_RETURN(gatherer.tensor_, Tensor::Allocate(type));
  if (type.dtype == DType::kString) gatherer.strings_.resize(type.size());
  return gatherer;
}

absl::Status TensorGatherer::Put(int64_t at, const Tensor& from, int64_t first, int64_t count) {
  const DType to = tensor_.dtype();
  if (to != DType::kString) {
    return ConvertElements(from, first, count, to, tensor_.mutable_data() + at * SizeOf(to));
  }
  if (count > 0) KILN_RETURN_IF_ERROR(CheckConvertible(from.dtype(), to));
  for (int64_t i = 0; i < count; ++i) strings_[at + i] = std::string(from.StringAt(first + i));
  return absl::OkStatus();
}

Tensor TensorGatherer::Finish() && {
  if (tensor_.dtype() != DType::kString) return std::move(tensor_);
  return Tensor::FromStrings(tensor_.dims(), std::move(strings_));
}

}  // namespace kiln
