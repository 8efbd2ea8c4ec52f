// A kernel bound to its shapes: the C++ loops that hand tiles of its output to compiled code.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/types/span.h"
#include "compiler/passes/schedule.h"
#include "devices/cpu/kernel_cache.h"

namespace kiln {

// The work is cut into tasks that may run in any order, on any thread, with the same result.
class Launch {
 public:
  virtual ~Launch() = default;

  virtual int64_t tasks() const = 0;
  // Roughly, for all tasks on one core.
  virtual double cycles() const = 0;
  // If true, the tasks must instead run one after another.
  virtual bool is_ordered() const { return false; }

  // `buffers` has the address of each buffer, by NodeId.
  virtual void Run(int64_t task, absl::Span<const int64_t> buffers) const = 0;
};

// These add to `requests`, which must be resolved before the launch is run.
std::unique_ptr<Launch> NewLoopLaunch(const Kernel& kernel, const Target& target,
                                      std::vector<CodeRequest>& requests);
std::unique_ptr<Launch> NewDotLaunch(const Kernel& kernel, const Target& target, int threads,
                                     std::vector<CodeRequest>& requests);

}  // namespace kiln
