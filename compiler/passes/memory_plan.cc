// Steps are replayed against a first-fit allocator. Taking the lowest gap keeps the arena small,
// and tends to hand a kernel the bytes that were read last, which are still in cache.
#include "compiler/passes/memory_plan.h"

#include <algorithm>
#include <limits>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/memory.h"

namespace kiln {
namespace {

class FirstFit {
 public:
  int64_t Allocate(int64_t bytes) {
    const auto gap = std::ranges::find_if(
        gaps_, [&](const auto& gap) { return gap.second - gap.first >= bytes; });
    const auto [begin, end] = *gap;
    gaps_.erase(gap);
    if (begin + bytes < end) gaps_.emplace(begin + bytes, end);
    return begin;
  }

  void Free(int64_t begin, int64_t bytes) {
    int64_t end = begin + bytes;
    if (auto next = gaps_.extract(end)) end = next.mapped();
    const auto after = gaps_.lower_bound(begin);
    if (after != gaps_.begin() && std::prev(after)->second == begin)
      begin = std::prev(after)->first;
    gaps_[begin] = end;
  }

 private:
  std::map<int64_t, int64_t> gaps_ = {{0, std::numeric_limits<int64_t>::max()}};  // Begin to end.
};

std::vector<NodeId> BuffersOf(const Action& step) {
  std::vector<NodeId> buffers;
  for (const Kernel& kernel : KernelsOf(step)) {
    for (const Access& access : kernel.accesses) {
      if (access.buffer >= 0) buffers.push_back(access.buffer);
    }
  }
  if (const auto* check = std::get_if<CheckStep>(&step)) {
    for (const BufferView& operand : check->operands) buffers.push_back(operand.buffer);
  }
  return buffers;
}

}  // namespace

absl::StatusOr<MemoryPlan> PlanMemory(const KernelSchedule& schedule) {
  const Graph& graph = schedule.graph;
  std::vector<int> uses_left(graph.size());
  std::vector<bool> is_result(graph.size());
  for (const Action& step : schedule.steps) {
    for (NodeId buffer : BuffersOf(step)) ++uses_left[buffer];
    if (const auto* result = std::get_if<ResultStep>(&step)) is_result[result->value.buffer] = true;
  }

  const auto bytes_of = [&](NodeId id) {
    return RoundUp(graph[id].type.bytes(), kBufferAlignment);
  };
  MemoryPlan plan;
  FirstFit arena;
  for (const Action& step : schedule.steps) {
    const NodeId output = KernelsOf(step).empty() ? -1 : KernelsOf(step).back().output();
    if (output >= 0 && !is_result[output] && !plan.offsets.contains(output)) {
      const int64_t offset = plan.offsets[output] = arena.Allocate(bytes_of(output));
      plan.arena_bytes = std::max(plan.arena_bytes, offset + bytes_of(output));
      if (plan.arena_bytes > MaxAllocationBytes()) {
        return absl::ResourceExhaustedError(
            absl::StrFormat("a temporary %s takes working memory over the limit of %d bytes",
                            Print(graph[output].type), MaxAllocationBytes()));
      }
    }
    for (NodeId buffer : BuffersOf(step)) {
      if (--uses_left[buffer] == 0 && plan.offsets.contains(buffer)) {
        arena.Free(plan.offsets[buffer], bytes_of(buffer));
      }
    }
  }
  return plan;
}

}  // namespace kiln
