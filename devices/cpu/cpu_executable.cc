#include "devices/cpu/cpu_executable.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "base/float_mode.h"
#include "base/status.h"
#include "base/text_size.h"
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

// A launch, cut into waves of tasks.
struct Waves {
  std::unique_ptr<Launch> launch;
  int64_t tasks = launch->tasks();
  double cycles_per_task = launch->cycles() / static_cast<double>(tasks);
  int64_t tasks_per_wave =
      static_cast<int64_t>(4 + kCyclesPerWave / cycles_per_task);  // For each thread.
};

struct KernelStep {
  KernelStep(std::unique_ptr<Launch> launch, StepSummary summary)
      : once{std::move(launch)}, summary(std::move(summary)) {
    for (const bool odd : {false, true}) {
      if (auto special = once.launch->InTurns(odd)) in_turns.push_back({std::move(special)});
    }
  }

  const Waves& InTurn(int64_t turn) const { return in_turns.empty() ? once : in_turns[turn % 2]; }

  Waves once;
  std::vector<Waves> in_turns;
  StepSummary summary;
  std::optional<std::pair<NodeId, NodeId>> move;  // From and to: see FindMoves.
};

// A *move* copies elements to the same positions of another buffer, as a scatter first does. It is
// the last step to use the one and the first to use the other, so if they are one, it can be
// skipped. Gives the source of each move, by its destination.
absl::flat_hash_map<NodeId, NodeId> FindMoves(const KernelSchedule& schedule) {
  absl::flat_hash_map<NodeId, const Action*> first_use;
  absl::flat_hash_map<NodeId, const Action*> last_use;
  for (const Action& step : schedule.steps) {
    for (const NodeId buffer : BuffersOf(step)) {
      first_use.try_emplace(buffer, &step);
      last_use[buffer] = &step;
    }
  }
  absl::flat_hash_map<NodeId, NodeId> moves;
  for (const Action& step : schedule.steps) {
    const auto* kernel = std::get_if<Kernel>(&step);
    if (kernel == nullptr || kernel->body.size() != 2 || kernel->body[0].prim != Prim::kGather)
      continue;
    const Access& from = kernel->accesses[kernel->body[0].access];
    const Access& to = kernel->accesses[kernel->body[1].access];
    if (from.map == to.map && to.indexed.empty() && kernel->body[1].combiner == Prim::kSecond &&
        last_use[from.buffer] == &step && first_use[to.buffer] == &step) {
      moves[to.buffer] = from.buffer;
    }
  }
  return moves;
}

// Gives a result's buffer its tensor, just before the first kernel that writes it.
struct AllocateStep {
  NodeId buffer;
  int slot;
};

// Where a result of a loop's turns goes. A recorded one has a row for each turn. A carried one has
// two: a turn reads one and writes the other. They are the same if the turn only updates it.
struct Track {
  int result;
  NodeId source;  // The result's buffer.
  NodeId param;   // That carries it into the next turn, or -1.
  int64_t bytes;
  bool written_in_place;  // Otherwise the source is an argument, a constant or another track.
  Tensor rows[2];         // A recorded result uses only the first.

  std::byte* Row(int64_t turn) {
    return param < 0 ? rows[0].mutable_data() + turn * bytes : rows[turn % 2].mutable_data();
  }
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
    absl::flat_hash_map<NodeId, NodeId> moves = FindMoves(schedule);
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
      KernelStep kernel(std::move(*launch++), std::move(summary));
      if (const auto move = moves.extract(output)) kernel.move = {move.mapped(), output};
      steps_.emplace_back(std::move(kernel));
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

  // Scanned arguments and tracks are only addresses that move. So a turn allocates nothing, and
  // costs only its kernels.
  absl::Status Repeat(absl::Span<const Tensor> args, const Feedback& feedback, int64_t most_turns,
                      const RunHooks& hooks) const override {
    KILN_ASSIGN_OR_RETURN(ArenaPool::Arena arena, arenas_.Take(arena_bytes_));
    const absl::Cleanup give_back = [&] { arenas_.Give(std::move(arena)); };
    Frame frame = NewFrame(args, hooks, arena);
    KILN_ASSIGN_OR_RETURN(std::vector<Track> tracks, NewTracks(feedback, most_turns));
    Track& condition = *std::ranges::find(tracks, feedback.condition, &Track::result);
    absl::InlinedVector<std::pair<NodeId, int64_t>, 8> scanned;  // With the bytes of a row.
    for (const int arg : feedback.scanned) {
      scanned.emplace_back(graph_.params()[arg], graph_[graph_.params()[arg]].type.bytes());
    }

    const FlushDenormals flush;
    for (bool go = true; go && frame.turn < most_turns; ++frame.turn) {
      KILN_RETURN_IF_ERROR(RunTurn(tracks, frame));
      go = *condition.Row(frame.turn) != std::byte{0};
      for (const auto& [param, bytes] : scanned) frame.buffers[param] += bytes;
    }
    for (const Track& track : tracks) {
      const Dims& dims = graph_[graph_.results()[track.result]].type.dims;
      hooks.on_result(track.result, track.param < 0
                                        ? track.rows[0].Part(0, Join({frame.turn}, dims))
                                        : track.rows[(frame.turn - 1) % 2]);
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
    int64_t turn = 0;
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

  NodeId BufferOfResult(int index) const {
    const auto step = std::ranges::find_if(steps_, [&](const auto& each) {
      const auto* result = std::get_if<ResultStep>(&each);
      return result != nullptr && result->index == index;
    });
    return std::get<ResultStep>(*step).value.buffer;
  }

  // Whether `param` is moved to `buffer`, and is no result itself.
  bool IsUpdated(NodeId param, NodeId buffer) const {
    bool is_moved = false;
    for (const auto& step : steps_) {
      const auto* result = std::get_if<ResultStep>(&step);
      if (result != nullptr && result->value.buffer == param) return false;
      const auto* kernel = std::get_if<KernelStep>(&step);
      is_moved |= kernel != nullptr && kernel->move == std::pair(param, buffer);
    }
    return is_moved;
  }

  // Every result must have one.
  absl::StatusOr<std::vector<Track>> NewTracks(const Feedback& feedback, int64_t turns) const {
    std::vector<Track> tracks;
    const auto add = [&](int result, NodeId param) -> absl::Status {
      const TensorType& type = graph_[graph_.results()[result]].type;
      const NodeId source = BufferOfResult(result);
      const bool is_own =
          result_slots_.contains(source) && std::ranges::count(tracks, source, &Track::source) == 0;
      Track& track = tracks.emplace_back(Track{result, source, param, type.bytes(), is_own});
      KILN_ASSIGN_OR_RETURN(
          track.rows[0],
          Tensor::Allocate({type.dtype, param < 0 ? Join({turns}, type.dims) : type.dims}));
      if (param < 0) return absl::OkStatus();
      KILN_ASSIGN_OR_RETURN(track.rows[1], is_own && IsUpdated(param, source)
                                               ? track.rows[0]
                                               : Tensor::Allocate(type));
      return absl::OkStatus();
    };
    for (const auto [result, arg] : feedback.carries) {
      KILN_RETURN_IF_ERROR(add(result, graph_.params()[arg]));
    }
    for (const int result : feedback.recorded) KILN_RETURN_IF_ERROR(add(result, -1));
    return tracks;
  }

  absl::Status RunTurn(std::vector<Track>& tracks, Frame& frame) const {
    for (Track& track : tracks) {
      if (track.written_in_place) frame.buffers[track.source] = AddressOf(track.Row(frame.turn));
    }
    for (const auto& step : steps_) {
      if (const auto* kernel = std::get_if<KernelStep>(&step)) {
        if (kernel->move &&
            frame.buffers[kernel->move->first] == frame.buffers[kernel->move->second])
          continue;
        KILN_RETURN_IF_ERROR(RunKernel(kernel->InTurn(frame.turn), kernel->summary, frame));
      }
      if (const auto* check = std::get_if<CheckStep>(&step))
        KILN_RETURN_IF_ERROR(Do(*check, frame));
    }
    for (Track& track : tracks) {
      if (!track.written_in_place)
        std::copy_n(Bytes(track.source, frame), track.bytes, track.Row(frame.turn));
    }
    for (Track& track : tracks) {
      if (track.param >= 0) frame.buffers[track.param] = AddressOf(track.Row(frame.turn));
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
    return RunKernel(step.once, step.summary, frame);
  }

  absl::Status RunKernel(const Waves& waves, const StepSummary& summary, Frame& frame) const {
    if (!frame.hooks.on_kernel) return RunWaves(waves, *waves.launch, frame);
    TimedLaunch timed(*waves.launch, summary);
    KILN_RETURN_IF_ERROR(RunWaves(waves, timed, frame));
    frame.hooks.on_kernel(timed.Finish());
    return absl::OkStatus();
  }

  absl::Status RunWaves(const Waves& waves, const Launch& launch, Frame& frame) const {
    const int64_t wave = workers_.threads() * waves.tasks_per_wave;
    for (int64_t first = 0; first < waves.tasks; first += wave) {
      const int64_t count = std::min(wave, waves.tasks - first);
      RunTasks(launch, first, count, frame.buffers);
      KILN_RETURN_IF_ERROR(Poll(waves.cycles_per_task * static_cast<double>(count), frame));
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
    Tensor result = whole.Reshaped(step.value.dims);
    if (IsBoxed(result.dtype())) {
      KILN_ASSIGN_OR_RETURN(result, OwnWithinLimit(result));
    }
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
