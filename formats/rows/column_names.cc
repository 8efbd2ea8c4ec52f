#include "formats/rows/column_names.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"

namespace kiln {
namespace {

// "I13" is "I" and "13".
std::pair<absl::string_view, absl::string_view> SplitNumber(absl::string_view name) {
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  return {name.substr(0, digits), name.substr(digits)};
}

std::string Listed(absl::Span<const std::string> names) {
  constexpr size_t kShown = 12;
  std::string text;
  for (const std::string& name : names.subspan(0, kShown)) {
    absl::StrAppend(&text, text.empty() ? "\"" : ", \"",
                    absl::Utf8SafeCHexEscape(name.substr(0, 60)), "\"");
  }
  if (names.size() > kShown) absl::StrAppend(&text, " and ", names.size() - kShown, " more");
  return text;
}

bool MayGoWithout(const Field& field) {
  return field.optional || field.is_example ||
         (field.shape.dims && std::ranges::count(*field.shape.dims, 0) > 0);
}

}  // namespace

std::string FoldName(absl::string_view name) {
  utf8proc_uint8_t* mapped = nullptr;
  const auto size = utf8proc_map(
      reinterpret_cast<const utf8proc_uint8_t*>(name.data()), std::ssize(name), &mapped,
      static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD |
                                     UTF8PROC_IGNORE));
  std::string folded = size < 0 ? std::string(name) : std::string(mapped, mapped + size);
  std::free(mapped);
  std::erase_if(folded, [](char c) { return absl::ascii_isspace(c) || c == '_' || c == '-'; });
  return folded;
}

ColumnNames::ColumnNames(std::vector<std::string> names) : names_(std::move(names)) {
  for (int i = 0; i < names_.size(); ++i) {
    exact_[names_[i]].push_back(i);
    folded_[FoldName(names_[i])].push_back(i);
  }
}

const std::vector<int>* ColumnNames::Matches(absl::string_view name, bool exactly) const {
  if (const auto found = exact_.find(name); found != exact_.end()) return &found->second;
  if (exactly) return nullptr;
  const auto found = folded_.find(FoldName(name));
  return found == folded_.end() ? nullptr : &found->second;
}

absl::StatusOr<int> ColumnNames::Find(absl::string_view name) const {
  const std::vector<int>* matches = Matches(name, false);
  if (matches == nullptr) {
    return absl::NotFoundError(
        absl::StrFormat("there is no column \"%s\" among %s", name, Listed(names_)));
  }
  if (matches->size() == 1) return matches->front();
  const int a = (*matches)[0];
  const int b = (*matches)[1];
  return Invalid(R"("%s" could be column %d ("%s") or column %d ("%s"); rename one%s)", name, a + 1,
                 names_[a], b + 1, names_[b],
                 names_[a] == names_[b] ? "" : ", or give its exact name to --bind");
}

// An item is a name or a range. I1..I13 counts, wherever those columns are; any other range is the
// columns that lie from its first to its last.
absl::Status ColumnNames::AddItem(absl::string_view item, std::vector<int>& columns) const {
  const size_t dots = item.find("..");
  if (dots == absl::string_view::npos || Has(item)) {
    KILN_ASSIGN_OR_RETURN(columns.emplace_back(), Find(item));
    return absl::OkStatus();
  }
  const absl::string_view first = absl::StripAsciiWhitespace(item.substr(0, dots));
  const absl::string_view last = absl::StripAsciiWhitespace(item.substr(dots + 2));
  const auto [stem, digits] = SplitNumber(first);
  const auto [last_stem, last_digits] = SplitNumber(last);
  int from = 0;
  int to = 0;
  const bool counts = FoldName(stem) == FoldName(last_stem) && absl::SimpleAtoi(digits, &from) &&
                      absl::SimpleAtoi(last_digits, &to);
  if (!counts) {
    KILN_ASSIGN_OR_RETURN(from, Find(first));
    KILN_ASSIGN_OR_RETURN(to, Find(last));
  }
  if (from > to) return Invalid("the range %s runs backwards", item);
  for (int64_t i = from; i <= to; ++i) {
    KILN_ASSIGN_OR_RETURN(
        columns.emplace_back(),
        counts ? Find(absl::StrFormat("%s%0*d", stem, digits.size(), i)) : absl::StatusOr<int>(i));
  }
  return absl::OkStatus();
}

std::vector<std::string> ColumnNames::DefaultNames(absl::string_view name) const {
  for (const bool exactly : {true, false}) {
    for (const absl::string_view stem : {name, absl::StripSuffix(name, ":0")}) {
      if (Matches(stem, exactly) != nullptr) return {std::string(stem)};
      std::vector<std::string> numbered;
      while (Matches(absl::StrCat(stem, "_", numbered.size()), exactly) != nullptr) {
        numbered.push_back(absl::StrCat(stem, "_", numbered.size()));
      }
      if (!numbered.empty()) return numbered;
    }
  }
  return {};
}

absl::StatusOr<std::vector<int>> ColumnNames::Bind(const Field& field) const {
  std::vector<std::string> items = {field.columns};
  if (field.columns.empty()) {
    items = DefaultNames(field.name);
    if (items.empty() && !MayGoWithout(field)) {
      return absl::NotFoundError(absl::StrFormat("%s; name the input's columns with --bind %s=A,B",
                                                 Find(field.name).status().message(), field.name));
    }
  } else if (!Has(field.columns)) {
    items = absl::StrSplit(field.columns, ',');
    for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  }
  std::vector<int> columns;
  for (const std::string& item : items) {
    const absl::Status status = AddItem(item, columns);
    if (!status.ok()) return Annotate(status, absl::StrCat("input \"", field.name, "\""));
  }
  return columns;
}

absl::StatusOr<Dims> FlatRowDims(const Field& field, int64_t count) {
  if (!field.shape.dims) return count == 1 ? Dims{} : Dims{count};
  Dims dims = *field.shape.dims;
  const int64_t unknown = std::ranges::count(dims, -1);
  const int64_t known = std::abs(NumElements(dims));
  std::ranges::replace(dims, -1, known == 0 ? 0 : count / known);
  if (NumElements(dims) == count && (unknown < 2 || count == known)) return dims;
  if (unknown > 0) {
    return Invalid("%d values in a flat list do not give input \"%s\" its shape, %s", count,
                   field.name, Print(field.shape));
  }
  return Invalid("input \"%s\" takes %d value%s a row, not %d", field.name, known,
                 known == 1 ? "" : "s", count);
}

std::vector<std::string> OutputNames(absl::Span<const Column> columns) {
  std::vector<std::string> names(columns.size());
  absl::flat_hash_set<std::string> tensors;
  absl::flat_hash_set<std::string> stems;  // The NAME of each tensor that is called NAME_0.
  absl::flat_hash_set<std::string> vectors;
  const auto stem_of = [](absl::string_view name) {
    auto [stem, digits] = SplitNumber(name);
    return std::string(!digits.empty() && absl::ConsumeSuffix(&stem, "_") ? stem : name);
  };
  const auto clashes = [&](const std::string& name) {
    return tensors.contains(name) || vectors.contains(stem_of(name));
  };
  for (size_t i = columns.size(); i-- > 0;) {
    if (columns[i].kind != Column::Kind::kTensor) continue;
    const bool is_vector = NumElements(DimSpan(columns[i].values.dims()).subspan(1)) != 1;
    std::string& name = names[i] = columns[i].name;
    while (clashes(name) || (is_vector && stems.contains(name))) name.insert(0, "input_");
    tensors.insert(name);
    stems.insert(stem_of(name));
    if (is_vector) vectors.insert(name);
  }
  absl::flat_hash_map<std::string, int> repeats;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].kind == Column::Kind::kTensor) continue;
    std::string name = columns[i].name;
    while (clashes(name)) name.insert(0, "input_");
    names[i] = name;
    while (tensors.contains(names[i]) || !repeats.try_emplace(names[i], 0).second) {
      names[i] = absl::StrCat(name, ".", ++repeats[name]);
    }
  }
  return names;
}

std::vector<std::string> DistinctNames(absl::Span<const Column> columns) {
  std::vector<std::string> names(columns.size());
  absl::flat_hash_set<std::string> taken;
  for (size_t i = columns.size(); i-- > 0;) {
    names[i] = columns[i].name;
    while (!taken.insert(names[i]).second) names[i].insert(0, "input_");
  }
  return names;
}

}  // namespace kiln
