// The header of a .npy file: magic, version, and a Python dictionary that describes the array.
#pragma once

#include <cstdint>
#include <istream>
#include <string>

#include "absl/status/statusor.h"
#include "base/shape.h"

namespace kiln {

struct NpyHeader {
  TensorType type;
  int64_t item_bytes = 0;  // In the file; for strings, the padded width.
  bool utf32 = false;      // Strings are code points, not bytes.
  bool big_endian = false;
  bool fortran_order = false;
};

// Leaves `in` at the first element.
absl::StatusOr<NpyHeader> ReadNpyHeader(std::istream& in);

// For a little-endian, row-major array of any supported dtype but bfloat16.
std::string EncodeNpyHeader(const TensorType& type, int64_t item_bytes);

}  // namespace kiln
