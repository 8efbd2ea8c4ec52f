// Varints and little-endian words, at the end of a string and from the front of a view.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "absl/strings/string_view.h"

namespace kiln {

template <typename Word>
absl::string_view BytesOf(const Word& word) {
  return {reinterpret_cast<const char*>(&word), sizeof word};
}

template <typename Word>
void AppendWord(Word word, std::string& out) {
  out.append(BytesOf(word).data(), sizeof word);
}

inline void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

// Reads past the end give zeros and empty views, and are remembered.
class ByteCursor {
 public:
  explicit ByteCursor(absl::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  absl::string_view rest() const { return rest_; }

  absl::string_view Bytes(uint64_t count) {
    ok_ = ok_ && count <= rest_.size();
    const absl::string_view taken = rest_.substr(0, ok_ ? count : 0);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  template <typename T>
  T Word() {
    T word = 0;
    const absl::string_view bytes = Bytes(sizeof word);
    if (ok_) std::memcpy(&word, bytes.data(), sizeof word);
    return word;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = Word<uint8_t>();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    ok_ = false;
    return 0;
  }

 private:
  absl::string_view rest_;
  bool ok_ = true;
};

}  // namespace kiln
