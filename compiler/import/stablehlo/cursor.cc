#include "compiler/import/stablehlo/cursor.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/footprint.h"
#include "base/status.h"

namespace kiln::hlo {
namespace {

bool IsWordPart(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$' || c == '.'; }
bool Opens(char c) { return c == '(' || c == '[' || c == '{' || c == '<'; }
bool Closes(char c) { return c == ')' || c == ']' || c == '}' || c == '>'; }

}  // namespace

std::string Excerpt(absl::string_view text) {
  constexpr size_t kLongest = 60;
  return absl::StrCat("\"", absl::CEscape(text.substr(0, kLongest)),
                      text.size() > kLongest ? "...\"" : "\"");
}

std::string Source::Where(const char* at) {
  const size_t offset = at - text_.data();
  if (offset < counted_) {
    counted_ = line_start_ = 0;
    line_ = 1;
  }
  const absl::string_view before = text_.substr(0, offset);
  for (size_t end = before.find('\n', counted_); end != absl::string_view::npos;
       end = before.find('\n', end + 1)) {
    line_start_ = end + 1;
    ++line_;
  }
  counted_ = offset;
  return absl::StrCat("line ", line_, ", column ", offset - line_start_ + 1);
}

void Source::Fail(const char* at, const absl::Status& error) {
  if (ok() && !error.ok()) status_ = Annotate(error, Where(at));
}

absl::string_view Cursor::Rest() {
  if (!source_.ok()) Take(rest_.size());
  while (!rest_.empty() && (absl::ascii_isspace(rest_[0]) || absl::StartsWith(rest_, "//"))) {
    Take(rest_[0] == '/' ? rest_.find('\n') : 1);
  }
  return rest_;
}

absl::string_view Cursor::Take(size_t size) {
  const absl::string_view taken = rest_.substr(0, size);
  rest_.remove_prefix(taken.size());
  return taken;
}

bool Cursor::Sees(absl::string_view start) { return absl::StartsWith(Rest(), start); }

bool Cursor::Try(absl::string_view token) {
  if (!Sees(token)) return false;
  if (IsWordPart(token.back()) && rest_.size() > token.size() && IsWordPart(rest_[token.size()]))
    return false;
  Take(token.size());
  return true;
}

void Cursor::Expect(absl::string_view token) {
  if (!Try(token)) Expected(Excerpt(token));
}

void Cursor::Expected(absl::string_view what) {
  if (!source_.ok()) return;
  const absl::string_view line =
      Rest().substr(0, std::min<size_t>(Rest().find_first_of("\r\n"), 20));
  const bool is_cut = here() == source_.text().data() + source_.text().size();
  Fail(Invalid("expected %s, got %s", what,
               is_cut    ? "the end of the text"
               : AtEnd() ? "no more"
                         : Excerpt(line)));
}

absl::string_view Cursor::Word() {
  if (Peek() == '"') return String();
  // What is read is kept, at several times its size.
  if (++steps_ % 1024 == 0) Fail(CheckFootprint());
  return Take(std::ranges::find_if_not(rest_, IsWordPart) - rest_.begin());
}

absl::string_view Cursor::String() {
  Expect("\"");
  for (size_t end = rest_.find('"'); source_.ok() && end != absl::string_view::npos;
       end = rest_.find('"', end + 1)) {
    size_t slashes = 0;
    while (slashes < end && rest_[end - slashes - 1] == '\\') ++slashes;
    if (slashes % 2 == 0) return Take(end + 1).substr(0, end);
  }
  if (source_.ok()) source_.Fail(rest_.data() - 1, Invalid("this string has no end"));
  return Take(0);
}

absl::string_view Cursor::Number() {
  size_t size = Peek() == '-' || Peek() == '+' ? 1 : 0;
  const auto is_exponents_sign = [&] {
    return (rest_[size] == '-' || rest_[size] == '+') && size > 0 &&
           absl::ascii_tolower(rest_[size - 1]) == 'e';
  };
  while (size < rest_.size() && (IsWordPart(rest_[size]) || is_exponents_sign())) ++size;
  if (size == 0) Expected("a number");
  return Take(size);
}

int64_t Cursor::Integer() {
  int64_t value = 0;
  const char* start = here();
  const auto [end, error] = std::from_chars(start, start + rest_.size(), value);
  if (error != std::errc()) Expected("an integer of 64 bits");
  Take(end - start);
  return value;
}

void Cursor::Step() {
  if (Peek() == '"' || IsWordPart(Peek())) {
    Word();
  } else if (!Try("->")) {
    Take(1);
  }
}

absl::string_view Cursor::Item() {
  const char* start = here();
  if (AtEnd() || Closes(Peek())) Expected("a value");
  int64_t depth = 0;
  while (!AtEnd()) {
    depth += static_cast<int>(Opens(rest_[0])) - static_cast<int>(Closes(rest_[0]));
    Step();
    if (depth == 0) return {start, static_cast<size_t>(rest_.data() - start)};
  }
  source_.Fail(start, Invalid("this bracket is never closed"));
  return {start, 0};
}

absl::string_view Cursor::ItemsUntil(absl::string_view stops) {
  const absl::string_view first = Item();
  absl::string_view last = first;
  while (!AtEnd() && !Closes(Peek()) && !absl::StrContains(stops, Peek())) last = Item();
  return {first.data(), static_cast<size_t>(last.data() + last.size() - first.data())};
}

void Cursor::List(absl::string_view close, absl::FunctionRef<void()> element) {
  if (Try(close)) return;
  element();
  while (Try(",")) element();
  Expect(close);
}

}  // namespace kiln::hlo
