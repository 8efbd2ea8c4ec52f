#include "server/pages/html.h"

#include <openssl/sha.h>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "server/pages/assets.h"

namespace kiln {

std::string EscapeHtml(absl::string_view text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string HtmlPage(absl::string_view title, absl::string_view style, absl::string_view body,
                     absl::string_view script) {
  unsigned char hash[SHA256_DIGEST_LENGTH];
  SHA256(reinterpret_cast<const unsigned char*>(script.data()), script.size(), hash);
  return absl::StrCat(
      "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
      "style-src 'unsafe-inline'; script-src 'sha256-",
      absl::Base64Escape({reinterpret_cast<const char*>(hash), sizeof(hash)}), "'\">\n<title>",
      EscapeHtml(title), "</title>\n<style>\n", kPageCss, style, "</style>\n<body>\n", body,
      script.empty() ? "" : absl::StrCat("<script>", script, "</script>\n"), "</body>\n</html>\n");
}

}  // namespace kiln
