// A page that draws a program: its nodes by name scope, device and cluster, and its kernels' times.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/profiler.h"
#include "server/engine/program.h"

namespace kiln {

using KernelTimes = absl::StatusOr<std::vector<ProfileRow>>;  // Or why there are none.

// Runs the program a few times.
KernelTimes TimeKernels(const Program& program, absl::Span<const Tensor> feeds,
                        std::function<absl::Status()> interrupted = {});

std::string GraphPage(const std::string& title, const Program& program,
                      absl::Span<const DeviceName> devices, const KernelTimes& times);

}  // namespace kiln
