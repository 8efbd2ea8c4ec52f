// Helpers for absl::Status.
#pragma once

#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/strings/string_view.h"

namespace kiln {

template <typename... Args>
absl::Status Invalid(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::InvalidArgumentError(absl::StrFormat(format, args...));
}

// Returns `status` with "`context`: " before its message. Code and payloads are kept.
absl::Status Annotate(const absl::Status& status, absl::string_view context);

[[noreturn]] void Die(const char* file, int line, const char* condition);

}  // namespace kiln

// Aborts on a broken invariant of our own. Bad input gets a status instead.
#define KILN_CHECK(condition) \
  ((condition) ? static_cast<void>(0) : ::kiln::Die(__FILE__, __LINE__, #condition))

#define KILN_RETURN_IF_ERROR(expression)                                                \
  do {                                                                                  \
    if (absl::Status kiln_status = (expression); !kiln_status.ok()) return kiln_status; \
  } while (false)

#define KILN_ASSIGN_OR_RETURN(target, expression) \
  KILN_ASSIGN_OR_RETURN_VIA(KILN_JOIN(kiln_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `result` and `target` are declarations.
#define KILN_ASSIGN_OR_RETURN_VIA(result, target, expression) \
  auto result = (expression);                                 \
  if (!result.ok()) return result.status();                   \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define KILN_JOIN(a, b) KILN_JOIN_EXPANDED(a, b)
#define KILN_JOIN_EXPANDED(a, b) a##b
