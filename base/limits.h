// The limits that an operator can set. Like the kernel's, they hold for the whole process.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"

namespace kiln {

enum class Limit : uint8_t {
  kMemoryBytes,
  kTensorBytes,
  kMessageBytes,
  kNodes,
  kRank,
  kNesting,
  kSessions,
  kIdleSeconds,
  kQueue,
  kCalls,
  kStallSeconds,
  kCompileSeconds,
  kGraphs,
  kPrograms,
  kPlans,
};

struct LimitInfo {
  Limit limit;
  const char* flag;
  const char* what;
  int64_t usual;  // 0: it follows from the machine's or the container's memory.
  int64_t most;
  absl::StatusCode code = absl::StatusCode::kResourceExhausted;
};

absl::Span<const LimitInfo> AllLimits();

// These are thread-safe. A limit of 0 is the usual one.
int64_t LimitOf(Limit limit);
void SetLimit(Limit limit, int64_t value);

std::string PrintLimit(Limit limit);  // "the limit of 64 (--max-rank)"
// "`what` is over the limit of 64 (--max-rank)", under the limit's code.
absl::Status OverLimit(Limit limit, absl::string_view what);

}  // namespace kiln
