#include "compiler/passes/reach.h"

#include <algorithm>
#include <ranges>

namespace kiln {
namespace {

struct Stride {
  int64_t extent;
  int64_t step;
};
using Strides = absl::InlinedVector<Stride, 8>;

int64_t Count(absl::Span<const Stride> loops) {
  int64_t count = 1;
  for (const Stride& loop : loops) count *= loop.extent;
  return count;
}

int64_t Highest(absl::Span<const Stride> loops) {
  int64_t highest = 0;
  for (const auto [extent, step] : loops) highest += std::max<int64_t>(0, (extent - 1) * step);
  return highest;
}

// The highest position that `loops` reach from iteration `first` to iteration `last`.
int64_t Highest(absl::Span<const Stride> loops, int64_t first, int64_t last) {
  if (first == 0 && last == Count(loops) - 1) return Highest(loops);
  const absl::Span<const Stride> inner = loops.subspan(1);
  const int64_t lap = Count(inner);
  const int64_t step = loops[0].step;
  const int64_t a = first / lap;
  const int64_t b = last / lap;
  if (a == b) return a * step + Highest(inner, first % lap, last % lap);
  const int64_t ends = std::max(a * step + Highest(inner, first % lap, lap - 1),
                                b * step + Highest(inner, 0, last % lap));
  if (b == a + 1) return ends;
  return std::max(ends, std::max((a + 1) * step, (b - 1) * step) + Highest(inner));
}

// The highest of the access's positions times `sign`, without its offset.
int64_t Extreme(const Kernel& kernel, int access, Interval results, int sign) {
  const Access& walk = kernel.accesses[access];
  const bool reads_panels = access == PanelsOf(kernel);
  Strides counted;  // The loops that count results.
  Strides whole;    // Those that run in full for each.
  for (size_t i = 0; i < kernel.loops.size(); ++i) {
    const auto [extent, role] = kernel.loops[i];
    const int64_t step = sign * walk.map.strides[i];
    if (role == LoopRole::kColumn && reads_panels) {
      counted.push_back({extent, 0});
      whole.push_back({kernel.panel_width, step});
    } else {
      (role == LoopRole::kReduced ? whole : counted).push_back({extent, step});
    }
  }
  for (const IndexedAxis& axis : walk.indexed) whole.push_back({axis.extent, sign * axis.stride});
  return Highest(counted, results.begin, results.end - 1) + Highest(whole);
}

int64_t StorePosition(const Kernel& kernel, int64_t result) {
  const Affine& map = kernel.accesses[kernel.body.back().access].map;
  int64_t position = map.offset;
  for (size_t i = kernel.loops.size(); i-- > 0;) {
    if (kernel.loops[i].role == LoopRole::kReduced) continue;
    position += result % kernel.loops[i].extent * map.strides[i];
    result /= kernel.loops[i].extent;
  }
  return position;
}

}  // namespace

int64_t CountResults(const Kernel& kernel) {
  int64_t count = 1;
  for (const Loop& loop : kernel.loops) count *= loop.role == LoopRole::kReduced ? 1 : loop.extent;
  return count;
}

Interval Hull(Interval a, Interval b) {
  if (a.size() == 0 || b.size() == 0) return a.size() == 0 ? b : a;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

Interval Reach(const Kernel& kernel, int access, Interval results) {
  if (results.size() == 0) return {};
  const int64_t offset = kernel.accesses[access].map.offset;
  return {offset - Extreme(kernel, access, results, -1),
          offset + Extreme(kernel, access, results, 1) + 1};
}

// Loops follow the result's layout, so stores ascend.
Interval ResultsIn(const Kernel& kernel, Interval positions) {
  const auto all = std::views::iota(int64_t{0}, CountResults(kernel));
  const auto first_from = [&](int64_t position) {
    const auto before = [&](int64_t result) { return StorePosition(kernel, result) < position; };
    return static_cast<int64_t>(std::ranges::partition_point(all, before) - all.begin());
  };
  const Interval results{first_from(positions.begin), first_from(positions.end)};
  const auto column = std::ranges::find(kernel.loops, LoopRole::kColumn, &Loop::role);
  if (results.size() == 0 || column == kernel.loops.end()) return results;
  return {results.begin / column->extent * column->extent, RoundUp(results.end, column->extent)};
}

int PanelsOf(const Kernel& kernel) {
  return kernel.panel_width > 0 ? kernel.body[FindAnchor(kernel.body)->operands[1]].access : -1;
}

bool IsOnBytes(const Kernel& kernel) {
  const Instruction* dot = kernel.panel_width > 0 ? FindAnchor(kernel.body) : nullptr;
  return dot != nullptr && kernel.body[dot->operands[0]].dtype != dot->dtype;
}

}  // namespace kiln
