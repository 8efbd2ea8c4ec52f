#include "devices/cpu/cpu_executable.h"

#include <algorithm>
#include <string>
#include <utility>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "absl/time/clock.h"
#include "base/float_mode.h"
#include "base/status.h"
#include "compiler/ir/check.h"
#include "compiler/passes/memory_plan.h"
#include "devices/cpu/launch.h"

namespace kiln {
namespace {

constexpr double kCyclesBetweenPolls = 4e6;
// A kernel this long is run in several waves of tasks, to poll between them.
constexpr double kCyclesPerWave = 4e7;

int64_t AddressOf(const std::byte* data) { return reinterpret_cast<int64_t>(data); }

struct KernelStep {
  std::unique_ptr<Launch> launch;
  std::string description;
  std::vector<Origin> origins;
};

// Gives a result's buffer its tensor, just before the first kernel that writes it.
struct AllocateStep {
  NodeId buffer;
  int slot;
};

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(KernelSchedule schedule, const MemoryPlan& memory, const Target& target,
                WorkerPool& workers, ArenaPool& arenas, std::vector<CodeRequest>& requests)
      : graph_(std::move(schedule.graph)),
        workers_(workers),
        arenas_(arenas),
        arena_bytes_(memory.arena_bytes),
        temporaries_(memory.offsets.begin(), memory.offsets.end()),
        constants_(graph_.size()) {
    for (NodeId id = 0; id < graph_.size(); ++id)
      constants_[id] = AddressOf(graph_[id].attrs.value.data());
    for (Action& step : schedule.steps) {
      if (auto* check = std::get_if<CheckStep>(&step)) steps_.emplace_back(std::move(*check));
      if (auto* result = std::get_if<ResultStep>(&step)) steps_.emplace_back(std::move(*result));
      const auto* kernel = std::get_if<Kernel>(&step);
      if (kernel == nullptr) continue;

      const NodeId output = kernel->output();
      const auto slot = static_cast<int>(result_slots_.size());
      if (!memory.offsets.contains(output) && result_slots_.emplace(output, slot).second) {
        steps_.emplace_back(AllocateStep{output, slot});
      }
      steps_.emplace_back(KernelStep{
          kernel->panel_width > 0 ? NewDotLaunch(*kernel, target, workers.threads(), requests)
                                  : NewLoopLaunch(*kernel, target, requests),
          Describe(*kernel), kernel->origins});
    }
  }

  absl::Status Run(absl::Span<const Tensor> args, const RunHooks& hooks) const override {
    KILN_ASSIGN_OR_RETURN(ArenaPool::Arena arena, arenas_.Take(arena_bytes_));
    const absl::Cleanup give_back = [&] { arenas_.Give(std::move(arena)); };
    Frame frame{args, hooks, {constants_.begin(), constants_.end()}};
    frame.results.resize(result_slots_.size());
    for (size_t i = 0; i < args.size(); ++i)
      frame.buffers[graph_.params()[i]] = AddressOf(args[i].data());
    for (const auto& [buffer, offset] : temporaries_)
      frame.buffers[buffer] = AddressOf(arena.data.get()) + offset;

    for (const auto& step : steps_) {
      KILN_RETURN_IF_ERROR(std::visit([&](const auto& each) { return Do(each, frame); }, step));
    }
    return absl::OkStatus();
  }

 private:
  // The state of one run.
  struct Frame {
    absl::Span<const Tensor> args;
    const RunHooks& hooks;
    absl::FixedArray<int64_t, 128> buffers;  // Their addresses, by NodeId.
    absl::InlinedVector<Tensor, 4> results;
    double cycles_since_poll = 0;
  };

  absl::Status Do(const AllocateStep& step, Frame& frame) const {
    KILN_ASSIGN_OR_RETURN(frame.results[step.slot], Tensor::Allocate(graph_[step.buffer].type));
    frame.buffers[step.buffer] = AddressOf(frame.results[step.slot].data());
    return absl::OkStatus();
  }

  absl::Status Do(const KernelStep& step, Frame& frame) const {
    const absl::Time start = frame.hooks.on_kernel ? absl::Now() : absl::Time();
    const Launch& launch = *step.launch;
    const int64_t tasks = launch.tasks();
    const double cycles_per_task = launch.cycles() / static_cast<double>(tasks);
    const int64_t wave =
        workers_.threads() * static_cast<int64_t>(4 + kCyclesPerWave / cycles_per_task);
    for (int64_t first = 0; first < tasks; first += wave) {
      const int64_t count = std::min(wave, tasks - first);
      RunTasks(launch, first, count, frame.buffers);
      frame.cycles_since_poll += cycles_per_task * static_cast<double>(count);
      if (frame.hooks.interrupted && frame.cycles_since_poll >= kCyclesBetweenPolls) {
        frame.cycles_since_poll = 0;
        KILN_RETURN_IF_ERROR(frame.hooks.interrupted());
      }
    }
    if (frame.hooks.on_kernel)
      frame.hooks.on_kernel({step.description, step.origins, start, absl::Now()});
    return absl::OkStatus();
  }

  void RunTasks(const Launch& launch, int64_t first, int64_t count,
                absl::Span<const int64_t> buffers) const {
    const FlushDenormals flush;
    const auto run = [&](int64_t i) { launch.Run(first + i, buffers); };
    if (count > 1 && !launch.is_ordered()) return workers_.ParallelFor(count, run);
    for (int64_t i = 0; i < count; ++i) run(i);
  }

  absl::Status Do(const CheckStep& step, const Frame& frame) const {
    if (*Bytes(step.operands[0].buffer, frame) != std::byte{0}) return absl::OkStatus();
    std::vector<Tensor> details;
    for (const BufferView& view : absl::MakeSpan(step.operands).subspan(1)) {
      const std::shared_ptr<std::byte> borrowed(std::shared_ptr<void>(), Bytes(view.buffer, frame));
      details.push_back(Tensor::Wrap({graph_[view.buffer].type.dtype, view.dims}, borrowed));
    }
    return CheckFailure(graph_[step.check], details);
  }

  absl::Status Do(const ResultStep& step, const Frame& frame) const {
    const Node& node = graph_[step.value.buffer];
    const Tensor& whole = node.prim == Prim::kParam ? frame.args[node.attrs.index]
                          : node.prim == Prim::kConstant
                              ? node.attrs.value
                              : frame.results[result_slots_.at(step.value.buffer)];
    Tensor result = whole.Reshaped(step.value.dims).OwningElements();
    if (node.prim == Prim::kConstant) {
      result.set_is_weight(IsFloat(result.dtype()) && result.bytes() > kSmallConstantBytes);
    }
    frame.hooks.on_result(step.index, std::move(result));
    return absl::OkStatus();
  }

  static std::byte* Bytes(NodeId buffer, const Frame& frame) {
    return reinterpret_cast<std::byte*>(
        frame.buffers[buffer]);  // NOLINT(performance-no-int-to-ptr)
  }

  const Graph graph_;
  WorkerPool& workers_;
  ArenaPool& arenas_;
  const int64_t arena_bytes_;
  const std::vector<std::pair<NodeId, int64_t>> temporaries_;  // With their offsets in the arena.
  std::vector<int64_t> constants_;                             // Their addresses, by NodeId.
  absl::flat_hash_map<NodeId, int> result_slots_;
  std::vector<std::variant<AllocateStep, KernelStep, CheckStep, ResultStep>> steps_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> NewCpuExecutable(KernelSchedule schedule,
                                                             const Target& target,
                                                             WorkerPool& workers, ArenaPool& arenas,
                                                             std::vector<CodeRequest>& requests) {
  KILN_ASSIGN_OR_RETURN(const MemoryPlan memory, PlanMemory(schedule));
  return std::make_unique<CpuExecutable>(std::move(schedule), memory, target, workers, arenas,
                                         requests);
}

}  // namespace kiln
