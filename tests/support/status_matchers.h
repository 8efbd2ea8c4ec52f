// Matchers and macros for absl::Status and absl::StatusOr.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "base/status.h"

namespace kiln {

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

MATCHER(IsOk, "is OK") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

MATCHER_P(StatusIs, code, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).code() == code;
}

// Matches a failure with `code` whose message contains `text`.
MATCHER_P2(StatusIs, code, text, "") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).code() == code &&
         StatusOf(arg).message().find(text) != absl::string_view::npos;
}

}  // namespace kiln

#define ASSERT_OK_AND_ASSIGN(target, expression) \
  ASSERT_OK_AND_ASSIGN_VIA(KILN_JOIN(kiln_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `result` and `target` are declarations.
#define ASSERT_OK_AND_ASSIGN_VIA(result, target, expression) \
  auto result = (expression);                                \
  ASSERT_TRUE(result.ok()) << result.status();               \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
