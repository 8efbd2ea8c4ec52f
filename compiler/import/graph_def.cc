// Import takes three steps. Until the last, node i of the GraphDef goes by the provisional id
// base.size() + i, so an edge looks the same whether it leads to an old node or a new one.
//
//   1. Resolve   each NodeDef becomes an OpNode whose edges hold provisional ids.
//   2. Sort      a depth-first walk puts inputs first, and meets any cycle on its own stack.
//   3. Renumber  the edges get their final ids, and the nodes join the graph.
#include "compiler/import/graph_def.h"

#include <algorithm>
#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "compiler/import/attr_value.h"
#include "proto/graph_codec.h"

namespace kiln {
namespace {

// Up to this version, a Placeholder could not tell a scalar from an unknown shape.
constexpr int kLastProducerWithoutScalarPlaceholders = 21;

void ForgetScalarShape(OpNode& placeholder) {
  const auto attr = placeholder.attrs.find("shape");
  if (attr == placeholder.attrs.end()) return;
  auto* shape = std::get_if<PartialShape>(&attr->second);
  if (shape != nullptr && shape->dims && shape->dims->empty()) shape->dims.reset();
}

bool ClosesLoop(const OpNode& node) {
  return node.op == "NextIteration" || node.op == "RefNextIteration";
}

// The source of a node's nth edge, counting data edges and then control edges; -1 after the last.
OpId NthSource(const OpNode& node, size_t n) {
  if (n < node.inputs.size()) return node.inputs[n].node;
  n -= node.inputs.size();
  return n < node.control_inputs.size() ? node.control_inputs[n] : -1;
}

class Importer {
 public:
  explicit Importer(OpGraph base) : graph_(std::move(base)), first_(graph_.size()) {}

  absl::StatusOr<OpGraph> Import(proto::GraphDef& graph_def) && {
    KILN_RETURN_IF_ERROR(Resolve(graph_def));
    KILN_ASSIGN_OR_RETURN(const std::vector<int> order, Sort());
    KILN_RETURN_IF_ERROR(Renumber(order));
    return std::move(graph_);
  }

 private:
  struct Visit {
    int index;
    size_t next_edge = 0;
  };

  absl::Status Resolve(proto::GraphDef& graph_def) {
    for (const proto::NodeDef& def : graph_def.node()) KILN_RETURN_IF_ERROR(Declare(def));
    const bool legacy = graph_def.versions().producer() <= kLastProducerWithoutScalarPlaceholders;
    TensorDecoder tensors;
    for (int i = 0; i < graph_def.node_size(); ++i) {
      proto::NodeDef& def = *graph_def.mutable_node(i);
      OpNode& node = nodes_[i];
      for (const std::string& input : def.input()) KILN_RETURN_IF_ERROR(Connect(input, node));
      for (auto& [name, value] : *def.mutable_attr()) {
        node.attrs.emplace(name, ImportAttr(std::move(value), tensors));
      }
      if (legacy && node.op == "Placeholder") ForgetScalarShape(node);
    }
    return absl::OkStatus();
  }

  absl::Status Declare(const proto::NodeDef& def) {
    const int index = static_cast<int>(nodes_.size());
    const OpNode& node =
        nodes_.emplace_back(OpNode{.name = def.name(), .op = def.op(), .device = def.device()});
    if (node.name.empty()) return Invalid("node %d of the GraphDef has no name", index);
    if (node.op.empty()) return Blame(node, Invalid("the node has no op"));
    if (!new_ids_.emplace(def.name(), first_ + index).second) {
      return Blame(node, Invalid("another node has the same name"));
    }
    return absl::OkStatus();
  }

  absl::Status Connect(absl::string_view input, OpNode& node) const {
    absl::string_view source = input;
    const bool is_control = absl::ConsumePrefix(&source, "^");
    const auto [name, port] = SplitPort(source);
    const auto found = new_ids_.find(name);
    const absl::StatusOr<OpId> id = found != new_ids_.end() ? found->second : graph_.FindNode(name);
    if (!id.ok()) {
      return Blame(node, Invalid("input \"%s\" is not in the graph", absl::CEscape(input)));
    }
    if (is_control) {
      node.control_inputs.push_back(*id);
    } else {
      node.inputs.push_back({*id, port});
    }
    return absl::OkStatus();
  }

  // Iterative, because an unrolled model can be a chain of a million nodes.
  absl::StatusOr<std::vector<int>> Sort() const {
    enum class Mark : uint8_t { kNew, kOnPath, kDone };
    std::vector<Mark> marks(nodes_.size(), Mark::kNew);
    std::vector<int> order;
    std::vector<Visit> path;
    const auto enter = [&](int index) {
      if (marks[index] != Mark::kNew) return;
      marks[index] = Mark::kOnPath;
      path.push_back({index});
    };
    for (int root = 0; root < nodes_.size(); ++root) {
      for (enter(root); !path.empty();) {
        Visit& visit = path.back();
        const OpId source = NthSource(nodes_[visit.index], visit.next_edge++);
        if (source < 0) {
          marks[visit.index] = Mark::kDone;
          order.push_back(visit.index);
          path.pop_back();
        } else if (const int index = source - first_; index >= 0 && !ClosesLoop(nodes_[index])) {
          if (marks[index] == Mark::kOnPath) return CycleError(path, index);
          enter(index);
        }
      }
    }
    return order;
  }

  // Names the nodes in the direction that data flows, which is back along `path`.
  absl::Status CycleError(const std::vector<Visit>& path, int start) const {
    constexpr int kMaxNamed = 10;
    std::string names = absl::CEscape(nodes_[start].name);
    int count = 0;
    for (auto visit = path.rbegin(); visit->index != start; ++visit) {
      if (++count == kMaxNamed) absl::StrAppend(&names, " -> ...");
      if (count >= kMaxNamed) break;
      absl::StrAppend(&names, " -> ", absl::CEscape(nodes_[visit->index].name));
    }
    return Blame(nodes_[start], Invalid("the graph has a cycle: %s -> %s", names,
                                        absl::CEscape(nodes_[start].name)));
  }

  absl::Status Renumber(const std::vector<int>& order) {
    std::vector<OpId> final_ids(order.size());
    for (int i = 0; i < order.size(); ++i) final_ids[order[i]] = first_ + i;
    const auto renumber = [&](OpId& id) {
      if (id >= first_) id = final_ids[id - first_];
    };
    for (int index : order) {
      OpNode& node = nodes_[index];
      for (Endpoint& input : node.inputs) renumber(input.node);
      std::ranges::for_each(node.control_inputs, renumber);
      KILN_RETURN_IF_ERROR(graph_.Add(std::move(node)).status());
    }
    return absl::OkStatus();
  }

  OpGraph graph_;
  const OpId first_;
  std::vector<OpNode> nodes_;                             // In the GraphDef's order.
  absl::flat_hash_map<absl::string_view, OpId> new_ids_;  // Keys point into the GraphDef.
};

}  // namespace

absl::StatusOr<OpGraph> ImportGraphDef(proto::GraphDef&& graph_def, OpGraph base) {
  proto::GraphDef consumed = std::move(graph_def);
  return Importer(std::move(base)).Import(consumed);
}

absl::StatusOr<OpGraph> ImportGraphBytes(absl::string_view bytes) {
  KILN_ASSIGN_OR_RETURN(proto::GraphDef graph_def, ParseGraphDef(bytes));
  return ImportGraphDef(std::move(graph_def));
}

absl::StatusOr<OpGraph> ImportGraphFile(const std::string& path) {
  KILN_ASSIGN_OR_RETURN(proto::GraphDef graph_def, ReadGraphDef(path));
  absl::StatusOr<OpGraph> graph = ImportGraphDef(std::move(graph_def));
  if (!graph.ok()) return Annotate(graph.status(), path);
  return graph;
}

}  // namespace kiln
