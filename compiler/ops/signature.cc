#include "compiler/ops/signature.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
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
absl::string_view Inside(absl::string_view text) { return text.substr(1, text.size() - 2); }

DType DTypeNamed(absl::string_view name) {
  const DType dtype = ParseDType(name).value_or(DType::kInvalid);
  KILN_CHECK(dtype != DType::kInvalid);
  return dtype;
}

bool IsAny(DType dtype) { return SizeOf(dtype) > 0; }
bool IsIndex(DType dtype) { return dtype == DType::kI32 || dtype == DType::kI64; }

std::vector<DType> ParseDTypeSet(absl::string_view text) {
  constexpr std::pair<const char*, bool (*)(DType)> kGroups[] = {
      {"any", IsAny},      {"complex", IsComplex}, {"numeric", IsNumeric}, {"floats", IsFloat},
      {"ints", IsInteger}, {"signed", IsSigned},   {"index", IsIndex},
  };
  std::vector<DType> dtypes;
  for (absl::string_view name : SplitList(text, ",")) {
    const auto* group = std::ranges::find_if(kGroups, [&](auto& row) { return name == row.first; });
    if (group == std::end(kGroups)) {
      dtypes.push_back(DTypeNamed(name));
      continue;
    }
    for (uint8_t number = 0; DType{number} != DType::kToken; ++number) {
      if (group->second(DType{number})) dtypes.push_back(DType{number});
    }
  }
  return dtypes;
}

Attr KindNamed(absl::string_view name) {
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
  KILN_CHECK(kind != std::end(kinds));
  return kind->second;
}

// Each reads a default of one kind.
void Read(absl::string_view text, bool& value) { KILN_CHECK(absl::SimpleAtob(text, &value)); }
void Read(absl::string_view text, int64_t& value) { KILN_CHECK(absl::SimpleAtoi(text, &value)); }
void Read(absl::string_view text, float& value) { KILN_CHECK(absl::SimpleAtof(text, &value)); }
void Read(absl::string_view text, std::string& value) { value = std::string(Inside(text)); }
void Read(absl::string_view text, DType& value) { value = DTypeNamed(text); }
void Read(absl::string_view text, auto& /*unknown_shape*/) { KILN_CHECK(text == "?"); }
template <typename T>
void Read(absl::string_view text, std::vector<T>& values) {
  for (absl::string_view piece : SplitList(Inside(text), ",")) {
    T value{};
    Read(piece, value);
    values.push_back(value);
  }
}

AttrSpec ParseAttr(absl::string_view text) {
  const Pieces sides = Split(text, "=");
  const Pieces declaration = Split(sides[0], ":");
  KILN_CHECK(declaration.size() == 2);
  AttrSpec spec{.name = std::string(declaration[0])};
  const absl::string_view kind = declaration[1];
  if (absl::StartsWith(kind, "{")) {
    spec.kind = DType::kInvalid;
    spec.dtypes = ParseDTypeSet(Inside(kind));
  } else if (absl::StartsWith(kind, "'")) {
    spec.kind = std::string();
    for (absl::string_view choice : Split(kind, "|")) spec.choices.emplace_back(Inside(choice));
  } else {
    spec.kind = KindNamed(kind);
  }
  if (sides.size() > 1) {
    std::visit([&](auto& value) { Read(sides[1], value); }, spec.default_value.emplace(spec.kind));
  }
  return spec;
}

RankRange ParseRank(absl::string_view text) {
  RankRange rank;
  const bool open = absl::ConsumeSuffix(&text, "+");
  const Pieces ends = Split(text, "-");
  KILN_CHECK(absl::SimpleAtoi(ends.front(), &rank.min) &&
             (open || absl::SimpleAtoi(ends.back(), &rank.max)));
  return rank;
}

std::vector<ArgSpec> ParseArgs(absl::string_view text, const std::vector<AttrSpec>& attrs) {
  const auto is_attr = [&](absl::string_view name) {
    return std::ranges::any_of(attrs, [&](const AttrSpec& attr) { return attr.name == name; });
  };
  std::vector<ArgSpec> args;
  for (absl::string_view arg : SplitList(text, ",")) {
    ArgSpec& spec = args.emplace_back();
    if (absl::ConsumePrefix(&arg, "const ")) {
      spec.use = InputUse::kConstant;
    } else if (absl::ConsumePrefix(&arg, "shape ")) {
      spec.use = InputUse::kShape;
    }
    spec.is_ref = absl::ConsumePrefix(&arg, "ref ");
    const Pieces declaration = Split(arg, ":");
    KILN_CHECK(declaration.size() == 2);
    const Pieces type_and_rank = Split(declaration[1], " rank ");
    if (type_and_rank.size() == 2) spec.rank = ParseRank(type_and_rank[1]);
    spec.name = std::string(declaration[0]);
    const Pieces factors = Split(type_and_rank[0], "*");
    if (factors.size() == 2) {
      KILN_CHECK(is_attr(factors[0]));
      spec.count_attr = std::string(factors[0]);
    }
    if (is_attr(factors.back())) {
      spec.type_attr = std::string(factors.back());
    } else {
      spec.dtype = DTypeNamed(factors.back());
    }
  }
  return args;
}

}  // namespace

OpSignature ParseSignature(const OpDef& def) {
  OpSignature signature;
  for (absl::string_view attr : SplitList(def.attrs, ";"))
    signature.attrs.push_back(ParseAttr(attr));
  const Pieces sides = Split(def.args, "->");
  KILN_CHECK(sides.size() == 2);
  signature.inputs = ParseArgs(sides[0], signature.attrs);
  signature.outputs = ParseArgs(sides[1], signature.attrs);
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
