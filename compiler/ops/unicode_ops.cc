// Characters: their encodings and their case. TensorFlow uses ICU, whose tables would add a third
// to our image, so the legacy encodings and UnicodeScript are left out.
#include <utf8proc.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/ops/text_support.h"
#include "compiler/ops/utf8.h"

namespace kiln {
namespace {

constexpr int32_t kMalformed = EncodedCharacter::kMalformed;
constexpr int32_t kReplacement = 0xfffd;
constexpr int32_t kMaxCode = 0x10ffff;

bool IsSurrogate(int32_t code) { return (code & ~0x7ff) == 0xd800; }
bool IsPair(int32_t lead, int32_t trail) {
  return (lead & ~0x3ff) == 0xd800 && (trail & ~0x3ff) == 0xdc00;
}
int32_t JoinPair(int32_t lead, int32_t trail) {
  return 0x10000 + ((lead & 0x3ff) << 10 | (trail & 0x3ff));
}
bool IsScalarValue(int32_t code) { return code >= 0 && code <= kMaxCode && !IsSurrogate(code); }

template <size_t kBytes, bool kBigEndian>
int32_t Unit(absl::string_view text) {
  uint32_t unit = 0;
  for (size_t i = 0; i < kBytes; ++i) {
    unit = unit << 8 | static_cast<uint8_t>(text[kBigEndian ? i : kBytes - 1 - i]);
  }
  return static_cast<int32_t>(unit);
}

template <bool kBigEndian>
EncodedCharacter FirstUtf16Character(absl::string_view text) {
  if (text.size() < 2) return {kMalformed, text.size()};
  const int32_t lead = Unit<2, kBigEndian>(text);
  if (!IsSurrogate(lead)) return {lead, 2};
  if (lead < 0xdc00 && text.size() < 4) return {kMalformed, text.size()};
  const int32_t trail = lead < 0xdc00 ? Unit<2, kBigEndian>(text.substr(2)) : 0;
  return IsPair(lead, trail) ? EncodedCharacter{JoinPair(lead, trail), 4}
                             : EncodedCharacter{kMalformed, 2};
}

template <bool kBigEndian>
EncodedCharacter FirstUtf32Character(absl::string_view text) {
  if (text.size() < 4) return {kMalformed, text.size()};
  const int32_t code = Unit<4, kBigEndian>(text);
  return {IsScalarValue(code) ? code : kMalformed, 4};
}

template <int kLimit>
EncodedCharacter FirstByte(absl::string_view text) {
  const int32_t code = Unit<1, true>(text);
  return {code < kLimit ? code : kMalformed, 1};
}

using Decoder = EncodedCharacter (*)(absl::string_view);

// As in ICU, only the letters and digits of a name matter.
absl::StatusOr<Decoder> FindDecoder(const std::string& encoding) {
  constexpr std::pair<const char*, Decoder> kDecoders[] = {
      {"utf8", FirstUtf8Character},
      {"utf16be", FirstUtf16Character<true>},
      {"utf16le", FirstUtf16Character<false>},
      {"utf32be", FirstUtf32Character<true>},
      {"utf32le", FirstUtf32Character<false>},
      {"iso88591", FirstByte<256>},
      {"latin1", FirstByte<256>},
      {"usascii", FirstByte<128>},
      {"ascii", FirstByte<128>},
  };
  std::string key = absl::AsciiStrToLower(encoding);
  std::erase_if(key, [](char c) { return !absl::ascii_isalnum(c); });
  for (const auto& [name, decoder] : kDecoders) {
    if (key == name) return decoder;
  }
  return absl::UnimplementedError(absl::StrCat("the encoding ", Excerpt(encoding),
                                               " is not supported: only UTF-8, UTF-16 and UTF-32 "
                                               "(-BE or -LE), ISO-8859-1 and US-ASCII are"));
}

void AppendUtf8(int32_t code, TextWriter& out) {
  utf8proc_uint8_t bytes[4];
  const size_t length = utf8proc_encode_char(code, bytes);
  out.Append({reinterpret_cast<const char*>(bytes), length});
}

// `unit` is the size of a code unit of the encoding. A lone surrogate survives only in UTF-16.
void AppendEncoded(int32_t code, int unit, TextWriter& out) {
  if (unit != 2 && IsSurrogate(code)) code = kReplacement;
  if (unit == 1) return AppendUtf8(code, out);
  if (unit == 2 && code > 0xffff) {
    AppendEncoded(0xd800 | (code - 0x10000) >> 10, unit, out);
    return AppendEncoded(0xdc00 | (code & 0x3ff), unit, out);
  }
  const char bytes[] = {0, static_cast<char>(code >> 16), static_cast<char>(code >> 8),
                        static_cast<char>(code)};
  out.Append({std::end(bytes) - unit, static_cast<size_t>(unit)});
}

void AppendEncoded(absl::Span<const int64_t> codes, const HostContext& op, TextWriter& out) {
  const std::string& encoding = op.String("output_encoding");
  const int unit = encoding == "UTF-8" ? 1 : encoding == "UTF-16-BE" ? 2 : 4;
  for (const int64_t code : codes) AppendEncoded(static_cast<int32_t>(code), unit, out);
}

// What to do about bad characters.
struct ErrorPolicy {
  static absl::StatusOr<ErrorPolicy> Of(const HostContext& op) {
    const int64_t replacement = op.Int("replacement_char");
    if (replacement < 0 || replacement > kMaxCode) {
      return Invalid("expected replacement_char to be a code point, got %d", replacement);
    }
    return ErrorPolicy{
        op.String("errors") == "strict", op.String("errors") == "ignore",
        op.HasAttr("replace_control_characters") && op.Bool("replace_control_characters"),
        replacement};
  }

  bool strict;
  bool ignore;
  bool replace_controls;
  int64_t replacement;
};

struct Characters {
  absl::Status Append(absl::string_view text, Decoder decoder, const ErrorPolicy& policy) {
    KILN_RETURN_IF_ERROR(CheckTextSize(0, 1.0 * (codes.size() + text.size()) * sizeof(int64_t)));
    for (size_t offset = 0; offset < text.size();) {
      const auto [code, bytes] = decoder(text.substr(offset));
      if (code == kMalformed && policy.strict) {
        return Invalid("byte %d of %s starts no valid character", offset, Excerpt(text));
      }
      const bool bad = code == kMalformed || (policy.replace_controls && code < ' ');
      if (!bad || !policy.ignore) {
        codes.push_back(bad ? policy.replacement : code);
        offsets.push_back(static_cast<int64_t>(offset));
      }
      offset += bytes;
    }
    return absl::OkStatus();
  }

  std::vector<int64_t> codes;
  std::vector<int64_t> offsets;  // Of each in its string.
};

absl::Status RunDecode(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const ErrorPolicy policy, ErrorPolicy::Of(op));
  KILN_ASSIGN_OR_RETURN(const Decoder decoder, FindDecoder(op.String("input_encoding")));
  Characters characters;
  std::vector<int64_t> splits = {0};
  for (int64_t i = 0, size = op.Input(0).size(); i < size; ++i) {
    KILN_RETURN_IF_ERROR(characters.Append(op.Input(0).StringAt(i), decoder, policy));
    splits.push_back(std::ssize(characters.codes));
  }
  Tensors outputs = {IntVector(op.OutputType(0), splits), IntVector(DType::kI32, characters.codes)};
  if (op.num_outputs() == 3) outputs.push_back(IntVector(DType::kI64, characters.offsets));
  return op.Outputs(outputs);
}

absl::Status RunTranscode(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const ErrorPolicy policy, ErrorPolicy::Of(op));
  KILN_ASSIGN_OR_RETURN(const Decoder decoder, FindDecoder(op.String("input_encoding")));
  return MapStrings(op, [&](absl::string_view text, TextWriter& out) {
    Characters characters;
    KILN_RETURN_IF_ERROR(characters.Append(text, decoder, policy));
    AppendEncoded(characters.codes, op, out);
    return absl::OkStatus();
  });
}

absl::Status RunEncode(HostContext& op) {
  KILN_ASSIGN_OR_RETURN(const ErrorPolicy policy, ErrorPolicy::Of(op));
  KILN_ASSIGN_OR_RETURN(const auto splits, ReadRowSplits(op.Input(1), op.Input(0).size()));
  return OutputStrings(op, {std::ssize(splits) - 1}, [&](int64_t row, TextWriter& out) {
    std::vector<int64_t> codes;
    for (int64_t i = splits[row]; i < splits[row + 1]; ++i) {
      const auto code = static_cast<int32_t>(op.Input(0).IntAt(i));
      const bool bad = !IsScalarValue(code);
      if (bad && policy.strict) return Invalid("%d is not the code of a character", code);
      if (!bad || !policy.ignore) codes.push_back(bad ? policy.replacement : code);
    }
    AppendEncoded(codes, op, out);
    return absl::OkStatus();
  });
}

bool IsCased(int32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT) ||
         utf8proc_tolower(code) != code || utf8proc_toupper(code) != code || code == U'ª' ||
         code == U'º';
}

bool IsCaseIgnorable(int32_t code) {
  constexpr std::u32string_view kInsideWords =
      U"'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a";
  constexpr utf8proc_category_t kCategories[] = {UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME,
                                                 UTF8PROC_CATEGORY_CF, UTF8PROC_CATEGORY_LM,
                                                 UTF8PROC_CATEGORY_SK};
  return std::ranges::count(kCategories, utf8proc_category(code)) > 0 ||
         std::ranges::count(kInsideWords, code) > 0;
}

template <typename Iterator>
bool StartsWithCased(const Iterator& begin, const Iterator& end) {
  const Iterator first = std::find_if_not(begin, end, IsCaseIgnorable);
  return first != end && IsCased(*first);
}

// utf8proc maps one character to one. Unicode's full lower case has two more rules.
void AppendLower(const std::vector<int64_t>& codes, TextWriter& out) {
  for (auto at = codes.begin(); at != codes.end(); ++at) {
    const bool final_sigma = *at == U'Σ' && !StartsWithCased(at + 1, codes.end()) &&
                             StartsWithCased(std::make_reverse_iterator(at), codes.rend());
    AppendUtf8(final_sigma ? U'ς' : utf8proc_tolower(*at), out);
    if (*at == U'İ') AppendUtf8(0x307, out);  // It keeps its dot.
  }
}

// The letters whose upper case is longer, such as ß, are those that fold to several.
void AppendUpper(const std::vector<int64_t>& codes, TextWriter& out) {
  for (const int64_t code : codes) {
    int32_t parts[4];
    int boundary = 0;
    auto count =
        utf8proc_decompose_char(code, parts, std::size(parts), UTF8PROC_CASEFOLD, &boundary);
    if (count <= 1 || utf8proc_category(code) == UTF8PROC_CATEGORY_LU) {
      count = 1;
      parts[0] = code;
    }
    for (const int32_t part : absl::MakeSpan(parts, count)) AppendUtf8(utf8proc_toupper(part), out);
  }
}

template <auto kMapAscii, auto kAppendMapped>
absl::Status RunCase(HostContext& op) {
  const bool ascii = op.String("encoding").empty();
  return MapStrings(op, [&](absl::string_view text, TextWriter& out) {
    if (ascii) {
      out.Append(kMapAscii(text));
      return absl::OkStatus();
    }
    Characters characters;  // TensorFlow hands ICU a C string, which ends at a NUL.
    KILN_RETURN_IF_ERROR(characters.Append(text.substr(0, text.find('\0')), FirstUtf8Character,
                                           {.replacement = kReplacement}));
    kAppendMapped(characters.codes, out);
    return absl::OkStatus();
  });
}

std::string AsciiLower(absl::string_view text) { return absl::AsciiStrToLower(text); }
std::string AsciiUpper(absl::string_view text) { return absl::AsciiStrToUpper(text); }

#define KILN_ERROR_ATTRS \
  "errors: 'strict'|'replace'|'ignore' = 'replace'; replacement_char: int = 65533; "
#define KILN_INPUT_ATTRS "input_encoding: string; replace_control_characters: bool = false; "
#define KILN_OUTPUT_ATTRS "output_encoding: 'UTF-8'|'UTF-16-BE'|'UTF-32-BE'; "
constexpr char kDecode[] = KILN_INPUT_ATTRS KILN_ERROR_ATTRS "Tsplits: {index} = int64";
constexpr char kMapArgs[] = "input: string -> output: string";

constexpr OpDef kOps[] = {
    {"StringLower", kMapArgs, "encoding: ''|'utf-8' = ''", RunCase<AsciiLower, AppendLower>},
    {"StringUpper", kMapArgs, "encoding: ''|'utf-8' = ''", RunCase<AsciiUpper, AppendUpper>},
    {"UnicodeDecode", "input: string -> row_splits: Tsplits, char_values: int32", kDecode,
     RunDecode},
    {"UnicodeDecodeWithOffsets",
     "input: string -> row_splits: Tsplits, char_values: int32, char_to_byte_starts: int64",
     kDecode, RunDecode},
    {"UnicodeEncode", "input_values: int32 rank 1, input_splits: Tsplits -> output: string",
     KILN_OUTPUT_ATTRS KILN_ERROR_ATTRS "Tsplits: {index} = int64", RunEncode},
    {"UnicodeTranscode", kMapArgs, KILN_INPUT_ATTRS KILN_OUTPUT_ATTRS KILN_ERROR_ATTRS,
     RunTranscode},
};

}  // namespace

OpTable UnicodeOps() { return kOps; }

}  // namespace kiln
