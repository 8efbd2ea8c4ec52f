// Reads MLIR's text, or any stretch of it, a token at a time.
#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace kiln::hlo {

// A whole text, and the first error that was found in it.
class Source {
 public:
  explicit Source(absl::string_view text) : text_(text) {}

  absl::string_view text() const { return text_; }
  // "line 3, column 14". It is quick if `at` never goes back.
  std::string Where(const char* at);

  void Fail(const char* at, const absl::Status& error);
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }

 private:
  const absl::string_view text_;
  size_t counted_ = 0;  // The next two describe this offset.
  int64_t line_ = 1;
  size_t line_start_ = 0;
  absl::Status status_;
};

// Every method first skips spaces and comments. After an error, every cursor is at its end.
class Cursor {
 public:
  Cursor(Source& source, absl::string_view stretch) : source_(source), rest_(stretch) {}

  Source& source() const { return source_; }
  const char* here() { return Rest().data(); }
  bool AtEnd() { return Rest().empty(); }
  char Peek() { return AtEnd() ? '\0' : rest_[0]; }
  bool Sees(absl::string_view start);

  // A token that ends in a letter is not taken from the start of a longer word.
  bool Try(absl::string_view token);
  bool TryPrefix(absl::string_view start) { return Sees(start) && !Take(start.size()).empty(); }
  void Expect(absl::string_view token);
  void Expected(absl::string_view what);  // Fails, and says what came in its place.
  void Fail(const absl::Status& error) { source_.Fail(here(), error); }

  // Letters, digits, and any of `_$.`; or else a string. It may be empty.
  absl::string_view Word();
  absl::string_view String();  // Without its quotes, and still escaped.
  absl::string_view Number();  // Its text, with the sign.
  int64_t Integer();           // Decimal: it stops at an x.

  // One token, or all that a pair of brackets encloses.
  absl::string_view Item();
  // At least one item, up to a closing bracket or one of `stops`.
  absl::string_view ItemsUntil(absl::string_view stops);

  // Reads elements that are separated by commas, and then `close`.
  void List(absl::string_view close, absl::FunctionRef<void()> element);

 private:
  absl::string_view Rest();
  absl::string_view Take(size_t size);
  void Step();

  Source& source_;
  absl::string_view rest_;
  uint32_t steps_ = 0;
};

// Short, escaped and in quotes, for a message.
std::string Excerpt(absl::string_view text);

}  // namespace kiln::hlo
