// CRC-32C, as TensorFlow's files use it.
#pragma once

#include <bit>
#include <cstdint>

#include "absl/strings/string_view.h"

namespace kiln {

// The checksum of the bytes whose checksum is `before`, followed by `bytes`.
uint32_t Crc32c(absl::string_view bytes, uint32_t before = 0);

// The form in which files hold a checksum.
constexpr uint32_t MaskCrc(uint32_t crc) { return std::rotr(crc, 15) + 0xa282ead8; }

}  // namespace kiln
