#include "server/gate/errors.h"

#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "compiler/graph/op_graph.h"

namespace kiln {
namespace {

// gRPC allows 8 KiB of trailers, and may spend three bytes on a character.
constexpr size_t kMaxErrorBytes = 2560;

}  // namespace

std::string ErrorText(const absl::Status& status) {
  std::string text;
  for (const unsigned char c : status.message()) {
    if (absl::ascii_isprint(c) || c == '\n') {
      text += static_cast<char>(c);
    } else {
      absl::StrAppendFormat(&text, "\\%03o", c);
    }
  }
  // The middle goes: the start names the node, and the end often holds the cause, or the tag.
  constexpr absl::string_view kGap = " ... ";
  if (text.size() > kMaxErrorBytes) {
    text.replace(kMaxErrorBytes / 2, text.size() - kMaxErrorBytes + kGap.size(), kGap.data());
  }
  return text;
}

absl::Status WithNodeTag(const absl::Status& status) {
  const std::optional<std::string> node = BlamedNode(status);
  if (!node) return status;
  return {status.code(), absl::StrCat(status.message(), "\n [[{{node ", *node, "}}]]")};
}

absl::Time DeadlineAfter(int64_t timeout_ms) {
  return timeout_ms > 0 ? absl::Now() + absl::Milliseconds(timeout_ms) : absl::InfiniteFuture();
}

absl::Status CheckDeadline(absl::Time deadline) {
  if (absl::Now() < deadline) return absl::OkStatus();
  return absl::DeadlineExceededError("the run's deadline has passed");
}

}  // namespace kiln
