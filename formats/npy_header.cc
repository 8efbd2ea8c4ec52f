#include "formats/npy_header.h"

#include <algorithm>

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
constexpr int64_t kMaxMemberBytes = int64_t{1} << 30;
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

// `list` follows the bracket of "[('id', '<i8'), ('', '|V4'), ('xy', '<f4', (2,))]".
absl::Status ParseMembers(re2::StringPiece list, NpyHeader& header) {
  const RE2 member_pattern(
      R"re(\s*\(u?('(?:[^'\\]|\\.)*'|"[^"]*"),\s*'([^']*)'(?:,\s*\(([^)]*)\))?\),?)re");
  std::string quoted, descr, shape;
  while (RE2::Consume(&list, member_pattern, &quoted, &descr, &shape)) {
    if (int padding = 0; quoted == "''" && RE2::FullMatch(descr, R"(\|V(\d+))", &padding)) {
      header.item_bytes += padding;
      continue;
    }
    NpyMember& member = header.members.emplace_back(NpyMember{.offset = header.item_bytes});
    if (!absl::CUnescape(quoted.substr(1, quoted.size() - 2), &member.name)) member.name = quoted;
    RE2::Replace(&descr, R"([Mm]8\[\w+\])", "i8");
    const absl::Status status = ParseDescr(descr, member.layout);
    if (!status.ok()) return Annotate(status, "field " + quoted);
    KILN_ASSIGN_OR_RETURN(member.layout.type.dims, ParseShape(shape));
    if (member.layout.type.size() >
        kMaxMemberBytes / std::max<int64_t>(member.layout.item_bytes, 1)) {
      return Invalid("field %s is over the limit of %d bytes", quoted, kMaxMemberBytes);
    }
    header.item_bytes += member.layout.type.size() * member.layout.item_bytes;
  }
  if (!header.members.empty() && RE2::Consume(&list, R"(\s*\])")) return absl::OkStatus();
  return absl::UnimplementedError(
      "structured arrays with nested or titled fields are not supported");
}

std::string Latin1ToUtf8(absl::string_view text) {
  std::string utf8;
  for (const uint8_t code : text) {
    if (code >= 0x80) utf8 += static_cast<char>(0xc0 | code >> 6);
    utf8 += static_cast<char>(code >= 0x80 ? code & 0xbf : code);
  }
  return utf8;
}

std::string Descr(DType dtype, int64_t item_bytes, bool utf32) {
  if (utf32) return absl::StrCat("<U", item_bytes / 4);
  const char kind = KindOf(dtype);
  return absl::StrFormat("%c%c%d", kind == 'S' || item_bytes == 1 ? '|' : '<', kind, item_bytes);
}

// Pads the dictionary by at least `spare` bytes, and puts the magic and its length before it.
std::string Frame(std::string text, int64_t spare) {
  constexpr int64_t kPrefixBytes = kMagic.size() + 4;
  const int64_t length =
      RoundUp(kPrefixBytes + std::ssize(text) + spare + 1, kAlignment) - kPrefixBytes;
  text.resize(length - 1, ' ');
  const char version_and_length[] = {1, 0, static_cast<char>(length),
                                     static_cast<char>(length >> 8)};
  return absl::StrCat(kMagic, absl::string_view(version_and_length, 4), text, "\n");
}

absl::StatusOr<NpyHeader> ParseDictionary(const std::string& text) {
  const auto find = [&](absl::string_view key, absl::string_view value, std::string* out) {
    return RE2::PartialMatch(text, absl::StrCat("['\"]", key, R"(['"]\s*:\s*)", value), out);
  };
  std::string descr, fortran_order, shape;
  const bool structured = find("descr", R"(\[((?s).*))", &descr);
  if (!(structured || find("descr", R"(['"]([^'"]*)['"])", &descr)) ||
      !find("fortran_order", "(True|False)", &fortran_order) ||
      !find("shape", R"(\(([^)]*)\))", &shape)) {
    return Invalid("expected descr, fortran_order and shape in the .npy header");
  }
  NpyHeader header{.fortran_order = fortran_order == "True"};
  KILN_RETURN_IF_ERROR(structured ? ParseMembers(descr, header) : ParseDescr(descr, header));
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
  return ParseDictionary(version < 3 ? Latin1ToUtf8(text) : text);
}

std::string EncodeNpyHeader(const TensorType& type, int64_t item_bytes) {
  return Frame(absl::StrFormat("{'descr': '%s', 'fortran_order': False, 'shape': (%s%s), }",
                               Descr(type.dtype, item_bytes, /*utf32=*/false),
                               absl::StrJoin(type.dims, ", "), type.rank() == 1 ? "," : ""),
               /*spare=*/0);
}

std::string EncodeNpyRowType(const TensorType& row, int64_t item_bytes, bool utf32) {
  return absl::StrCat(Descr(row.dtype, item_bytes, utf32), row.dims.empty() ? "" : " ",
                      absl::StrJoin(row.dims, ", "));
}

std::string EncodeGrowingNpyHeader(absl::string_view row_type, int64_t rows) {
  constexpr int64_t kMaxDigits = 19;
  const absl::string_view descr = row_type.substr(0, row_type.find(' '));
  const std::string count = absl::StrCat(rows);
  return Frame(absl::StrFormat("{'descr': '%s', 'fortran_order': False, 'shape': (%s,%s), }", descr,
                               count, row_type.substr(descr.size())),
               kMaxDigits - std::ssize(count));
}

}  // namespace kiln
