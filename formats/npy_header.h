// The header of a .npy file: magic, version, and a Python dictionary that describes the array.
#pragma once

#include <cstdint>
#include <istream>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/shape.h"

namespace kiln {

struct NpyMember;

struct NpyHeader {
  TensorType type;
  int64_t item_bytes = 0;  // In the file; for strings, the padded width.
  bool utf32 = false;      // Strings are code points, not bytes.
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<NpyMember> members;  // Of a structured array, which has no dtype of its own.
};

struct NpyMember {
  std::string name;
  int64_t offset;    // In each item.
  NpyHeader layout;  // Its dims are those within one item. Dates and durations are int64.
};

// Leaves `in` at the first element.
absl::StatusOr<NpyHeader> ReadNpyHeader(std::istream& in);

// For a little-endian, row-major array of any supported dtype but bfloat16.
std::string EncodeNpyHeader(const TensorType& type, int64_t item_bytes);

// The same in steps, for a file that grows: all that is known before the rows are counted, and then
// a header whose length does not depend on their number.
std::string EncodeNpyRowType(const TensorType& row, int64_t item_bytes, bool utf32);
std::string EncodeGrowingNpyHeader(absl::string_view row_type, int64_t rows);

}  // namespace kiln
