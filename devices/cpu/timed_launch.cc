#include "devices/cpu/timed_launch.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "devices/cpu/loop_emitter.h"

namespace kiln {
namespace {

int OperationsOf(const Instruction& instruction) {
  if (!IsFloat(instruction.dtype)) return 0;
  switch (instruction.prim) {
    case Prim::kPackedDot:
      return 2;
    case Prim::kReduce:
    case Prim::kScan:
      return 1;
    case Prim::kScatter:
      return instruction.combiner == Prim::kSecond ? 0 : 1;
    default:
      return IsElementwise(instruction.prim) ? 1 : 0;
  }
}

double CountFlops(const Kernel& kernel) {
  double results = 1;
  double terms = 1;
  for (const Loop& loop : kernel.loops) {
    (loop.role == LoopRole::kReduced ? terms : results) *= static_cast<double>(loop.extent);
  }
  const std::vector<bool> inside = ReducedInstructions(kernel.body);
  const Instruction* anchor = FindAnchor(kernel.body);
  double flops = 0;
  for (size_t i = 0; i < kernel.body.size(); ++i) {
    flops += OperationsOf(kernel.body[i]) * (inside[i] || &kernel.body[i] == anchor ? terms : 1);
  }
  return flops * results;
}

// The elements that `access` visits, with repeats where windows overlap or indices collide.
double CountVisits(const Kernel& kernel, const Access& access) {
  double visits = 1;
  for (size_t i = 0; i < kernel.loops.size(); ++i) {
    if (access.map.strides[i] != 0 || !access.indexed.empty()) {
      visits *= static_cast<double>(kernel.loops[i].extent);
    }
  }
  return visits;
}

double CountBytes(const Graph& graph, const Kernel& kernel, absl::Span<const NodeId> inner) {
  absl::InlinedVector<std::pair<NodeId, double>, 8> visits;
  for (const Access& access : kernel.accesses) {
    if (access.buffer < 0 || std::ranges::count(inner, access.buffer) > 0) continue;
    auto* entry = std::ranges::find(visits, access.buffer, &std::pair<NodeId, double>::first);
    if (entry == visits.end()) entry = &visits.emplace_back(access.buffer, 0);
    entry->second += CountVisits(kernel, access);
  }
  double bytes = 0;
  for (const auto& [buffer, count] : visits) {
    const TensorType& type = graph[buffer].type;
    bytes += std::min(count, static_cast<double>(type.size())) * SizeOf(type.dtype);
  }
  return bytes;
}

}  // namespace

StepSummary Summarize(const Graph& graph, const Action& step, const Launch& launch) {
  const auto* chain = std::get_if<Chain>(&step);
  const auto inner = chain != nullptr ? chain->inner : absl::Span<const NodeId>();
  StepSummary summary;
  for (const Kernel& kernel : KernelsOf(step)) {
    summary.stages.push_back(
        {Describe(kernel), kernel.origins, CountFlops(kernel), CountBytes(graph, kernel, inner)});
    summary.origins.insert(summary.origins.end(), kernel.origins.begin(), kernel.origins.end());
  }
  std::ranges::sort(summary.origins);
  summary.origins.erase(std::ranges::unique(summary.origins).begin(), summary.origins.end());
  summary.description = chain != nullptr ? Describe(*chain) : summary.stages[0].description;
  if (const std::string method = launch.method(); !method.empty()) {
    summary.description = absl::StrCat(method, " ", summary.description);
  }
  return summary;
}

TimedLaunch::TimedLaunch(const Launch& launch, const StepSummary& summary)
    : launch_(launch),
      summary_(summary),
      tasks_(launch.tasks()),
      stage_times_(tasks_.size() * summary.stages.size()) {}

void TimedLaunch::Run(int64_t task, Buffers buffers) const {
  thread_local int thread = gettid();
  const size_t stages = summary_.stages.size();
  const auto times = absl::MakeSpan(stage_times_).subspan(task * stages, stages);
  const absl::Time start = absl::Now();
  launch_.RunTimed(task, buffers, times);
  tasks_[task] = {thread, start, absl::Now()};
  if (stages == 1) times[0] = tasks_[task].end - start;
}

KernelEvent TimedLaunch::Finish() {
  const absl::Time end = absl::Now();
  const size_t stages = summary_.stages.size();
  for (size_t i = stages; i < stage_times_.size(); ++i) stage_times_[i % stages] += stage_times_[i];
  stage_times_.resize(stages);
  return {summary_.description, summary_.origins, start_, end,
          summary_.stages,      stage_times_,     tasks_};
}

}  // namespace kiln
