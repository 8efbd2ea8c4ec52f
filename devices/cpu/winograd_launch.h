// Another schedule for a dot that is a 3x3 convolution with constant weights.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "devices/cpu/launch.h"

namespace kiln {

struct WinogradPlan {
  int m;  // Results along each side of a tile.
  int64_t images;
  int64_t height;  // Of the results.
  int64_t width;
  int64_t channels;
  int64_t panels;
  // Of the input, in bytes.
  int64_t image_step;
  int64_t line_step;
  int64_t pixel_step;
  Tensor weights;  // As the dot has them: [panels, 3, 3, channels, panel width].
};

// Nothing if the kernel is no such convolution, or would be no faster.
std::optional<WinogradPlan> PlanWinograd(const Graph& graph, const Kernel& kernel,
                                         const Target& target);

// From `plan.weights` to the `transformed` of NewWinogradLaunch.
absl::StatusOr<Graph> WinogradRecipe(const WinogradPlan& plan);

std::unique_ptr<Launch> NewWinogradLaunch(const Kernel& kernel, WinogradPlan plan,
                                          Tensor transformed, LaunchContext context);

}  // namespace kiln
