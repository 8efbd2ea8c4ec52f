// Errors as clients get them.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace kiln {

// The message, escaped to ASCII and cut to fit a call's trailers. Protobuf refuses a string that is
// not UTF-8, and gRPC drops a call whose trailers are too long; either would hide the error.
std::string ErrorText(const absl::Status& status);

// Adds the tag by which TensorFlow's client finds the op at fault, if `status` blames a node.
absl::Status WithNodeTag(const absl::Status& status);

// The time `timeout_ms` from now. Zero or less is no timeout.
absl::Time DeadlineAfter(int64_t timeout_ms);
absl::Status CheckDeadline(absl::Time deadline);

}  // namespace kiln
