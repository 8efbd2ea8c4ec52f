// How a failed `check` becomes a status, the same on every device.
#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "compiler/ir/graph.h"

namespace kiln {

// The check's code and message, with `details` filled in and its origin attached.
absl::Status CheckFailure(const Node& check, absl::Span<const Tensor> details);

// The origin of the check behind `status`, or kNoOrigin.
Origin OriginOf(const absl::Status& status);

}  // namespace kiln
