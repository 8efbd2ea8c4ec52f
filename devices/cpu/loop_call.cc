#include "devices/cpu/loop_call.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/ir/cost.h"

namespace kiln {
namespace {

constexpr int64_t kMaxUnrolledTaps = 25;
constexpr double kLongSum = 512;
constexpr int kCostOfLongChain = 28;

// How many of the accesses that are `wanted` would gather with `axis` across the lanes.
int CountGathers(const Axis& axis, const PerAccess& units, const std::vector<bool>& wanted) {
  int count = 0;
  for (size_t a = 0; a < units.size(); ++a) {
    if (wanted[a] && axis.steps[a] != 0 && axis.steps[a] != units[a]) ++count;
  }
  return count;
}

// If a reduced loop suits the lanes better than the columns do, moves it last and says so.
bool PutLanesOnReducedLoop(const Kernel& kernel, const Axis& columns, Nest& reduced) {
  if (reduced.empty() || FindAnchor(kernel.body)->prim != Prim::kReduce) return false;
  const PerAccess units = UnitsOf(kernel);
  const std::vector<bool> inside = ReducedAccesses(kernel.body);
  // Roughly the cycles per element: idle lanes are wasted, and a gather takes one for each lane.
  const auto cost = [&](const Axis& axis) {
    return 2.0 / static_cast<double>(std::min<int64_t>(axis.extent, 16)) +
           CountGathers(axis, units, inside);
  };
  const auto best = std::ranges::min_element(reduced, {}, cost);
  // Then the lanes must still be combined, for each result. A long sum gains accuracy by it.
  const auto length = static_cast<double>(Iterations(reduced));
  if (cost(*best) + (length > kLongSum ? 0 : 8 / length) > cost(columns)) return false;
  std::rotate(best, best + 1, reduced.end());
  return true;
}

int CostOf(const Body& body) {
  int cost = 0;
  for (const Instruction& instruction : body)
    cost += ElementCost(instruction.prim, instruction.dtype);
  return cost;
}

int ChooseLanes(const LoopFamily& family, const Axis& rows, const Axis& columns,
                const Target& target) {
  const Instruction* anchor = FindAnchor(family.body);
  const bool scatters = family.body.back().operands.size() > 1;
  const bool scans = anchor != nullptr && anchor->prim == Prim::kScan;
  if ((scatters || scans) && columns.extent == 1) return 1;
  // A wide vector of a few columns would straddle cache lines for nothing.
  constexpr int kNarrow = 8;
  if (anchor == nullptr && rows.extent > 1 && columns.extent <= kNarrow) return kNarrow;
  // Several vectors at a time hide the latency of a running total, or of a long chain.
  const int native = target.Lanes(DType::kF32);
  if (family.reduces_across_lanes) return 2 * native;
  if (anchor != nullptr || CostOf(family.body) < kCostOfLongChain) return native;
  const int most = native * target.vector_registers / 8;
  return rows.extent > 1 && columns.extent < most ? 2 * native : most;
}

bool IsPlainLoad(const Kernel& kernel, size_t access) {
  const auto load = std::ranges::find(kernel.body, static_cast<int>(access), &Instruction::access);
  return load->prim == Prim::kGather && load->operands.empty();
}

bool IsTransposed(const Kernel& kernel, size_t access, const Axis& rows, LaneStep lane_step) {
  constexpr int64_t kFewestRows = 4;
  const bool scatters = kernel.body.back().operands.size() > 1;  // In an order that matters.
  return lane_step == LaneStep::kAny && rows.extent >= kFewestRows && !scatters &&
         UnitsOf(kernel)[access] == sizeof(float) && rows.steps[access] == sizeof(float) &&
         IsPlainLoad(kernel, access);
}

bool AreLanesFar(const Access& access, int64_t lane_step, int64_t unit) {
  constexpr double kMostLanes = 64;
  double span = kMostLanes * std::abs(static_cast<double>(lane_step));
  for (const auto [extent, stride] : access.indexed) {
    span +=
        static_cast<double>(extent) * std::max(1.0, std::abs(static_cast<double>(stride * unit)));
  }
  return span >= std::numeric_limits<int32_t>::max();
}

// How many of `taps` a row's step is, if that is so few that neighbouring windows overlap.
int64_t Slide(int64_t row_step, const Axis& taps, size_t access) {
  for (int64_t slide = 1; slide < taps.extent; ++slide) {
    if (row_step != 0 && row_step == slide * taps.steps[access]) return slide;
  }
  return 0;
}

}  // namespace

LoopCall::LoopCall(const Kernel& kernel, const Axis& rows, const Axis& columns, Nest reduced,
                   const Target& target, std::vector<CodeRequest>& requests) {
  LoopFamily family{.body = kernel.body, .reduced_loops = static_cast<int>(reduced.size())};
  family.reduces_across_lanes = PutLanesOnReducedLoop(kernel, columns, reduced);
  family.lanes = ChooseLanes(family, rows, columns, target);
  const bool unrolls = kernel.over_windows && !family.reduces_across_lanes && !reduced.empty() &&
                       FindAnchor(kernel.body)->prim == Prim::kReduce &&
                       Iterations(reduced) <= kMaxUnrolledTaps && CostOf(kernel.body) < 128;

  for (const Axis& axis : reduced) {
    layout_.push_back(axis.extent);
    if (unrolls) family.taps.push_back(axis.extent);
  }
  const PerAccess units = UnitsOf(kernel);
  const std::vector<bool> inside = ReducedAccesses(kernel.body);
  for (size_t a = 0; a < units.size(); ++a) {
    const Axis& lanes = family.reduces_across_lanes && inside[a] ? reduced.back() : columns;
    const int64_t step = lanes.extent == 1 ? units[a] : lanes.steps[a];
    family.lane_steps.push_back(step == 0          ? LaneStep::kNone
                                : step == units[a] ? LaneStep::kElement
                                                   : LaneStep::kAny);
    if (reduced.empty() && IsTransposed(kernel, a, rows, family.lane_steps.back())) {
      family.lane_steps.back() = LaneStep::kTransposed;
      family.lanes = target.Lanes(DType::kF32);
    }
    if (unrolls) {
      family.same_for_each_row.push_back(rows.steps[a] == 0);
      const bool plain = inside[a] && step == units[a] && IsPlainLoad(kernel, a);
      family.slides.push_back(plain ? Slide(rows.steps[a], reduced.back(), a) : 0);
    }

    family.far_lanes |= AreLanesFar(kernel.accesses[a], step, units[a]);

    layout_.insert(layout_.end(), {rows.steps[a], columns.steps[a]});
    for (const Axis& axis : reduced) layout_.push_back(axis.steps[a]);
    for (const IndexedAxis& axis : kernel.accesses[a].indexed) {
      layout_.insert(layout_.end(), {axis.extent - 1, axis.stride * units[a]});
    }
  }

  const auto gathers = std::ranges::count(family.lane_steps, LaneStep::kAny);
  gathers_ = gathers + std::ranges::count(family.lane_steps, LaneStep::kTransposed) > 0;
  const int64_t busy_lanes = std::min<int64_t>(
      target.Lanes(DType::kF32), (family.reduces_across_lanes ? reduced.back() : columns).extent);
  cycles_ = (CostOf(kernel.body) / static_cast<double>(busy_lanes) + static_cast<double>(gathers)) *
                static_cast<double>(Iterations(reduced)) +
            CyclesOfMisses(kernel, columns.extent);

  std::string key = family.Key();
  requests.push_back({std::move(key),
                      [family = std::move(family)](Code& code) { EmitLoopKernel(family, code); },
                      &code_});
}

double CyclesOfMisses(const Kernel& kernel, int64_t columns) {
  constexpr int64_t kLargeTable = 1 << 16;
  constexpr double kCyclesPerMiss = 40;  // Several are under way at once.
  double cycles = 0;
  for (const Access& access : kernel.accesses) {
    const auto is_large = [](IndexedAxis axis) { return axis.extent * axis.stride >= kLargeTable; };
    if (kernel.panel_width == 0 && std::ranges::any_of(access.indexed, is_large)) {
      cycles += kCyclesPerMiss /
                static_cast<double>(std::clamp<int64_t>(access.indexed.back().stride, 1, columns));
    }
  }
  return cycles;
}

}  // namespace kiln
