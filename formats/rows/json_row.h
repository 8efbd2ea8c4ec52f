// One row of JSON Lines, and strings in JSON.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "base/shape.h"

namespace kiln {

inline constexpr int kMaxJsonDepth = 100;

// Anything but a list.
struct JsonLeaf {
  enum Kind : uint8_t { kNull, kLiteral, kString, kObject };

  Kind kind;
  absl::string_view text;  // A string's is unescaped; others are as typed.
};

struct JsonMember {
  absl::string_view key;
  absl::string_view typed;  // Its value, in the row's own bytes.
  Dims dims;                // Of nested lists, unless they are ragged.
  bool ragged = false;
  size_t first_leaf = 0;
  size_t leaf_count = 0;
};

// Keeps its memory from row to row. It takes Python's bare NaN, Infinity and -Infinity as numbers.
class JsonRowParser {
 public:
  JsonRowParser();
  ~JsonRowParser();

  // `row` must be one of a TextBlock, for its padding. The results last until the next call.
  absl::Status Parse(absl::string_view row);
  const std::vector<JsonMember>& members() const;
  absl::Span<const JsonLeaf> leaves(const JsonMember& member) const;

 private:
  class Walker;
  const std::unique_ptr<Walker> walker_;
};

bool IsUtf8(absl::string_view text);

// `text` must be UTF-8.
void AppendJsonString(absl::string_view text, std::string& out);
// The text of a valid JSON string.
std::string TextOfJson(absl::string_view json);

// Bytes that are not text are written {"b64":"..."}, as TensorFlow Serving writes them.
std::string JsonOfBytes(absl::string_view bytes);
std::optional<std::string> BytesOfJson(absl::string_view json);

}  // namespace kiln
