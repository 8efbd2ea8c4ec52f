#include "formats/rows/json_cell.h"

#include <nlohmann/json.hpp>

#include "absl/strings/match.h"

namespace kiln {

absl::string_view JsonCellText(absl::string_view json, std::string& scratch) {
  if (json == "null") return {};
  if (!absl::StartsWith(json, "\"")) return json;
  if (!absl::StrContains(json, '\\')) return json.substr(1, json.size() - 2);
  const auto parsed = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!parsed.is_string()) return json;
  return scratch = parsed.get<std::string>();
}

bool FlattenJsonCell(absl::string_view json, std::vector<absl::string_view>& items) {
  constexpr absl::string_view kBetween = "[], \t\r\n";
  for (size_t at = 0; (at = json.find_first_not_of(kBetween, at)) != json.npos;) {
    if (json[at] == '{') return false;
    size_t end = at + 1;
    if (json[at] == '"') {
      while (end < json.size() && json[end] != '"') end += json[end] == '\\' ? 2 : 1;
      if (end++ >= json.size()) return false;
    } else {
      end = json.find_first_of(kBetween, at);
    }
    items.push_back(json.substr(at, end - at));
    at = end;
  }
  return true;
}

}  // namespace kiln
