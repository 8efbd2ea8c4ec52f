#include "formats/rows/cell_values.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/charconv.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/element.h"
#include "base/status.h"

namespace kiln {
namespace {

constexpr absl::string_view kMinusSign = "\u2212";
constexpr absl::string_view kNoBreakSpace = "\u00a0";
constexpr absl::string_view kGroupMarks[] = {",", ".", " ", "'", kNoBreakSpace, "\u202f", "\u2019"};

absl::string_view Trimmed(absl::string_view text) {
  return absl::StripSuffix(absl::StripPrefix(absl::StripAsciiWhitespace(text), kNoBreakSpace),
                           kNoBreakSpace);
}

// Moves the digits at the front of `text` to the end of `plain`, and counts them.
size_t MoveDigits(absl::string_view& text, std::string& plain) {
  const size_t count = std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin();
  plain.append(text.data(), count);
  text.remove_prefix(count);
  return count;
}

// Returns whether the groups, if there are any, have three digits each.
bool MoveThousands(absl::string_view& text, char decimal, std::string& plain) {
  for (const absl::string_view mark : kGroupMarks) {
    if (mark[0] == decimal || !absl::StartsWith(text, mark)) continue;
    while (absl::ConsumePrefix(&text, mark)) {
      if (MoveDigits(text, plain) != 3) return false;
    }
    break;
  }
  return true;
}

absl::StatusOr<std::string> ReadNumber(absl::string_view text, DecimalMark mark) {
  std::optional<std::string> likely = PlainNumber(text, mark == DecimalMark::kComma ? ',' : '.');
  const bool settled = mark == DecimalMark::kPoint || mark == DecimalMark::kComma;
  if (likely && (settled || (mark != DecimalMark::kUnknown && !absl::StrContains(text, ',')))) {
    return *std::move(likely);
  }
  const std::optional<std::string> other =
      PlainNumber(text, mark == DecimalMark::kComma ? '.' : ',');
  if (!likely && !other) return Invalid("%s is not a number", Quoted(text));
  if (settled) {
    return Invalid("%s is not a number where the decimal mark is \"%c\"; see --decimal",
                   Quoted(text), mark == DecimalMark::kComma ? ',' : '.');
  }
  if (!likely || !other || likely == other || mark == DecimalMark::kEither) {
    return other ? *other : *likely;
  }
  return Invalid("%s is %s with --decimal . and %s with --decimal , so give one of them",
                 Quoted(text), *likely, *other);
}

// Unlike std::from_chars, this gives 0 for what is too small, and something huge for the opposite.
template <typename T>
bool ParseFloat(absl::string_view plain, double& value) {
  T parsed = 0;
  const auto result = absl::from_chars(plain.begin(), plain.end(), parsed);
  value = parsed;
  return result.ec == std::errc() || std::abs(value) < 1;
}

bool StoreFloat(absl::string_view plain, DType dtype, std::byte* out) {
  double value = 0;
  const bool fits =
      dtype == DType::kF64 ? ParseFloat<double>(plain, value) : ParseFloat<float>(plain, value);
  StoreDouble(dtype, out, 0, value);
  return fits && std::isfinite(LoadDouble(dtype, out, 0)) == std::isfinite(value);
}

bool StoreInteger(absl::string_view plain, DType dtype, std::byte* out) {
  const size_t point = plain.find('.');
  if (point != absl::string_view::npos && point > 0 &&
      plain.find_first_not_of('0', point + 1) == absl::string_view::npos) {
    plain = plain.substr(0, point);
  }
  if (uint64_t large = 0; dtype == DType::kU64 && ParseWhole(plain, large)) {
    StoreInt(DType::kU64, out, 0, static_cast<int64_t>(large));
    return true;
  }
  int64_t value = 0;
  if (!ParseWhole(plain, value)) {
    double real = 0;  // Such as 1.2e3. From 2^53 on, it may have been rounded.
    if (!ParseWhole(plain, real) || real != std::trunc(real) || std::abs(real) >= 0x1p53) {
      return false;
    }
    value = static_cast<int64_t>(real);
  }
  StoreInt(dtype, out, 0, value);
  return LoadInt(dtype, out, 0) == value && (value >= 0 || IsSigned(dtype));
}

absl::Status ParseUnusual(absl::string_view text, DecimalMark mark, DType dtype, std::byte* out) {
  text = Trimmed(text);
  if (text.empty()) {
    return Invalid("it is empty, but needs a number%s", IsFloat(dtype) ? " or NaN" : "");
  }
  if (absl::EqualsIgnoreCase(text, "true")) text = "1";
  if (absl::EqualsIgnoreCase(text, "false")) text = "0";
  const absl::StatusOr<std::string> plain = ReadNumber(text, mark);
  if (plain.ok() && (IsFloat(dtype) ? StoreFloat : StoreInteger)(*plain, dtype, out)) {
    return absl::OkStatus();
  }
  if (dtype == DType::kBool) return Invalid("%s is not true, false, 1 or 0", Quoted(text));
  KILN_RETURN_IF_ERROR(plain.status());
  return Invalid("%s is not a %snumber that %s can hold", Quoted(text),
                 IsFloat(dtype) ? "" : "whole ", Name(dtype));
}

}  // namespace

absl::Status ParseTypedNumber(absl::string_view text, DecimalMark mark, DType dtype,
                              std::byte* out) {
  const bool point = mark != DecimalMark::kComma && mark != DecimalMark::kUnknown;
  if ((dtype == DType::kF32 && point && ParseWhole(text, *reinterpret_cast<float*>(out))) ||
      (dtype == DType::kI64 && ParseWhole(text, *reinterpret_cast<int64_t*>(out))) ||
      (dtype == DType::kI32 && ParseWhole(text, *reinterpret_cast<int32_t*>(out))) ||
      (dtype == DType::kU8 && ParseWhole(text, *reinterpret_cast<uint8_t*>(out))) ||
      (dtype == DType::kF64 && point && ParseWhole(text, *reinterpret_cast<double*>(out)))) {
    return absl::OkStatus();
  }
  return ParseUnusual(text, mark, dtype, out);
}

std::optional<std::string> PlainNumber(absl::string_view text, char decimal) {
  text = Trimmed(text);
  std::string plain;
  if (absl::ConsumePrefix(&text, "-") || absl::ConsumePrefix(&text, kMinusSign)) {
    plain = "-";
  } else {
    absl::ConsumePrefix(&text, "+");
  }
  const bool leading_zero = absl::StartsWith(text, "0");
  size_t digits = MoveDigits(text, plain);
  for (const char* word : {"nan", "inf", "infinity"}) {
    if (digits == 0 && absl::EqualsIgnoreCase(text, word)) return plain + word;
  }
  if (digits >= 1 && digits <= 3 && !leading_zero && !MoveThousands(text, decimal, plain)) {
    return std::nullopt;
  }
  if (absl::ConsumePrefix(&text, {&decimal, 1})) digits += MoveDigits(text, plain += '.');
  if (absl::ConsumePrefix(&text, "e") || absl::ConsumePrefix(&text, "E")) {
    plain += absl::ConsumePrefix(&text, "-") ? "e-" : "e";
    if (plain.back() == 'e') absl::ConsumePrefix(&text, "+");
    if (MoveDigits(text, plain) == 0) return std::nullopt;
  }
  if (digits == 0 || !text.empty()) return std::nullopt;
  return plain;
}

char DecimalShownBy(absl::string_view text) {
  if (text.find_first_of(".,") == absl::string_view::npos) return 0;
  const bool point = PlainNumber(text, '.').has_value();
  if (point == PlainNumber(text, ',').has_value()) return 0;
  return point ? '.' : ',';
}

std::string Quoted(absl::string_view text) {
  size_t shown = std::min<size_t>(text.size(), 60);
  while (shown > 0 && shown < text.size() && (text[shown] & 0xc0) == 0x80) --shown;
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(text.substr(0, shown)),
                      shown < text.size() ? "...\"" : "\"");
}

absl::StatusOr<TensorFiller> TensorFiller::Create(DType dtype, Dims row_dims, int64_t max_rows,
                                                  DecimalMark mark) {
  TensorFiller filler;
  filler.dtype_ = dtype;
  filler.row_dims_ = std::move(row_dims);
  filler.row_size_ = NumElements(filler.row_dims_);
  filler.element_bytes_ = SizeOf(dtype);
  filler.mark_ = mark;
  if (dtype == DType::kString) return filler;
  if (!IsNumeric(dtype) && dtype != DType::kBool) {
    return absl::UnimplementedError(
        absl::StrCat("text files cannot give ", Name(dtype), " values"));
  }
  KILN_ASSIGN_OR_RETURN(filler.numbers_,
                        Tensor::Allocate({dtype, Join({max_rows}, filler.row_dims_)}));
  return filler;
}

absl::Status TensorFiller::Set(int64_t row, int64_t element, absl::string_view text) {
  const int64_t index = row * row_size_ + element;
  if (dtype_ != DType::kString) {
    return ParseTypedNumber(text, mark_, dtype_, numbers_.mutable_data() + index * element_bytes_);
  }
  if (index >= strings_.size()) strings_.resize(index + 1);
  strings_[index] = std::string(text);
  return absl::OkStatus();
}

Tensor TensorFiller::Finish(int64_t rows) && {
  Dims dims = Join({rows}, row_dims_);
  if (dtype_ != DType::kString) return numbers_.Part(0, std::move(dims));
  strings_.resize(rows * row_size_);
  return Tensor::FromStrings(std::move(dims), std::move(strings_));
}

}  // namespace kiln
