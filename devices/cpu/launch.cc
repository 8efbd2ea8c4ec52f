#include "devices/cpu/launch.h"

#include "compiler/ir/cost.h"
#include "compiler/ir/typing.h"
#include "compiler/passes/reach.h"
#include "devices/cpu/dot_launch.h"
#include "devices/cpu/loop_emitter.h"

namespace kiln {

std::unique_ptr<Stage> NewStage(const Kernel& kernel, LoopOrder order, LaunchContext context) {
  if (kernel.panel_width > 0) return std::make_unique<DotLaunch>(kernel, context);
  return NewLoopLaunch(kernel, order, context);
}

double EstimateCycles(const Kernel& kernel, const Target& target) {
  double terms = 1;
  for (const Loop& loop : kernel.loops) {
    if (loop.role == LoopRole::kReduced) terms *= static_cast<double>(loop.extent);
  }
  if (IsOnBytes(kernel) && target.quad_dot != nullptr) terms /= kQuad;
  const std::vector<bool> inside = ReducedInstructions(kernel.body);
  double operations = kernel.panel_width > 0 ? terms : 0;  // For each result.
  for (size_t i = 0; i < kernel.body.size(); ++i) {
    const double repeats = !inside[i] ? 1 : kernel.panel_width > 0 ? 0 : terms;
    operations += repeats * ElementCost(kernel.body[i].prim, kernel.body[i].dtype);
  }
  constexpr int kOperationsPerCycle = 2;
  const int64_t columns = kernel.loops.empty() ? 1 : kernel.loops.back().extent;
  return static_cast<double>(CountResults(kernel)) *
         (operations / (kOperationsPerCycle * target.Lanes(DType::kF32)) +
          CyclesOfMisses(kernel, columns));
}

}  // namespace kiln
