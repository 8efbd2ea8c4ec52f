// The daemon's log: one line for each event, on standard error. Thread-safe.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <variant>

#include "absl/strings/string_view.h"

namespace kiln {

enum class Severity : uint8_t { kInfo, kWarning, kError };

enum class LogFormat : uint8_t {
  kText,  // kilnd: warning: slow request method="Predict" run_ms=1200.0
  kJson,  // An object with "time", "level", "message" and the fields.
};
void SetLogFormat(LogFormat format);

struct LogField {
  const char* key;
  std::variant<std::string, int64_t, double> value;
};

// Fields are quoted and escaped, so a client's text belongs in them and not in `message`.
void Log(Severity severity, absl::string_view message, std::initializer_list<LogField> fields = {});

}  // namespace kiln
