#include "devices/kernel_work.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"

namespace kiln {
namespace {

int OperationsOf(const Instruction& instruction) {
  if (!IsFloat(instruction.dtype) && instruction.prim != Prim::kPackedDot) return 0;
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
    flops += OperationsOf(kernel.body[i]) *
             (kernel.by_rows || inside[i] || &kernel.body[i] == anchor ? terms : 1);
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

KernelWork WorkOf(const Graph& graph, const Kernel& kernel, absl::Span<const NodeId> inner) {
  return {Describe(kernel), kernel.origins, CountFlops(kernel), CountBytes(graph, kernel, inner)};
}

}  // namespace kiln
