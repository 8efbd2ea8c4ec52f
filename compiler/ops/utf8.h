#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace kiln {

struct EncodedCharacter {
  static constexpr int32_t kMalformed = -1;

  int32_t code;
  size_t bytes;
};

// The character that `text`, which is not empty, starts with. A malformed one takes as many bytes
// as could begin a valid one, and at least one: Unicode's "maximal subpart".
inline EncodedCharacter FirstUtf8Character(absl::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xc2 || lead > 0xf4) return {EncodedCharacter::kMalformed, 1};
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  int low = lead == 0xe0 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  int high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  int32_t code = lead & (0x7f >> length);
  for (size_t i = 1; i < length; ++i, low = 0x80, high = 0xbf) {
    const int byte = i < text.size() ? static_cast<uint8_t>(text[i]) : 0;
    if (byte < low || byte > high) return {EncodedCharacter::kMalformed, i};
    code = code << 6 | (byte & 0x3f);
  }
  return {code, length};
}

}  // namespace kiln
