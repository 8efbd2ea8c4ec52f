#include "base/dtype.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "base/quantized.h"

namespace kiln {
namespace {

enum class Kind : uint8_t {
  kUnsupported,
  kBool,
  kSigned,
  kUnsigned,
  kFloat,
  kComplex,
  kString,
  kHandle
};

struct Info {
  DType dtype = DType::kInvalid;
  const char* name = nullptr;
  const char* short_name = nullptr;
  Kind kind = Kind::kUnsupported;
  int size = 0;
  std::optional<DType> storage;  // If it is quantized.
};

constexpr Info kTypes[] = {
    {DType::kBool, "bool", "bool", Kind::kBool, 1},
    {DType::kI8, "int8", "i8", Kind::kSigned, 1},
    {DType::kI16, "int16", "i16", Kind::kSigned, 2},
    {DType::kI32, "int32", "i32", Kind::kSigned, 4},
    {DType::kI64, "int64", "i64", Kind::kSigned, 8},
    {DType::kU8, "uint8", "u8", Kind::kUnsigned, 1},
    {DType::kU16, "uint16", "u16", Kind::kUnsigned, 2},
    {DType::kU32, "uint32", "u32", Kind::kUnsigned, 4},
    {DType::kU64, "uint64", "u64", Kind::kUnsigned, 8},
    {DType::kF16, "float16", "f16", Kind::kFloat, 2},
    {DType::kBF16, "bfloat16", "bf16", Kind::kFloat, 2},
    {DType::kF32, "float32", "f32", Kind::kFloat, 4},
    {DType::kF64, "float64", "f64", Kind::kFloat, 8},
    {DType::kString, "string", "string", Kind::kString, sizeof(void*)},
    {DType::kC64, "complex64", "c64", Kind::kComplex, 8},
    {DType::kC128, "complex128", "c128", Kind::kComplex, 16},
    {DType::kResource, "resource", "resource", Kind::kHandle, sizeof(void*)},
    {DType::kVariant, "variant", "variant", Kind::kHandle, sizeof(void*)},
    {DType::kToken, "token", "token"},
    {DType{11}, "qint8", "qint8", Kind::kSigned, 1, DType::kI8},
    {DType{12}, "quint8", "quint8", Kind::kUnsigned, 1, DType::kU8},
    {DType{13}, "qint32", "qint32", Kind::kSigned, 4, DType::kI32},
    {DType{15}, "qint16", "qint16", Kind::kSigned, 2, DType::kI16},
    {DType{16}, "quint16", "quint16", Kind::kUnsigned, 2, DType::kU16},
};

constexpr auto kByNumber = [] {
  std::array<Info, 256> table{};
  for (const Info& info : kTypes) table[static_cast<uint8_t>(info.dtype)] = info;
  return table;
}();

const Info& InfoOf(DType dtype) { return kByNumber[static_cast<uint8_t>(dtype)]; }

}  // namespace

bool IsSupported(DType dtype) { return SizeOf(dtype) > 0 && !IsHandle(dtype); }
bool IsHandle(DType dtype) { return InfoOf(dtype).kind == Kind::kHandle; }
bool IsBoxed(DType dtype) { return dtype == DType::kString || IsHandle(dtype); }
bool IsComplex(DType dtype) { return InfoOf(dtype).kind == Kind::kComplex; }
bool IsMovable(DType dtype) {
  return SizeOf(dtype) > 0 && !IsComplex(dtype) && !IsQuantized(dtype);
}
bool IsFloat(DType dtype) { return InfoOf(dtype).kind == Kind::kFloat; }
bool IsHalf(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }
bool IsSigned(DType dtype) { return InfoOf(dtype).kind == Kind::kSigned; }
bool IsUnsigned(DType dtype) { return InfoOf(dtype).kind == Kind::kUnsigned; }
bool IsInteger(DType dtype) { return IsSigned(dtype) || IsUnsigned(dtype); }
bool IsNumeric(DType dtype) { return IsFloat(dtype) || IsInteger(dtype); }
int SizeOf(DType dtype) { return InfoOf(dtype).size; }

DType StorageDType(DType dtype) { return InfoOf(dtype).storage.value_or(dtype); }

DType UnsignedOfSize(int bytes) {
  for (const Info& info : kTypes) {
    if (info.kind == Kind::kUnsigned && info.size == bytes) return info.dtype;
  }
  return DType::kInvalid;
}

std::string Name(DType dtype) {
  const char* name = InfoOf(dtype).name;
  return name != nullptr ? name : absl::StrCat("type ", static_cast<int>(dtype));
}

std::string ShortName(DType dtype) {
  const char* name = InfoOf(dtype).short_name;
  return name != nullptr ? name : Name(dtype);
}

std::optional<DType> ParseDType(absl::string_view name) {
  for (const Info& info : kTypes) {
    if (name == info.name || name == info.short_name) return info.dtype;
  }
  return std::nullopt;
}

}  // namespace kiln
