#include "server/jobs/rejects.h"

#include <nlohmann/json.hpp>

#include "base/status.h"

namespace kiln {

using Json = nlohmann::ordered_json;

absl::Status BadRowError(const RowInput& input, const Reject& reject) {
  const bool is_text = input.format == RowFormat::kCsv || input.format == RowFormat::kJsonLines;
  return Invalid("%s, %s %d: %s (--skip-bad-rows sets such rows aside)", input.name,
                 is_text ? "line" : "row", reject.row, reject.reason);
}

std::string EncodeRejects(const RowInput& input, absl::Span<const Reject> rejects) {
  std::string lines;
  for (const Reject& reject : rejects) {
    Json line = {{"file", input.name}, {"row", reject.row}, {"reason", reject.reason}};
    if (!reject.text.empty()) line["text"] = reject.text;
    lines += line.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
  }
  return lines;
}

std::string ValidUtf8(absl::string_view text) {
  return Json::parse(Json(std::string(text)).dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace kiln
