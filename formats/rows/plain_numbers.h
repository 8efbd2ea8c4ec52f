// The quick way to read a cell that is a number and nothing more. Each function returns false for
// any other cell, which ParseTypedNumber then looks at.
#pragma once

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstdint>
#include <cstring>

#include "absl/strings/string_view.h"

namespace kiln {

template <typename T>
bool ParseWhole(absl::string_view text, T& value) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end();
}

// Reads 8 bytes, whatever the size of `text`. Up to 8 digits are converted side by side in one
// word, since a loop over them would end on a mispredicted branch.
template <typename T>
bool ParsePaddedInteger(absl::string_view text, T& value) {
  static_assert(std::endian::native == std::endian::little && sizeof(T) >= 4);
  constexpr uint64_t kEachByte = 0x0101010101010101;
  if (text.empty() || text.size() > 8) return ParseWhole(text, value);
  uint64_t word = 0;
  std::memcpy(&word, text.data(), 8);
  word = (word ^ '0' * kEachByte) << (64 - 8 * text.size());
  const bool all_digits = ((word | (word + (0x80 - 10) * kEachByte)) & 0x80 * kEachByte) == 0;
  if (!all_digits) return ParseWhole(text, value);
  word = (word * 10 + (word >> 8)) & 0x00ff00ff00ff00ff;
  word = (word * 100 + (word >> 16)) & 0x0000ffff0000ffff;
  value = static_cast<uint32_t>(word * 10000 + (word >> 32));
  return true;
}

template <typename T>
bool ParseWithDecimalComma(absl::string_view text, T& value) {
  char swapped[32];
  if (text.size() > sizeof(swapped)) return false;
  std::ranges::transform(text, swapped, [](char c) {
    return static_cast<char>(c == ',' || c == '.' ? c ^ ',' ^ '.' : c);
  });
  return ParseWhole({swapped, text.size()}, value);
}

}  // namespace kiln
