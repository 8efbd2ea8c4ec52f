// Element types. A dtype is a value: code looks its properties up and is not instantiated for it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace kiln {

// Numbered as on TensorFlow's wire, so that a graph may mention a type that no tensor can hold.
enum class DType : uint8_t {
  kInvalid = 0,
  kF32 = 1,
  kF64 = 2,
  kI32 = 3,
  kU8 = 4,
  kI16 = 5,
  kI8 = 6,
  kString = 7,
  kC64 = 8,
  kI64 = 9,
  kBool = 10,
  kBF16 = 14,
  kU16 = 17,
  kC128 = 18,
  kF16 = 19,
  kResource = 20,
  kVariant = 21,
  kU32 = 22,
  kU64 = 23,
  kToken = 99,  // Orders effects in the IR, and holds no data.
};

// Whether `dtype` is plain data, which files and messages can carry too.
bool IsSupported(DType dtype);
// Resource or variant: the elements refer to Objects, and never leave the process.
bool IsHandle(DType dtype);
// A string or a handle: each element is a pointer.
bool IsBoxed(DType dtype);
bool IsComplex(DType dtype);
// Whether the IR has values of `dtype`, if only to move them.
bool IsMovable(DType dtype);
bool IsFloat(DType dtype);
bool IsHalf(DType dtype);      // float16 or bfloat16.
bool IsSigned(DType dtype);    // A signed integer.
bool IsUnsigned(DType dtype);  // An unsigned integer; bool is not one.
bool IsInteger(DType dtype);
bool IsNumeric(DType dtype);  // A float or an integer.

// Bytes per element; 0 for tokens and for types that no tensor can hold.
int SizeOf(DType dtype);

// The unsigned integer type of `bytes` bytes: 1, 2, 4 or 8.
DType UnsignedOfSize(int bytes);

// The name that users know, such as "float32".
std::string Name(DType dtype);
// The name in the IR's text, such as "f32".
std::string ShortName(DType dtype);
// Accepts either name.
std::optional<DType> ParseDType(absl::string_view name);

}  // namespace kiln
