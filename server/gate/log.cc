#include "server/gate/log.h"

#include <atomic>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* kLevels[] = {"info", "warning", "error"};

std::atomic<LogFormat> chosen_format = LogFormat::kText;

std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

Json ValueOf(const LogField& field) {
  return std::visit([](const auto& value) { return Json(value); }, field.value);
}

}  // namespace

void SetLogFormat(LogFormat format) { chosen_format = format; }

void Log(Severity severity, absl::string_view message, std::initializer_list<LogField> fields) {
  const char* level = kLevels[static_cast<int>(severity)];
  std::string line;
  if (chosen_format == LogFormat::kJson) {
    Json event = {{"time", absl::FormatTime("%FT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone())},
                  {"level", level},
                  {"message", std::string(message)}};
    for (const LogField& field : fields) event[field.key] = ValueOf(field);
    line = Dump(event);
  } else {
    line = absl::StrCat("kilnd: ", severity == Severity::kInfo ? "" : absl::StrCat(level, ": "),
                        message);
    for (const LogField& field : fields) {
      absl::StrAppend(&line, " ", field.key, "=", Dump(ValueOf(field)));
    }
  }
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace kiln
