// Numbers as people type them, and tensors filled from them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/tensor.h"
#include "formats/rows/plain_numbers.h"

namespace kiln {

// What is known of a file's decimal mark. The other mark may then group thousands.
enum class DecimalMark : uint8_t {
  kPoint,
  kComma,
  kUnknown,      // A number must show its own: 1.234 and 1,234 are both ambiguous.
  kLikelyPoint,  // Only 1,234 is.
  kEither,       // Nothing groups thousands.
};

// `text` as from_chars reads it, if it is a number with that decimal mark: "+1.234,5" is "1234.5".
std::optional<std::string> PlainNumber(absl::string_view text, char decimal);

// Writes one aligned element of a bool or numeric dtype. A float is rounded; no other value may
// change. An error says what is wrong with `text`, and not where it is.
absl::Status ParseTypedNumber(absl::string_view text, DecimalMark mark, DType dtype,
                              std::byte* out);

// The decimal mark with which `text` is a number, if there is only one. Otherwise 0.
char DecimalShownBy(absl::string_view text);

// `text` in quotes for a message, cut short if it is long.
std::string Quoted(absl::string_view text);

// One field's values in a chunk of rows.
class TensorFiller {
 public:
  static absl::StatusOr<TensorFiller> Create(DType dtype, Dims row_dims, int64_t max_rows,
                                             DecimalMark mark);

  const Dims& row_dims() const { return row_dims_; }
  // Replaces any earlier value.
  absl::Status Set(int64_t row, int64_t element, absl::string_view text);
  // Sets each element of a row to `text_of(element)`, if all are plain numbers of a common dtype.
  // Otherwise it returns false, and they must be Set. It may read 8 bytes past each text.
  template <typename TextOf>
  bool SetPlainRow(int64_t row, TextOf text_of);
  // The first `rows` rows, which must all be set.
  Tensor Finish(int64_t rows) &&;

 private:
  TensorFiller() = default;

  DType dtype_ = DType::kInvalid;
  Dims row_dims_;
  int64_t row_size_ = 0;
  int element_bytes_ = 0;
  DecimalMark mark_ = DecimalMark::kUnknown;
  Tensor numbers_;
  std::vector<std::string> strings_;
};

template <typename TextOf>
bool TensorFiller::SetPlainRow(int64_t row, TextOf text_of) {
  const auto set_all = [&]<typename T>(T* values, auto parse) {
    values += row * row_size_;
    for (int64_t i = 0, size = row_size_; i < size; ++i) {
      if (!parse(text_of(i), values[i])) return false;
    }
    return true;
  };
  const auto integer = [](auto text, auto& value) { return ParsePaddedInteger(text, value); };
  const auto real = [mark = mark_](auto text, auto& value) {
    if (mark == DecimalMark::kComma) return ParseWithDecimalComma(text, value);
    return mark != DecimalMark::kUnknown && ParseWhole(text, value);
  };
  std::byte* const data = numbers_.mutable_data();
  if (dtype_ == DType::kF32) return set_all(reinterpret_cast<float*>(data), real);
  if (dtype_ == DType::kF64) return set_all(reinterpret_cast<double*>(data), real);
  if (dtype_ == DType::kI32) return set_all(reinterpret_cast<int32_t*>(data), integer);
  return dtype_ == DType::kI64 && set_all(reinterpret_cast<int64_t*>(data), integer);
}

}  // namespace kiln
