#include "compiler/graph/assemble.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace kiln {
namespace {

struct Visit {
  int index;
  size_t next_edge = 0;
};

// The source of a node's nth edge, counting data edges and then control edges; -1 after the last.
OpId NthSource(const OpNode& node, size_t n) {
  if (n < node.inputs.size()) return node.inputs[n].node;
  n -= node.inputs.size();
  return n < node.control_inputs.size() ? node.control_inputs[n] : -1;
}

// Names the nodes in the direction that data flows, which is back along `path`.
absl::Status CycleError(const std::vector<OpNode>& nodes, const std::vector<Visit>& path,
                        int start) {
  constexpr int kMaxNamed = 10;
  std::string names = absl::CEscape(nodes[start].name);
  int count = 0;
  for (auto visit = path.rbegin(); visit->index != start; ++visit) {
    if (++count == kMaxNamed) absl::StrAppend(&names, " -> ...");
    if (count >= kMaxNamed) break;
    absl::StrAppend(&names, " -> ", absl::CEscape(nodes[visit->index].name));
  }
  return Blame(nodes[start],
               Invalid("the graph has a cycle: %s -> %s", names, absl::CEscape(nodes[start].name)));
}

// A depth-first walk, which meets any cycle on its own stack. Iterative, because an unrolled model
// can be a chain of a million nodes.
absl::StatusOr<std::vector<int>> Sort(const std::vector<OpNode>& nodes, OpId first) {
  enum class Mark : uint8_t { kNew, kOnPath, kDone };
  std::vector<Mark> marks(nodes.size(), Mark::kNew);
  std::vector<int> order;
  std::vector<Visit> path;
  const auto enter = [&](int index) {
    if (marks[index] != Mark::kNew) return;
    marks[index] = Mark::kOnPath;
    path.push_back({index});
  };
  for (int root = 0; root < nodes.size(); ++root) {
    for (enter(root); !path.empty();) {
      Visit& visit = path.back();
      const OpId source = NthSource(nodes[visit.index], visit.next_edge++);
      if (source < 0) {
        marks[visit.index] = Mark::kDone;
        order.push_back(visit.index);
        path.pop_back();
      } else if (const int index = source - first; index >= 0 && !ClosesLoop(nodes[index])) {
        if (marks[index] == Mark::kOnPath) return CycleError(nodes, path, index);
        enter(index);
      }
    }
  }
  return order;
}

}  // namespace

bool ClosesLoop(const OpNode& node) {
  return node.op == "NextIteration" || node.op == "RefNextIteration";
}

absl::StatusOr<std::vector<OpId>> Assemble(std::vector<OpNode> nodes, OpGraph& graph) {
  const OpId first = graph.size();
  KILN_ASSIGN_OR_RETURN(const std::vector<int> order, Sort(nodes, first));
  std::vector<OpId> final_ids(order.size());
  for (int i = 0; i < order.size(); ++i) final_ids[order[i]] = first + i;
  const auto renumber = [&](OpId& id) {
    if (id >= first) id = final_ids[id - first];
  };
  for (int index : order) {
    OpNode& node = nodes[index];
    for (Endpoint& input : node.inputs) renumber(input.node);
    std::ranges::for_each(node.control_inputs, renumber);
    KILN_RETURN_IF_ERROR(graph.Add(std::move(node)).status());
  }
  return final_ids;
}

}  // namespace kiln
