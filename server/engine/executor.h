#pragma once

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "base/tensor.h"
#include "server/engine/run_observer.h"
#include "server/engine/schedule.h"

namespace kiln {

// Runs each step once its inputs are ready. After the first error no step starts, and those under
// way are interrupted. Returns when all have ended.
absl::Status Execute(const Schedule& schedule, absl::Span<const Tensor> feeds,
                     const RunObserver& observer);

}  // namespace kiln
