// A kernel bound to its shapes: the C++ loops that hand tiles of its output to compiled code.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "absl/types/span.h"
#include "compiler/passes/schedule.h"
#include "devices/cpu/kernel_cache.h"

namespace kiln {

// The address of each buffer, by NodeId.
using Buffers = absl::Span<const int64_t>;

// The work is cut into tasks that may run in any order, on any thread, with the same result.
class Launch {
 public:
  virtual ~Launch() = default;

  virtual int64_t tasks() const = 0;
  // Roughly, for all tasks on one core.
  virtual double cycles() const = 0;
  // If true, the tasks must instead run one after another.
  virtual bool is_ordered() const { return false; }

  virtual void Run(int64_t task, Buffers buffers) const = 0;

  // What to run instead in the even or the odd turns of a loop, if anything. It has the same
  // results, and must not outlive this.
  virtual std::unique_ptr<Launch> InTurns(bool /*odd*/) const { return nullptr; }

  // For profiles. The name of its algorithm, if that is not the direct one.
  virtual std::string method() const { return ""; }
  // For profiles. A launch of several stages also says how long each took.
  virtual void RunTimed(int64_t task, Buffers buffers,
                        absl::Span<absl::Duration> /*stages*/) const {
    Run(task, buffers);
  }
};

// A launch that can also be a stage of a chain.
class Stage : public Launch {
 public:
  // Computes these results, on this thread. Those of a dot are whole rows.
  virtual void RunPart(Interval results, Buffers buffers) const = 0;
};

// What launches are made for. They add to `requests`, which must be resolved before they are run.
struct LaunchContext {
  const Target& target;
  int threads;
  std::vector<CodeRequest>& requests;
};

// RunPart needs the loops in the kernel's own order.
enum class LoopOrder : bool { kFastest, kAsGiven };

std::unique_ptr<Stage> NewLoopLaunch(const Kernel& kernel, LoopOrder order, LaunchContext context);
// A loop or a direct dot.
std::unique_ptr<Stage> NewStage(const Kernel& kernel, LoopOrder order, LaunchContext context);
std::unique_ptr<Launch> NewChainLaunch(const Graph& graph, const Chain& chain,
                                       LaunchContext context);

// Roughly, for one core that has the data at hand.
double EstimateCycles(const Kernel& kernel, const Target& target);

}  // namespace kiln
