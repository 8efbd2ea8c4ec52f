#include "devices/cpu/cpu_executable.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "base/float_mode.h"
#include "base/status.h"
#include "compiler/ir/check.h"
#include "compiler/passes/memory_plan.h"
#include "devices/cpu/launch.h"
#include "devices/cpu/timed_launch.h"

namespace kiln {
namespace {

constexpr double kCyclesBetweenPolls = 4e6;
// A kernel this long is run in several waves of tasks, to poll between them.
constexpr double kCyclesPerWave = 4e7;
constexpr double kCyclesPerTurn = 400;

int64_t AddressOf(const std::byte* data) { return reinterpret_cast<int64_t>(data); }

struct KernelStep {
  std::unique_ptr<Launch> launch;
  StepSummary summary;
  int64_t tasks = launch->tasks();
  double cycles_per_task = launch->cycles() / static_cast<double>(tasks);
  int64_t tasks_per_wave =
      static_cast<int64_t>(4 + kCyclesPerWave / cycles_per_task);  // For each thread.
};

// Gives a result's buffer its tensor, just before the first kernel that writes it.
struct AllocateStep {
  NodeId buffer;
  int slot;
};

// A loop's variable.
struct Carried {
  NodeId source;  // The buffer of its next value.
  NodeId param;
  bool written_in_place;  // Otherwise the source is an argument, a constant or another variable.
  Tensor sides[2];
};

class CpuExecutable final : public Executable {
 public:
  CpuExecutable(KernelSchedule schedule, std::vector<std::unique_ptr<Launch>> launches,
                const MemoryPlan& memory, WorkerPool& workers, ArenaPool& arenas)
      : graph_(std::move(schedule.graph)),
        workers_(workers),
        arenas_(arenas),
        arena_bytes_(memory.arena_bytes),
        temporaries_(memory.offsets.begin(), memory.offsets.end()),
        constants_(graph_.size()) {
    for (NodeId id = 0; id < graph_.size(); ++id)
      constants_[id] = AddressOf(graph_[id].attrs.value.data());
    auto launch = launches.begin();
    for (Action& step : schedule.steps) {
      if (auto* check = std::get_if<CheckStep>(&step)) steps_.emplace_back(std::move(*check));
      if (auto* result = std::get_if<ResultStep>(&step)) steps_.emplace_back(std::move(*result));
      const absl::Span<const Kernel> kernels = KernelsOf(step);
      if (kernels.empty()) continue;

      const NodeId output = kernels.back().output();
      const auto slot = static_cast<int>(result_slots_.size());
      if (!memory.offsets.contains(output) && result_slots_.emplace(output, slot).second) {
        steps_.emplace_back(AllocateStep{output, slot});
      }
      StepSummary summary = Summarize(graph_, step, **launch);
      steps_.emplace_back(KernelStep{std::move(*launch++), std::move(summary)});
    }
  }

  absl::Status Run(absl::Span<const Tensor> args, const RunHooks& hooks) const override {
    KILN_ASSIGN_OR_RETURN(ArenaPool::Arena arena, arenas_.Take(arena_bytes_));
    const absl::Cleanup give_back = [&] { arenas_.Give(std::move(arena)); };
    Frame frame = NewFrame(args, hooks, arena);
    for (const auto& step : steps_) {
      KILN_RETURN_IF_ERROR(std::visit([&](const auto& each) { return Do(each, frame); }, step));
    }
    return absl::OkStatus();
  }

  // Each carried value has two buffers: a turn reads one and writes the other, and the next swaps
  // them. So a turn allocates nothing, and costs only its kernels.
  std::optional<absl::Status> Repeat(absl::Span<const Tensor> args, const Feedback& feedback,
                                     const RunHooks& hooks) const override {
    const auto is_steady = [&](Feedback::Carry carry) {
      const TensorType& type = graph_[graph_.results()[carry.result]].type;
      return type == args[carry.arg].type() && !IsBoxed(type.dtype);
    };
    if (!std::ranges::all_of(feedback.carries, is_steady) ||
        graph_[graph_.results()[feedback.condition]].type != TensorType{DType::kBool}) {
      return std::nullopt;
    }
    return RunLoop(args, feedback, hooks);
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

  Frame NewFrame(absl::Span<const Tensor> args, const RunHooks& hooks,
                 const ArenaPool::Arena& arena) const {
    Frame frame{args, hooks, {constants_.begin(), constants_.end()}};
    frame.results.resize(result_slots_.size());
    for (size_t i = 0; i < args.size(); ++i)
      frame.buffers[graph_.params()[i]] = AddressOf(args[i].data());
    for (const auto& [buffer, offset] : temporaries_)
      frame.buffers[buffer] = AddressOf(arena.data.get()) + offset;

    return frame;
  }

  absl::Status RunLoop(absl::Span<const Tensor> args, const Feedback& feedback,
                       const RunHooks& hooks) const {
    KILN_ASSIGN_OR_RETURN(ArenaPool::Arena arena, arenas_.Take(arena_bytes_));
    const absl::Cleanup give_back = [&] { arenas_.Give(std::move(arena)); };
    Frame frame = NewFrame(args, hooks, arena);
    for (const auto& step : steps_) {
      if (const auto* allocate = std::get_if<AllocateStep>(&step))
        KILN_RETURN_IF_ERROR(Do(*allocate, frame));
    }
    KILN_ASSIGN_OR_RETURN(std::vector<Carried> carried, NewVariables(args, feedback));
    const NodeId condition = BufferOfResult(feedback.condition);

    const FlushDenormals flush;
    int side = 1;
    for (bool go = true; go;) {
      side ^= 1;
      KILN_RETURN_IF_ERROR(RunTurn(carried, side, frame));
      go = *Bytes(condition, frame) != std::byte{0};
      for (const Carried& each : carried)
        frame.buffers[each.param] = AddressOf(each.sides[side].data());
    }
    for (size_t i = 0; i < carried.size(); ++i)
      hooks.on_result(feedback.carries[i].result, carried[i].sides[side]);
    return absl::OkStatus();
  }

  NodeId BufferOfResult(int index) const {
    const auto step = std::ranges::find_if(steps_, [&](const auto& each) {
      const auto* result = std::get_if<ResultStep>(&each);
      return result != nullptr && result->index == index;
    });
    return std::get<ResultStep>(*step).value.buffer;
  }

  absl::StatusOr<std::vector<Carried>> NewVariables(absl::Span<const Tensor> args,
                                                    const Feedback& feedback) const {
    std::vector<Carried> carried;
    for (const auto [result, arg] : feedback.carries) {
      const NodeId source = BufferOfResult(result);
      const bool is_own = result_slots_.contains(source) &&
                          std::ranges::count(carried, source, &Carried::source) == 0;
      for (Tensor& side :
           carried.emplace_back(Carried{source, graph_.params()[arg], is_own}).sides) {
        KILN_ASSIGN_OR_RETURN(side, Tensor::Allocate(args[arg].type()));
      }
    }
    return carried;
  }

  // Leaves the next values of the variables in their buffers of `side`.
  absl::Status RunTurn(std::vector<Carried>& carried, int side, Frame& frame) const {
    for (const Carried& each : carried) {
      if (each.written_in_place) frame.buffers[each.source] = AddressOf(each.sides[side].data());
    }
    for (const auto& step : steps_) {
      if (const auto* kernel = std::get_if<KernelStep>(&step))
        KILN_RETURN_IF_ERROR(Do(*kernel, frame));
      if (const auto* check = std::get_if<CheckStep>(&step))
        KILN_RETURN_IF_ERROR(Do(*check, frame));
    }
    for (Carried& each : carried) {
      if (each.written_in_place) continue;
      Tensor& next = each.sides[side];
      std::copy_n(Bytes(each.source, frame), next.bytes(), next.mutable_data());
    }
    return Poll(kCyclesPerTurn, frame);
  }

  static absl::Status Poll(double cycles, Frame& frame) {
    frame.cycles_since_poll += cycles;
    if (!frame.hooks.interrupted || frame.cycles_since_poll < kCyclesBetweenPolls)
      return absl::OkStatus();
    frame.cycles_since_poll = 0;
    return frame.hooks.interrupted();
  }

  absl::Status Do(const AllocateStep& step, Frame& frame) const {
    KILN_ASSIGN_OR_RETURN(frame.results[step.slot], Tensor::Allocate(graph_[step.buffer].type));
    frame.buffers[step.buffer] = AddressOf(frame.results[step.slot].data());
    return absl::OkStatus();
  }

  absl::Status Do(const KernelStep& step, Frame& frame) const {
    if (!frame.hooks.on_kernel) return RunWaves(step, *step.launch, frame);
    TimedLaunch timed(*step.launch, step.summary);
    KILN_RETURN_IF_ERROR(RunWaves(step, timed, frame));
    frame.hooks.on_kernel(timed.Finish());
    return absl::OkStatus();
  }

  absl::Status RunWaves(const KernelStep& step, const Launch& launch, Frame& frame) const {
    const int64_t wave = workers_.threads() * step.tasks_per_wave;
    for (int64_t first = 0; first < step.tasks; first += wave) {
      const int64_t count = std::min(wave, step.tasks - first);
      RunTasks(launch, first, count, frame.buffers);
      KILN_RETURN_IF_ERROR(Poll(step.cycles_per_task * static_cast<double>(count), frame));
    }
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

absl::StatusOr<std::unique_ptr<Executable>> NewCpuExecutable(
    KernelSchedule schedule, std::vector<std::unique_ptr<Launch>> launches, WorkerPool& workers,
    ArenaPool& arenas) {
  KILN_ASSIGN_OR_RETURN(const MemoryPlan memory, PlanMemory(schedule));
  return std::make_unique<CpuExecutable>(std::move(schedule), std::move(launches), memory, workers,
                                         arenas);
}

}  // namespace kiln
