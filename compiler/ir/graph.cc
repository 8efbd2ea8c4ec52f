#include "compiler/ir/graph.h"

#include <tuple>

#include "absl/hash/hash.h"

namespace kiln {
namespace {

// What identifies a constant: its content if small, else where it lies.
std::pair<absl::string_view, const void*> IdentityOf(const Tensor& value) {
  if (!value.has_value()) return {};
  if (value.bytes() <= kSmallConstantBytes) return {value.raw(), nullptr};
  return {{}, value.data()};
}

auto KeyOf(const Node& node) {
  const Attrs& a = node.attrs;
  return std::tuple_cat(std::tie(node.prim, node.type, node.inputs, a.index, a.axes, a.start,
                                 a.stride, a.dilation, a.combiner, a.code, a.message),
                        IdentityOf(a.value));
}

}  // namespace

NodeId Graph::Add(Node node) {
  const auto key = KeyOf(node);
  NodeIds& bucket = by_hash_[absl::HashOf(key)];
  for (NodeId id : bucket) {
    if (KeyOf(nodes_[id]) == key) return id;
  }
  const NodeId id = size();
  bucket.push_back(id);
  if (node.prim == Prim::kParam) params_.push_back(id);
  nodes_.push_back(std::move(node));
  return id;
}

std::vector<bool> Graph::Live() const {
  std::vector<bool> live(size());
  for (NodeId id : results_) live[id] = true;
  for (NodeId id = size() - 1; id >= 0; --id) {
    if (!live[id]) continue;
    for (NodeId input : nodes_[id].inputs) live[input] = true;
  }
  return live;
}

std::vector<NodeIds> Graph::Users() const {
  const std::vector<bool> live = Live();
  std::vector<NodeIds> users(size());
  for (NodeId id = 0; id < size(); ++id) {
    if (!live[id]) continue;
    for (NodeId input : nodes_[id].inputs) users[input].push_back(id);
  }
  return users;
}

const Tensor* SplatValue(const Graph& graph, NodeId id) {
  while (IsView(graph[id].prim)) id = graph[id].inputs[0];
  const Node& node = graph[id];
  return node.prim == Prim::kConstant && node.type.size() == 1 ? &node.attrs.value : nullptr;
}

}  // namespace kiln
