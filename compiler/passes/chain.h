#pragma once

#include "compiler/passes/passes.h"
#include "compiler/passes/schedule.h"

namespace kiln {

// Joins kernels into chains where that is likely to save time. It changes no result.
void FormChains(KernelSchedule& schedule, const PassContext& context);

}  // namespace kiln
