// Folding a model's weights means touching all of them, which is a job for compiled kernels, and
// should happen once however many shapes the model meets. So each constant that the rest of the
// graph reads is cut out as a recipe: a graph of its own that mentions no batch size, and so is the
// same in every plan. A batch norm's scale and the packing that follows fuse into one pass over
// the original weights.
#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/status.h"
#include "compiler/ir/cost.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

// Anything larger is a computation that happens to have no feeds. It waits for the run, which can
// be cancelled and does not keep its results.
constexpr double kMaxOperations = 1 << 30;
constexpr int64_t kMaxGrowthBytes = 16 << 20;

bool IsLargeConstant(const Node& node) {
  return node.prim == Prim::kConstant && node.type.bytes() > kSmallConstantBytes;
}

// Whether kernels read `id` as cheaply as they would a constant of its own.
bool IsFreeToRead(const Graph& graph, NodeId id) {
  while (graph[id].prim == Prim::kReshape) id = graph[id].inputs[0];
  const Node& node = graph[id];
  return node.inputs.empty() ||
         (IsView(node.prim) && node.type.size() > graph[node.inputs[0]].type.size());
}

// The constant nodes that are worth holding and that something else reads.
std::vector<bool> ChooseWeights(const Graph& graph, bool copies_constants) {
  std::vector<bool> foldable = FindConstants(graph);
  std::vector<int64_t> source_bytes(graph.size());  // Of the largest constant behind each node.
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    if (node.prim == Prim::kConstant) source_bytes[id] = node.type.bytes();
    for (NodeId input : node.inputs) {
      foldable[id] = foldable[id] && foldable[input];
      source_bytes[id] = std::max(source_bytes[id], source_bytes[input]);
    }
    // Room for widening int8 to float32, and for padding.
    const bool bloats = node.type.bytes() > 8 * source_bytes[id] + kMaxGrowthBytes;
    const bool widens_repeats =  // Kernels do that for nothing, and may use the narrowness.
        node.prim == Prim::kConvert && graph[node.inputs[0]].prim == Prim::kBroadcast;
    if (bloats || widens_repeats || CountOperations(graph, node) > kMaxOperations)
      foldable[id] = false;
  }

  std::vector<bool> read(graph.size());
  std::vector<bool> chosen(graph.size());
  for (NodeId id : graph.results()) read[id] = true;
  for (NodeId id = graph.size() - 1; id >= 0; --id) {
    if (!read[id]) continue;
    chosen[id] = (foldable[id] && !IsFreeToRead(graph, id)) ||
                 (copies_constants && IsLargeConstant(graph[id]) && !IsBoxed(graph[id].type.dtype));
    if (chosen[id]) continue;
    for (NodeId input : graph[id].inputs) read[input] = true;
  }
  return chosen;
}

absl::StatusOr<Tensor> Fold(const Graph& graph, NodeId weight, const PassContext& context) {
  absl::flat_hash_map<NodeId, Value> copies = {{weight, Value()}};
  std::vector<NodeId> needed = {weight};
  for (size_t next = 0; next < needed.size(); ++next) {
    for (NodeId input : graph[needed[next]].inputs) {
      if (copies.try_emplace(input).second) needed.push_back(input);
    }
  }
  std::ranges::sort(needed);

  Builder builder;
  std::vector<Tensor> sources;
  for (NodeId id : needed) {
    const Node& node = graph[id];
    if (IsLargeConstant(node)) {
      copies[id] = builder.Param(node.type);
      sources.push_back(node.attrs.value);
      continue;
    }
    std::vector<Value> inputs;
    for (NodeId input : node.inputs) inputs.push_back(copies[input]);
    copies[id] = builder.Emit(node.prim, inputs, node.attrs, node.type);
  }
  KILN_ASSIGN_OR_RETURN(Graph recipe, std::move(builder).Finish({copies[weight]}));
  return context.fold(std::move(recipe), sources);
}

}  // namespace

absl::StatusOr<Graph> FoldWeights(const Graph& graph, const PassContext& context) {
  const std::vector<bool> chosen = ChooseWeights(graph, context.copies_constants);
  std::vector<NodeId> weights;
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (chosen[id]) weights.push_back(id);
  }
  std::vector<absl::StatusOr<Tensor>> values(graph.size());
  context.for_each(std::ssize(weights),
                   [&](int64_t i) { values[weights[i]] = Fold(graph, weights[i], context); });
  return Rewrite(graph, [&](Value x, NodeId original) {
    if (!chosen[original]) return x;
    const absl::StatusOr<Tensor>& value = values[original];
    if (!value.ok()) return x.builder().Fail(value.status());
    return x.builder().Emit(Prim::kConstant, {}, {.value = *value});
  });
}

}  // namespace kiln
