#include "formats/rows/json_row.h"

#include <simdjson.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "formats/rows/cell_values.h"
#include "formats/rows/conversion.h"
#include "formats/rows/row_cutter.h"
#include "formats/rows/text_fields.h"

namespace kiln {
namespace {

namespace ondemand = simdjson::ondemand;

static_assert(TextBlock::kPadding >= simdjson::SIMDJSON_PADDING);

absl::string_view View(std::string_view text) { return {text.data(), text.size()}; }

bool ConsumeDigits(absl::string_view& text) {
  const size_t count = std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin();
  text.remove_prefix(count);
  return count > 0;
}

// simdjson checks a number only as it converts it, and refuses large ones that may pass through.
bool IsLiteral(absl::string_view text) {
  if (text == "true" || text == "false" || text == "NaN") return true;
  absl::ConsumePrefix(&text, "-");
  if (!absl::ConsumePrefix(&text, "0") && !ConsumeDigits(text)) return text == "Infinity";
  if (absl::ConsumePrefix(&text, ".") && !ConsumeDigits(text)) return false;
  if (!absl::ConsumePrefix(&text, "e") && !absl::ConsumePrefix(&text, "E")) return text.empty();
  if (!absl::ConsumePrefix(&text, "-")) absl::ConsumePrefix(&text, "+");
  return ConsumeDigits(text) && text.empty();
}

absl::Status Check(simdjson::error_code error) {
  if (error == simdjson::SUCCESS) return absl::OkStatus();
  if (error == simdjson::UTF8_ERROR) return NotUtf8();
  return Invalid("it is not valid JSON: %s", error == simdjson::TAPE_ERROR
                                                 ? "a comma, colon, bracket or quote is amiss"
                                                 : simdjson::error_message(error));
}

}  // namespace

// Visits every value, as simdjson's on-demand parser checks only those that are visited.
class JsonRowParser::Walker {
 public:
  absl::Status Parse(absl::string_view row) {
    members.clear();
    leaves.clear();
    row = absl::StripAsciiWhitespace(row);
    if (!absl::StartsWith(row, "{") || !absl::EndsWith(row, "}")) {
      if (!IsUtf8(row) || absl::StrContains(row, '\0')) return NotUtf8();
      return Invalid("it is not one whole JSON object, as each line of JSON Lines must be%s",
                     absl::StartsWith(row, "[") ? "; `jq -c '.[]'` splits a list into lines" : "");
    }
    ondemand::object object;
    KILN_RETURN_IF_ERROR(Check(
        parser_.iterate(row.data(), row.size(), row.size() + TextBlock::kPadding).get(document_)));
    KILN_RETURN_IF_ERROR(Check(document_.get_object().get(object)));
    end_ = row.end();
    for (auto field : object) {
      std::string_view key;
      ondemand::value value;
      KILN_RETURN_IF_ERROR(Check(field.unescaped_key().get(key)));
      KILN_RETURN_IF_ERROR(Check(field.value().get(value)));
      JsonMember& member = members.emplace_back(JsonMember{.key = View(key)});
      member.first_leaf = leaves.size();
      const char* begin = value.raw_json_token().data();
      rank_ = -1;
      const absl::Status status = Visit(value, 0, &member);
      if (!status.ok()) return InColumn(member.key, status);
      member.typed = TextFrom(begin);
      member.leaf_count = leaves.size() - member.first_leaf;
    }
    return Location() == end_ ? absl::OkStatus() : Invalid("more follows its JSON object");
  }

  std::vector<JsonMember> members;
  std::vector<JsonLeaf> leaves;

 private:
  const char* Location() {
    const char* location = nullptr;
    return document_.current_location().get(location) == simdjson::SUCCESS ? location : end_;
  }

  // The text of the value that has just been visited.
  absl::string_view TextFrom(const char* begin) {
    const char* end = Location();
    return end > begin
               ? absl::StripTrailingAsciiWhitespace({begin, static_cast<size_t>(end - begin)})
               : token_;
  }

  // `member` is null inside an object, which is one leaf whatever it holds.
  absl::Status Visit(ondemand::value& value, int depth, JsonMember* member) {
    if (depth >= kMaxJsonDepth) return Invalid("it nests deeper than %d, the limit", kMaxJsonDepth);
    token_ = absl::StripTrailingAsciiWhitespace(View(value.raw_json_token()));
    JsonLeaf leaf{JsonLeaf::kLiteral, token_};
    if (token_ == "[") return VisitList(value, depth, member);
    if (token_ == "{") {
      KILN_RETURN_IF_ERROR(VisitObject(value, depth));
      leaf = {JsonLeaf::kObject, TextFrom(leaf.text.data())};
    } else if (absl::StartsWith(token_, "\"")) {
      std::string_view text;
      KILN_RETURN_IF_ERROR(Check(value.get_string().get(text)));
      leaf = {JsonLeaf::kString, View(text)};
    } else if (token_ == "null") {
      leaf.kind = JsonLeaf::kNull;
    } else if (!IsLiteral(token_)) {
      return Invalid("%s is not valid JSON", Quoted(token_));
    }
    if (member == nullptr) return absl::OkStatus();
    if (rank_ < 0) rank_ = depth;
    member->ragged |= rank_ != depth || member->dims.size() != depth;
    leaves.push_back(leaf);
    return absl::OkStatus();
  }

  absl::Status VisitList(ondemand::value& value, int depth, JsonMember* member) {
    ondemand::array list;
    KILN_RETURN_IF_ERROR(Check(value.get_array().get(list)));
    if (member != nullptr && member->dims.size() == depth) member->dims.push_back(-1);
    int64_t length = 0;
    for (auto item : list) {
      ondemand::value element;
      KILN_RETURN_IF_ERROR(Check(item.get(element)));
      KILN_RETURN_IF_ERROR(Visit(element, depth + 1, member));
      ++length;
    }
    if (member == nullptr) return absl::OkStatus();
    int64_t& extent = member->dims[depth];
    if (extent < 0) extent = length;
    member->ragged |= extent != length || (rank_ >= 0 && depth >= rank_);
    return absl::OkStatus();
  }

  absl::Status VisitObject(ondemand::value& value, int depth) {
    ondemand::object object;
    KILN_RETURN_IF_ERROR(Check(value.get_object().get(object)));
    for (auto field : object) {
      ondemand::value inner;
      KILN_RETURN_IF_ERROR(Check(field.unescaped_key().error()));
      KILN_RETURN_IF_ERROR(Check(field.value().get(inner)));
      KILN_RETURN_IF_ERROR(Visit(inner, depth + 1, nullptr));
    }
    return absl::OkStatus();
  }

  ondemand::parser parser_;
  ondemand::document document_;
  const char* end_ = nullptr;
  absl::string_view token_;  // The last to be visited.
  int rank_ = -1;            // The depth of the member's first leaf.
};

JsonRowParser::JsonRowParser() : walker_(std::make_unique<Walker>()) {}
JsonRowParser::~JsonRowParser() = default;

absl::Status JsonRowParser::Parse(absl::string_view row) { return walker_->Parse(row); }

const std::vector<JsonMember>& JsonRowParser::members() const { return walker_->members; }

absl::Span<const JsonLeaf> JsonRowParser::leaves(const JsonMember& member) const {
  return absl::MakeConstSpan(walker_->leaves).subspan(member.first_leaf, member.leaf_count);
}

bool IsUtf8(absl::string_view text) {
  return text.empty() || simdjson::validate_utf8(text.data(), text.size());
}

void AppendJsonString(absl::string_view text, std::string& out) {
  constexpr absl::string_view kSpecial = "\"\\\n\r\t";
  constexpr absl::string_view kLetters = "\"\\nrt";
  out += '"';
  for (const char c : text) {
    if (static_cast<unsigned char>(c) >= ' ' && c != '"' && c != '\\') {
      out += c;
    } else if (const size_t special = kSpecial.find(c); special != absl::string_view::npos) {
      out += {'\\', kLetters[special]};
    } else {
      absl::StrAppendFormat(&out, "\\u%04x", c);
    }
  }
  out += '"';
}

std::string TextOfJson(absl::string_view json) {
  if (!absl::StrContains(json, '\\')) return std::string(json.substr(1, json.size() - 2));
  simdjson::dom::parser parser;
  std::string_view text;
  const bool valid = parser.parse(json.data(), json.size()).get(text) == simdjson::SUCCESS;
  return std::string(valid ? View(text) : json);
}

std::string JsonOfBytes(absl::string_view bytes) {
  return absl::StrCat(R"({"b64":")", absl::Base64Escape(bytes), "\"}");
}

std::optional<std::string> BytesOfJson(absl::string_view json) {
  for (const absl::string_view token : {"{", "\"b64\"", ":"}) {
    if (!absl::ConsumePrefix(&json, token)) return std::nullopt;
    json = absl::StripLeadingAsciiWhitespace(json);
  }
  if (!absl::ConsumeSuffix(&json, "}")) return std::nullopt;
  json = absl::StripTrailingAsciiWhitespace(json);
  std::string bytes;
  const bool is_string = json.size() >= 2 && json.front() == '"' && json.back() == '"';
  if (!is_string || !absl::Base64Unescape(TextOfJson(json), &bytes)) return std::nullopt;
  return bytes;
}

}  // namespace kiln
