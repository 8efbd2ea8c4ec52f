#include "compiler/ops/signature.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/quantized.h"
#include "base/status.h"

namespace kiln {
namespace {

using Pieces = std::vector<absl::string_view>;

Pieces Split(absl::string_view text, absl::string_view separator) {
  Pieces pieces = absl::StrSplit(text, separator);
  for (absl::string_view& piece : pieces) piece = absl::StripAsciiWhitespace(piece);
  return pieces;
}

Pieces SplitList(absl::string_view text, absl::string_view separator) {
  Pieces pieces = Split(text, separator);
  std::erase(pieces, "");
  return pieces;
}

// The text between a pair of brackets or quotes.
std::optional<absl::string_view> Inside(absl::string_view text, absl::string_view pair) {
  if (text.size() < 2 || text.front() != pair[0] || text.back() != pair[1]) return std::nullopt;
  return text.substr(1, text.size() - 2);
}

// Each Read says whether the text was well formed.

bool Read(absl::string_view text, DType& value) {
  value = ParseDType(text).value_or(DType::kInvalid);
  return SizeOf(value) > 0;
}

bool IsAny(DType dtype) { return SizeOf(dtype) > 0; }
bool IsIndex(DType dtype) { return dtype == DType::kI32 || dtype == DType::kI64; }

bool ReadDTypeSet(absl::string_view text, std::vector<DType>& dtypes) {
  constexpr std::pair<const char*, bool (*)(DType)> kGroups[] = {
      {"any", IsAny},      {"complex", IsComplex},     {"numeric", IsNumeric},
      {"floats", IsFloat}, {"ints", IsInteger},        {"signed", IsSigned},
      {"index", IsIndex},  {"quantized", IsQuantized},
  };
  for (absl::string_view name : SplitList(text, ",")) {
    const auto* group = std::ranges::find_if(kGroups, [&](auto& row) { return name == row.first; });
    if (group == std::end(kGroups)) {
      if (!Read(name, dtypes.emplace_back())) return false;
      continue;
    }
    for (uint8_t number = 0; DType{number} != DType::kToken; ++number) {
      const DType dtype{number};
      const bool is_named = !IsQuantized(dtype) || name == "any" || name == "quantized";
      if (is_named && group->second(dtype)) dtypes.push_back(dtype);
    }
  }
  return !dtypes.empty();
}

bool ReadKind(absl::string_view name, Attr& value) {
  const std::pair<const char*, Attr> kinds[] = {
      {"bool", false},
      {"int", int64_t{0}},
      {"float", 0.0F},
      {"string", std::string()},
      {"shape", PartialShape()},
      {"tensor", Tensor()},
      {"ints", std::vector<int64_t>()},
      {"floats", std::vector<float>()},
      {"strings", std::vector<std::string>()},
      {"types", std::vector<DType>()},
      {"shapes", std::vector<PartialShape>()},
      {"func", FunctionRef()},
      {"funcs", std::vector<FunctionRef>()},
  };
  const auto* kind = std::ranges::find_if(kinds, [&](auto& row) { return name == row.first; });
  if (kind != std::end(kinds)) value = kind->second;
  return kind != std::end(kinds);
}

// Defaults.
bool Read(absl::string_view text, bool& value) { return absl::SimpleAtob(text, &value); }
bool Read(absl::string_view text, int64_t& value) { return absl::SimpleAtoi(text, &value); }
bool Read(absl::string_view text, float& value) { return absl::SimpleAtof(text, &value); }
bool Read(absl::string_view text, PartialShape& /*unknown*/) { return text == "?"; }
bool Read(absl::string_view /*text*/, auto& /*has_no_default*/) { return false; }
bool Read(absl::string_view text, std::string& value) {
  value = std::string(Inside(text, "''").value_or(""));
  return Inside(text, "''").has_value();
}
template <typename T>
bool Read(absl::string_view text, std::vector<T>& values) {
  const std::optional<absl::string_view> list = Inside(text, "[]");
  return list && std::ranges::all_of(SplitList(*list, ","), [&](absl::string_view piece) {
           T value{};
           const bool read = Read(piece, value);
           values.push_back(value);
           return read;
         });
}

bool ReadAttr(absl::string_view text, AttrSpec& spec) {
  const Pieces sides = Split(text, "=");
  const Pieces declaration = Split(sides[0], ":");
  if (sides.size() > 2 || declaration.size() != 2) return false;
  spec.name = std::string(declaration[0]);
  const absl::string_view kind = declaration[1];
  if (const std::optional<absl::string_view> set = Inside(kind, "{}")) {
    spec.kind = DType::kInvalid;
    if (!ReadDTypeSet(*set, spec.dtypes)) return false;
  } else if (absl::StartsWith(kind, "'")) {
    spec.kind = std::string();
    for (absl::string_view choice : Split(kind, "|")) {
      if (!Read(choice, spec.choices.emplace_back())) return false;
    }
  } else if (!ReadKind(kind, spec.kind)) {
    return false;
  }
  return sides.size() == 1 || std::visit([&](auto& value) { return Read(sides[1], value); },
                                         spec.default_value.emplace(spec.kind));
}

bool ReadRank(absl::string_view text, RankRange& rank) {
  const bool open = absl::ConsumeSuffix(&text, "+");
  const Pieces ends = Split(text, "-");
  return absl::SimpleAtoi(ends.front(), &rank.min) &&
         (open || absl::SimpleAtoi(ends.back(), &rank.max));
}

template <typename Kind>
bool Declares(const std::vector<AttrSpec>& attrs, absl::string_view name) {
  const auto attr = std::ranges::find(attrs, name, &AttrSpec::name);
  return attr != attrs.end() && std::holds_alternative<Kind>(attr->kind);
}

bool ReadArg(absl::string_view text, const std::vector<AttrSpec>& attrs, ArgSpec& spec) {
  if (absl::ConsumePrefix(&text, "const ")) {
    spec.use = InputUse::kConstant;
  } else if (absl::ConsumePrefix(&text, "shape ")) {
    spec.use = InputUse::kShape;
  }
  spec.is_ref = absl::ConsumePrefix(&text, "ref ");
  const Pieces declaration = Split(text, ":");
  if (declaration.size() != 2) return false;
  const Pieces type_and_rank = Split(declaration[1], " rank ");
  if (type_and_rank.size() == 2 && !ReadRank(type_and_rank[1], spec.rank)) return false;
  spec.name = std::string(declaration[0]);
  const Pieces factors = Split(type_and_rank[0], "*");
  if (factors.size() > 1) {
    if (factors.size() > 2 || !Declares<int64_t>(attrs, factors[0])) return false;
    spec.count_attr = std::string(factors[0]);
  }
  if (!Declares<DType>(attrs, factors.back()) &&
      !Declares<std::vector<DType>>(attrs, factors.back())) {
    return Read(factors.back(), spec.dtype);
  }
  spec.type_attr = std::string(factors.back());
  return true;
}

}  // namespace

absl::StatusOr<OpSignature> ParseSignature(const OpDef& def) {
  OpSignature signature;
  for (absl::string_view attr : SplitList(def.attrs, ";")) {
    if (!ReadAttr(attr, signature.attrs.emplace_back()))
      return Invalid("the attribute \"%s\" is malformed", attr);
  }
  const Pieces sides = Split(def.args, "->");
  if (sides.size() != 2) return Invalid("expected one -> in \"%s\"", def.args);
  for (const auto& [side, args] :
       {std::pair(sides[0], &signature.inputs), {sides[1], &signature.outputs}}) {
    for (absl::string_view arg : SplitList(side, ",")) {
      if (ReadArg(arg, signature.attrs, args->emplace_back())) continue;
      return Invalid("the argument \"%s\" is malformed, or its type is not declared", arg);
    }
  }
  return signature;
}

absl::Status CheckRank(absl::string_view name, RankRange rank, const TensorType& type) {
  if (type.rank() >= rank.min && type.rank() <= rank.max) return absl::OkStatus();
  const std::string wanted = rank.min == rank.max   ? absl::StrCat(rank.min)
                             : rank.max == kMaxRank ? absl::StrCat("at least ", rank.min)
                             : rank.min == 0        ? absl::StrCat("at most ", rank.max)
                                                    : absl::StrCat(rank.min, " to ", rank.max);
  return Invalid("expected %s to have rank %s, got %s", name, wanted, Print(type));
}

std::string KindName(const Attr& attr) {
  constexpr const char* kNames[] = {
      "bool",           "int",
      "float",          "string",
      "type",           "shape",
      "tensor",         "empty list",
      "list of bools",  "list of ints",
      "list of floats", "list of strings",
      "list of types",  "list of shapes",
      "function",       "list of functions",
      "placeholder",    "unreadable value",
  };
  static_assert(std::size(kNames) == std::variant_size_v<Attr>);
  return kNames[attr.index()];
}

}  // namespace kiln
