// A block of a kernel's results needs an interval of each buffer that it reads, and that interval
// is some of its writers' results. Following those demands backwards gives a block of a chain:
//
//     expand      ░░░▓▓▓▓▓▓▓▓░░░░░      a row more on each side, which the next block redoes
//     depthwise   ░░░░▓▓▓▓▓▓░░░░░░
//     project     ░░░░▓▓▓▓▓▓░░░░░░
//
// Nothing here knows a pattern. The same walk runs softmax and layer norm a few rows at a time,
// attention a head at a time, and a small network on a share of its batch with no barrier inside.
//
// A chain grows from its last kernel, one buffer at a time, once all of that buffer's readers have
// joined. Every way to cut the last kernel is costed along the way, by a typical block.
#include "compiler/passes/chain.h"

#include <algorithm>
#include <map>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/passes/reach.h"

namespace kiln {
namespace {

constexpr size_t kMaxStages = 96;
constexpr int64_t kMaxBlocks = 4096;
constexpr int64_t kMaxHeldBytes = 8 << 20;
constexpr int kPatience = 4;  // Buffers that may join in a row with no gain.

// In cycles.
constexpr double kBarrier = 2500;
constexpr double kCall = 150;
constexpr double kWeightMissPerByte = 0.06;  // Prefetching hides most of it.
constexpr double kHandOverPerByte = 0.25;  // Kernels that are cut apart trade lines between cores.
constexpr int64_t kNearestCacheBytes = 32 << 10;

// Divides one loop of a kernel into `pieces`, for each iteration of the loops around it.
struct Cutting {
  int64_t outer;
  int64_t extent;
  int64_t pieces;
  int64_t inner;  // Results in one iteration.

  int64_t blocks() const { return outer * pieces; }
  int64_t Start(int64_t block) const {
    return (block / pieces * extent + block % pieces * extent / pieces) * inner;
  }
  Interval Block(int64_t block) const { return {Start(block), Start(block + 1)}; }
  // One of the largest, away from the edges.
  Interval TypicalBlock() const {
    const int64_t size = CeilDiv(extent, pieces) * inner;
    const int64_t begin = Start(outer / 2 * pieces + (pieces - 1) / 2);
    return {begin, begin + size};
  }
};

std::vector<Cutting> Cuttings(const Kernel& kernel, int threads) {
  std::vector<Cutting> cuttings;
  int64_t outer = 1;
  int64_t inner = CountResults(kernel);
  for (const auto [extent, role] : kernel.loops) {
    if (role == LoopRole::kReduced || role == LoopRole::kColumn) break;
    inner /= extent;
    for (int64_t pieces = 1; pieces < extent;) {
      pieces = std::min(extent, outer * pieces < threads ? CeilDiv(threads, outer) : 2 * pieces);
      if (outer * pieces > kMaxBlocks) return cuttings;
      cuttings.push_back({outer, extent, CeilDiv(extent, CeilDiv(extent, pieces)), inner});
    }
    outer *= extent;
  }
  return cuttings;
}

// What one block's stages need so far, by buffer.
using Demands = absl::flat_hash_map<NodeId, Interval>;

// Notes all that `kernel` touches in computing `results`.
void Touch(const Kernel& kernel, Interval results, Demands& demands) {
  for (int a = 0; a < kernel.accesses.size(); ++a) {
    Interval& demand = demands[kernel.accesses[a].buffer];
    demand = Hull(demand, Reach(kernel, a, results));
  }
}

class ChainFormer {
 public:
  ChainFormer(KernelSchedule& schedule, const PassContext& context)
      : graph_(schedule.graph),
        steps_(schedule.steps),
        context_(context),
        writers_(graph_.size()),
        reads_(graph_.size()),
        cycles_(steps_.size()),
        taken_(steps_.size()) {
    for (int step = 0; step < steps_.size(); ++step) Survey(step);
  }

  void Run() && {
    for (int step = static_cast<int>(steps_.size()) - 1; step >= 0; --step) {
      if (cycles_[step] && !taken_[step]) GrowFrom(step);
    }
    std::vector<Action> kept;
    for (size_t step = 0; step < steps_.size(); ++step) {
      if (!taken_[step]) kept.push_back(std::move(steps_[step]));
    }
    steps_ = std::move(kept);
  }

 private:
  // The chain so far, under one cutting.
  struct Trial {
    Cutting cutting;
    Demands demands;
    double cycles = 0;  // Of one block, with its data at hand.
    int64_t held_bytes = 0;
    int64_t weight_bytes = 0;
  };

  const Kernel& KernelAt(int step) const { return std::get<Kernel>(steps_[step]); }
  int64_t BytesOf(NodeId buffer, Interval part) const {
    return part.size() * SizeOf(graph_[buffer].type.dtype);
  }

  template <typename Count>
  static void CountReads(const Kernel& kernel, Count& reads) {
    for (const Instruction& instruction : kernel.body) {
      if (instruction.prim == Prim::kGather) ++reads[kernel.accesses[instruction.access].buffer];
    }
  }

  void Survey(int step) {
    if (const auto* check = std::get_if<CheckStep>(&steps_[step])) {
      for (const BufferView& operand : check->operands) ++reads_[operand.buffer];
    } else if (const auto* result = std::get_if<ResultStep>(&steps_[step])) {
      ++reads_[result->value.buffer];
    } else {
      const Kernel& kernel = KernelAt(step);
      CountReads(kernel, reads_);
      writers_[kernel.output()].push_back(step);
      const Instruction* anchor = FindAnchor(kernel.body);
      const bool scans = anchor != nullptr && anchor->prim == Prim::kScan;
      const bool scatters = kernel.body.back().operands.size() > 1;
      if (!scans && !scatters) cycles_[step] = context_.cycles(graph_, kernel);
    }
  }

  // The cost model.

  // Of writing a byte and reading it back, while a thread is working on `working_bytes`.
  double CyclesPerByte(double working_bytes) const {
    if (working_bytes <= kNearestCacheBytes) return 0;
    return Fits(working_bytes) ? 0.04 : 0.3;
  }
  bool Fits(double bytes) const {
    return bytes <= 0.75 * static_cast<double>(context_.cache_bytes);
  }

  int64_t WeightBytes(const Kernel& kernel, Interval results) const {
    const int panels = PanelsOf(kernel);
    if (panels < 0 || !writers_[kernel.accesses[panels].buffer].empty()) return 0;
    return BytesOf(kernel.accesses[panels].buffer, Reach(kernel, panels, results));
  }

  double TimeAlone(int step) const {
    const Kernel& kernel = KernelAt(step);
    const auto weights = static_cast<double>(WeightBytes(kernel, {0, CountResults(kernel)}));
    const double work = *cycles_[step] + weights * kWeightMissPerByte;
    return kCall + std::min(work, work / context_.threads + kBarrier);
  }

  double TimeToPassOn(NodeId buffer) const {
    const double share = static_cast<double>(graph_[buffer].type.bytes()) / context_.threads;
    return share * std::max(CyclesPerByte(2 * share), context_.threads > 1 ? kHandOverPerByte : 0);
  }

  double TimeOf(const Trial& trial) const {
    const int64_t blocks = trial.cutting.blocks();
    const auto held = static_cast<double>(trial.held_bytes);
    const auto weights = static_cast<double>(trial.weight_bytes);
    const auto rounds = static_cast<double>(CeilDiv(blocks, context_.threads));
    const double block = trial.cycles + held * CyclesPerByte(held + weights);
    const double loads = Fits(held + weights) ? 1 : rounds;
    const double waiting = context_.threads > 1 ? kBarrier + block / 16 : 0;
    return rounds * block + loads * weights * kWeightMissPerByte + waiting;
  }

  void AddStage(int step, Interval results, Trial& trial) const {
    const Kernel& kernel = KernelAt(step);
    Touch(kernel, results, trial.demands);
    // A dot starts slowly, and is as long as if it had two more rows.
    const auto column = std::ranges::find(kernel.loops, LoopRole::kColumn, &Loop::role);
    const int64_t idle = column == kernel.loops.end() ? 0 : 2 * column->extent;
    trial.cycles += kCall + *cycles_[step] * static_cast<double>(results.size() + idle) /
                                static_cast<double>(CountResults(kernel));
    trial.weight_bytes += WeightBytes(kernel, results);
  }

  void AddBuffer(NodeId buffer, Trial& trial) const {
    const Interval demand = trial.demands[buffer];
    for (int step : writers_[buffer]) AddStage(step, ResultsIn(KernelAt(step), demand), trial);
    trial.held_bytes += BytesOf(buffer, trial.demands[buffer]);
  }

  const Trial& Fastest(const std::vector<Trial>& trials) const {
    return *std::ranges::min_element(trials, {}, [&](const Trial& trial) { return TimeOf(trial); });
  }

  // Growth.

  bool CanJoin(NodeId buffer, int reads_inside) const {
    const auto can_be_cut = [&](int step) { return cycles_[step].has_value(); };
    return reads_inside == reads_[buffer] && !writers_[buffer].empty() &&
           std::ranges::all_of(writers_[buffer], can_be_cut);
  }

  void GrowFrom(int last) {
    std::vector<Trial> trials;
    for (const Cutting& cutting : Cuttings(KernelAt(last), context_.threads)) {
      AddStage(last, cutting.TypicalBlock(), trials.emplace_back(Trial{cutting}));
    }
    if (trials.empty()) return;

    std::map<NodeId, int> reads;  // Of the buffers not yet decided.
    CountReads(KernelAt(last), reads);
    std::vector<NodeId> inner;
    size_t stages = 1;
    double apart = TimeAlone(last);
    double gain = apart - TimeOf(Fastest(trials));
    struct {
      double gain = 0;
      size_t buffers = 0;
      Cutting cutting{};
    } best;
    while (!reads.empty() && inner.size() < best.buffers + kPatience) {
      const auto [buffer, count] = *reads.rbegin();
      reads.erase(buffer);
      if (!CanJoin(buffer, count) || stages + writers_[buffer].size() > kMaxStages) continue;
      std::vector<Trial> longer = trials;
      for (Trial& trial : longer) AddBuffer(buffer, trial);
      double more_apart = apart + TimeToPassOn(buffer);
      for (int step : writers_[buffer]) more_apart += TimeAlone(step);
      const double new_gain = more_apart - TimeOf(Fastest(longer));
      if (new_gain < gain - apart / 32) continue;

      trials = std::move(longer);
      apart = more_apart;
      gain = new_gain;
      inner.push_back(buffer);
      stages += writers_[buffer].size();
      for (int step : writers_[buffer]) CountReads(KernelAt(step), reads);
      if (gain > best.gain) best = {gain, inner.size(), Fastest(trials).cutting};
    }
    inner.resize(best.buffers);
    if (!inner.empty()) Build(last, std::move(inner), best.cutting);
  }

  // `inner` has readers before writers.
  void Build(int last, std::vector<NodeId> inner, const Cutting& cutting) {
    Chain chain{.inner = std::move(inner)};
    for (int64_t index = 0; index < cutting.blocks(); ++index) {
      Chain::Block block{.results = {cutting.Block(index)}};
      Demands demands;
      Touch(KernelAt(last), block.results[0], demands);
      int64_t held_bytes = 0;
      for (NodeId buffer : chain.inner) {
        const Interval demand = demands[buffer];
        for (int step : std::views::reverse(writers_[buffer])) {
          Touch(KernelAt(step), block.results.emplace_back(ResultsIn(KernelAt(step), demand)),
                demands);
        }
        held_bytes += BytesOf(buffer, block.held.emplace_back(demands[buffer]));
      }
      if (held_bytes > kMaxHeldBytes) return;
      std::ranges::reverse(block.results);
      chain.blocks.push_back(std::move(block));
    }
    for (NodeId buffer : std::views::reverse(chain.inner)) {
      for (int step : writers_[buffer]) {
        chain.stages.push_back(std::get<Kernel>(std::move(steps_[step])));
        taken_[step] = true;
      }
    }
    chain.stages.push_back(std::get<Kernel>(std::move(steps_[last])));
    steps_[last] = std::move(chain);
  }

  const Graph& graph_;
  std::vector<Action>& steps_;
  const PassContext& context_;
  std::vector<absl::InlinedVector<int, 2>> writers_;  // By buffer: steps, in order.
  std::vector<int> reads_;                            // By buffer.
  std::vector<std::optional<double>> cycles_;         // By step, for kernels that can be cut.
  std::vector<bool> taken_;                           // By step: whether it has moved into a chain.
};

}  // namespace

void FormChains(KernelSchedule& schedule, const PassContext& context) {
  if (context.cache_bytes > 0) ChainFormer(schedule, context).Run();
}

}  // namespace kiln
