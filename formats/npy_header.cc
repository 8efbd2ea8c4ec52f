#include "formats/npy_header.h"

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "re2/re2.h"

namespace kiln {
namespace {

constexpr absl::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kMaxHeaderBytes = 1 << 20;
constexpr int kAlignment = 64;

constexpr DType kNumpyTypes[] = {DType::kBool, DType::kI8,  DType::kI16, DType::kI32, DType::kI64,
                                 DType::kU8,   DType::kU16, DType::kU32, DType::kU64, DType::kF16,
                                 DType::kF32,  DType::kF64, DType::kC64, DType::kC128};

char KindOf(DType dtype) {
  if (dtype == DType::kString) return 'S';
  if (dtype == DType::kBool) return 'b';
  if (IsFloat(dtype)) return 'f';
  if (IsComplex(dtype)) return 'c';
  return IsSigned(dtype) ? 'i' : 'u';
}

// `descr` is like "<f4": byte order, kind, and size.
absl::Status ParseDescr(const std::string& descr, NpyHeader& header) {
  if (absl::StrContains(descr, 'O')) {
    return Invalid("the array holds pickled Python objects: convert it with astype() to save it");
  }
  std::string order;
  char kind = 0;
  int size = 0;
  if (RE2::FullMatch(descr, R"(([<>|=]?)([a-zA-Z])(\d+))", &order, &kind, &size)) {
    header.big_endian = order == ">";
    header.utf32 = kind == 'U';
    header.item_bytes = int64_t{size} * (header.utf32 ? 4 : 1);
    if (kind == 'S' || kind == 'U') header.type.dtype = DType::kString;
    for (DType dtype : kNumpyTypes) {
      if (KindOf(dtype) == kind && SizeOf(dtype) == size) header.type.dtype = dtype;
    }
  }
  if (header.type.dtype != DType::kInvalid) return absl::OkStatus();
  return absl::UnimplementedError(
      absl::StrCat("arrays of NumPy type '", absl::CEscape(descr), "' are not supported"));
}

absl::StatusOr<Dims> ParseShape(absl::string_view tuple) {
  Dims dims;
  for (absl::string_view extent : absl::StrSplit(tuple, ',', absl::SkipWhitespace())) {
    // Python 2 wrote long integers as "3L".
    if (!absl::SimpleAtoi(absl::StripSuffix(extent, "L"), &dims.emplace_back())) {
      return Invalid("bad shape (%s) in the .npy header", absl::CEscape(tuple));
    }
  }
  KILN_RETURN_IF_ERROR(ValidateDims(dims));
  return dims;
}

absl::StatusOr<NpyHeader> ParseDictionary(const std::string& text) {
  const auto find = [&](absl::string_view key, absl::string_view value, std::string* out) {
    return RE2::PartialMatch(text, absl::StrCat("['\"]", key, R"(['"]\s*:\s*)", value), out);
  };
  std::string descr, fortran_order, shape;
  if (find("descr", R"((\[))", &descr)) {
    return absl::UnimplementedError("structured arrays are not supported: save one field of it");
  }
  if (!find("descr", R"(['"]([^'"]*)['"])", &descr) ||
      !find("fortran_order", "(True|False)", &fortran_order) ||
      !find("shape", R"(\(([^)]*)\))", &shape)) {
    return Invalid("expected descr, fortran_order and shape in the .npy header");
  }
  NpyHeader header{.fortran_order = fortran_order == "True"};
  KILN_RETURN_IF_ERROR(ParseDescr(descr, header));
  KILN_ASSIGN_OR_RETURN(header.type.dims, ParseShape(shape));
  return header;
}

}  // namespace

absl::StatusOr<NpyHeader> ReadNpyHeader(std::istream& in) {
  std::string prefix(kMagic.size() + 2, '\0');
  in.read(prefix.data(), std::ssize(prefix));
  if (absl::StartsWith(prefix, "PK")) {
    return Invalid("expected a .npy file, got an .npz archive: save one array with numpy.save");
  }
  if (!absl::StartsWith(prefix, kMagic)) {
    return Invalid("not a .npy file: it does not start with \\x93NUMPY");
  }
  const int version = static_cast<uint8_t>(prefix[kMagic.size()]);
  if (in && (version < 1 || version > 3)) {
    return Invalid("expected .npy format version 1 to 3, got %d", version);
  }
  uint32_t length = 0;
  in.read(reinterpret_cast<char*>(&length), version == 1 ? 2 : 4);
  if (length > kMaxHeaderBytes) {
    return Invalid("a .npy header of %d bytes is over the limit of %d", length, kMaxHeaderBytes);
  }
  std::string text(length, '\0');
  if (!in.read(text.data(), length)) return Invalid("the file is truncated within its header");
  return ParseDictionary(text);
}

std::string EncodeNpyHeader(const TensorType& type, int64_t item_bytes) {
  const char kind = KindOf(type.dtype);
  std::string text =
      absl::StrFormat("{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%s%s), }",
                      kind == 'S' || item_bytes == 1 ? '|' : '<', kind, item_bytes,
                      absl::StrJoin(type.dims, ", "), type.rank() == 1 ? "," : "");
  constexpr int64_t kPrefixBytes = kMagic.size() + 4;
  const int64_t length = RoundUp(kPrefixBytes + std::ssize(text) + 1, kAlignment) - kPrefixBytes;
  text.resize(length - 1, ' ');
  const char version_and_length[] = {1, 0, static_cast<char>(length),
                                     static_cast<char>(length >> 8)};
  return absl::StrCat(kMagic, absl::string_view(version_and_length, 4), text, "\n");
}

}  // namespace kiln
