#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace kiln {

// Safe as an element's text, and inside an attribute's quotes.
std::string EscapeHtml(absl::string_view text);

// A page that loads nothing and runs no script but `script`. Only `title` is escaped here.
std::string HtmlPage(absl::string_view title, absl::string_view style, absl::string_view body,
                     absl::string_view script = "");

}  // namespace kiln
