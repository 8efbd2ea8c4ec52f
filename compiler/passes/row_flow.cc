#include "compiler/passes/row_flow.h"

#include <algorithm>

namespace kiln {
namespace {

class RowTracer {
 public:
  RowTracer(const Graph& graph, absl::Span<const RowRun> params, int64_t batch)
      : graph_(graph), params_(params), batch_(batch) {
    for (NodeId id = 0; id < graph.size(); ++id) runs_.push_back(Trace(graph[id]));
  }

  std::optional<RowRun> RunOf(NodeId id) const { return runs_[id]; }

 private:
  int AxisOf(const Node& node) const { return BatchAxis(node.type.dims, batch_); }

  // With the batch in it twice, as in an outer product, a value belongs to no one row.
  bool IsSquared(const Node& node) const {
    int64_t factors = 0;
    for (int64_t extent : node.type.dims) {
      for (; extent > 0 && extent % batch_ == 0; extent /= batch_) ++factors;
    }
    return factors > 1;
  }

  std::optional<RowRun> Trace(const Node& node) const {
    if (IsSquared(node)) return std::nullopt;
    const int axis = AxisOf(node);
    if (node.prim == Prim::kParam) return params_[node.attrs.index];
    if (node.prim == Prim::kAfter) return runs_[node.inputs[0]];
    if (node.prim == Prim::kIota) {
      return node.attrs.axes[0] == axis ? std::nullopt : std::optional(kAnyRun);
    }

    std::optional<RowRun> run = kAnyRun;
    bool accounted = axis < 0 || node.prim == Prim::kBroadcast;  // For its batch axis.
    for (int i = 0; run && i < node.inputs.size(); ++i) {
      const std::optional<RowRun> carried = Carry(node, i);
      run = carried ? MergeRuns(*run, *carried) : std::nullopt;
      accounted |= AxisOf(graph_[node.inputs[i]]) >= 0;
    }
    return accounted ? run : std::nullopt;
  }

  // The run that operand `i` gives to `node`.
  std::optional<RowRun> Carry(const Node& node, int i) const {
    const Node& operand = graph_[node.inputs[i]];
    if (node.prim == Prim::kGather && PicksOwnRow(node)) {
      if (i == 0) return runs_[node.inputs[0]] ? std::optional<RowRun>(1) : std::nullopt;
      if (i == 1 + AxisOf(graph_[node.inputs[0]])) return 1;
    }
    const std::optional<RowRun> run = runs_[node.inputs[i]];
    const int from = AxisOf(operand);
    if (!run || from < 0) return run;
    const int to = AxisOf(node);
    if (to < 0) return std::nullopt;
    if (node.prim == Prim::kReshape) return Reshaped(operand, from, *run, node, to);
    const bool kept = operand.type.dims[from] == node.type.dims[to] && Keeps(node, i, from);
    return kept ? run : std::nullopt;
  }

  // Whether `node` treats each index of that axis of operand `i` alike and apart.
  bool Keeps(const Node& node, int i, int axis) const {
    const Attrs& attrs = node.attrs;
    const int rank = graph_[node.inputs[i]].type.rank();
    const int indices =
        static_cast<int>(node.inputs.size()) - (node.prim == Prim::kScatter ? 2 : 1);
    switch (node.prim) {
      case Prim::kBroadcast:
      case Prim::kTranspose:
        return true;
      case Prim::kSlice:
      case Prim::kPad:
        return attrs.start[axis] == 0 && attrs.stride[axis] == 1;
      case Prim::kWindow:
      case Prim::kConcat:
      case Prim::kReduce:
      case Prim::kScan:
        return std::ranges::count(attrs.axes, axis) == 0;
      case Prim::kGather:
        return i > 0 || axis >= indices;
      case Prim::kScatter:
        return i < 2 && rank - axis <= node.type.rank() - indices;
      case Prim::kDot:
        return axis != rank - 1 - i;
      case Prim::kConv:
        return i == 0 && axis == 0;
      default:
        return IsElementwise(node.prim);
    }
  }

  // A reshape moves nothing, so rows stay as many elements apart.
  std::optional<RowRun> Reshaped(const Node& operand, int from, RowRun run, const Node& node,
                                 int to) const {
    const int64_t old_stride = RowMajorStrides(operand.type.dims)[from];
    const int64_t stride = RowMajorStrides(node.type.dims)[to];
    const int64_t old_slack = operand.type.dims[from] / batch_;
    const int64_t slack = node.type.dims[to] / batch_;
    if (node.type.size() == 0) return kAnyRun;
    if (run == kAnyRun && stride % old_stride == 0 &&
        (old_stride * old_slack) % (stride * slack) == 0) {
      return kAnyRun;
    }
    const int64_t apart = old_stride * (run == kAnyRun ? old_slack : run);
    if (apart % stride != 0 || slack % (apart / stride) != 0) return std::nullopt;
    return apart / stride;
  }

  // Whether a gather indexes its source's batch axis by the number of the row that it is filling.
  bool PicksOwnRow(const Node& gather) const {
    const Node& source = graph_[gather.inputs[0]];
    const int axis = AxisOf(source);
    if (axis < 0 || axis + 1 >= gather.inputs.size() || source.type.dims[axis] != batch_) {
      return false;
    }
    const Node* index = &graph_[gather.inputs[1 + axis]];
    while (AxisOf(*index) >= 0 && index->type.dims[AxisOf(*index)] == batch_ &&
           !IsSquared(*index)) {
      if (index->prim == Prim::kIota) return index->attrs.axes[0] == AxisOf(*index);
      if (index->prim != Prim::kBroadcast && index->prim != Prim::kTranspose) break;
      index = &graph_[index->inputs[0]];
    }
    return false;
  }

  const Graph& graph_;
  const absl::Span<const RowRun> params_;
  const int64_t batch_;
  std::vector<std::optional<RowRun>> runs_;
};

}  // namespace

int BatchAxis(DimSpan dims, int64_t batch) {
  const auto* axis =
      std::ranges::find_if(dims, [&](int64_t extent) { return extent > 0 && extent % batch == 0; });
  return axis == dims.end() ? -1 : static_cast<int>(axis - dims.begin());
}

std::optional<RowRun> MergeRuns(RowRun a, RowRun b) {
  if (a != kAnyRun && b != kAnyRun && a != b) return std::nullopt;
  return std::max(a, b);
}

std::vector<std::optional<RowRun>> TraceRows(const Graph& graph, absl::Span<const RowRun> params,
                                             int64_t batch) {
  const RowTracer tracer(graph, params, batch);
  std::vector<std::optional<RowRun>> runs;
  for (NodeId result : graph.results()) runs.push_back(tracer.RunOf(result));
  return runs;
}

}  // namespace kiln
