// The start of a slice is one of the values that a plan is made for, so a loop over x[t] would be
// planned again on every turn. Where the start cannot change the result's shape, this takes it out:
//
//     StridedSlice(x, Pack(t, 2), Pack(t + 1, 5), strides)                           x[t, 2:5]
//     _StridedSliceAt(x, Pack(0, 2), Pack(0, 5), strides, Pack(t, 2), Pack(t + 1, 5)) moving=[0]
//
// The old bounds stay as inputs, so the slice still waits for, and dies with, all that it did.
#include <algorithm>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/status.h"
#include "compiler/ops/bound_op.h"
#include "compiler/partition/expand.h"

namespace kiln {
namespace {

class SliceMover {
 public:
  explicit SliceMover(GraphEditor& graph) : graph_(graph), from_data_(graph.size(), true) {}

  // A node that is malformed is left for the pruner and the lowerings to refuse.
  void Run() {
    for (auto id = static_cast<OpId>(graph_.cut().feeds.size()); id < from_data_.size(); ++id) {
      const absl::StatusOr<BoundOp> op = Bind(graph_[id]);
      if (!op.ok() || op->is_host()) continue;
      const bool moved = (graph_[id].op == "Slice" && MoveSlice(id, *op)) ||
                         (graph_[id].op == "StridedSlice" && MoveStridedSlice(id, *op));
      from_data_[id] = moved || ReadsData(graph_[id], *op);
    }
  }

 private:
  using Entries = std::vector<int64_t>;

  bool ReadsData(const OpNode& node, const BoundOp& op) const {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (op.inputs[i].arg->use == InputUse::kData && from_data_[node.inputs[i].node]) return true;
    }
    return false;
  }

  // Null unless `value` is a Pack.
  const std::vector<Endpoint>* Packed(Endpoint value) const {
    const OpNode& node = graph_[value.node];
    return node.op == "Pack" && value.port == 0 ? &node.inputs : nullptr;
  }

  // Null unless `value` is an integer constant.
  const Tensor* Literal(Endpoint value) const {
    const OpNode* node = &graph_[value.node];
    while (node->op == "Identity" && node->inputs.size() == 1 &&
           node->inputs[0].node < value.node) {
      value = node->inputs[0];
      node = &graph_[value.node];
    }
    const auto attr = node->attrs.find("value");
    if (node->op != "Const" || attr == node->attrs.end()) return nullptr;
    const auto* literal = std::get_if<Tensor>(&attr->second);
    return literal != nullptr && IsInteger(literal->dtype()) ? literal : nullptr;
  }

  // Whether entry `i` of a Slice's sizes is surely not the -1 that means "to the end".
  bool IsFixedSize(Endpoint sizes, int64_t i) const {
    if (const std::vector<Endpoint>* entries = Packed(sizes)) {
      const Tensor* size = i < entries->size() ? Literal((*entries)[i]) : nullptr;
      return size != nullptr && size->size() == 1 && size->IntAt(0) != -1;
    }
    const Tensor* all = Literal(sizes);
    return all != nullptr && i < all->size() && all->IntAt(i) != -1;
  }

  Endpoint Zeros(OpId slice, DType dtype, Dims dims) {
    const Entries zeros(NumElements(dims));
    const Tensor value = Tensor::FromInts({dtype, std::move(dims)}, zeros);
    return {graph_.Add({.name = graph_[slice].name + "/_zero",
                        .op = "Const",
                        .attrs = {{"dtype", dtype}, {"value", value}}},
                       slice)};
  }

  // A Pack like `pack`, with zeros for `entries`.
  Endpoint Without(const Entries& entries, Endpoint pack, OpId slice, DType dtype) {
    OpNode settled = graph_[pack.node];
    settled.name = graph_[slice].name + "/_bound";
    settled.control_inputs.clear();
    const Endpoint zero = Zeros(slice, dtype, {});
    for (const int64_t entry : entries) settled.inputs[entry] = zero;
    return {graph_.Add(std::move(settled), slice)};
  }

  bool MoveSlice(OpId id, const BoundOp& op) {
    OpNode& slice = graph_[id];
    const Endpoint begin = slice.inputs[1];
    const Endpoint sizes = slice.inputs[2];
    const std::vector<Endpoint>* starts = Packed(begin);
    const Tensor* literal_sizes = Literal(sizes);
    const int64_t rank = starts != nullptr          ? std::ssize(*starts)
                         : literal_sizes != nullptr ? literal_sizes->size()
                                                    : 0;
    if (!from_data_[begin.node] || rank > kMaxRank) return false;
    Entries moving;
    for (int64_t i = 0; i < rank; ++i) {
      if (starts != nullptr && !from_data_[(*starts)[i].node]) continue;
      if (!IsFixedSize(sizes, i)) return false;
      moving.push_back(i);
    }
    if (moving.empty()) return false;
    const DType dtype = op.inputs[1].dtype;
    slice.inputs[1] =
        starts != nullptr ? Without(moving, begin, id, dtype) : Zeros(id, dtype, {rank});
    slice.inputs.push_back(begin);
    slice.attrs["moving"] = moving;
    slice.op = "_SliceAt";
    return true;
  }

  bool MoveStridedSlice(OpId id, const BoundOp& op) {
    constexpr size_t kMaskBits = 32;
    OpNode& slice = graph_[id];
    const Endpoint begin = slice.inputs[1];
    const Endpoint end = slice.inputs[2];
    const std::vector<Endpoint>* starts = Packed(begin);
    if (starts == nullptr || starts->size() > kMaskBits) return false;
    const auto mask = [&](const char* name) { return std::get<int64_t>(op.attrs.at(name)); };
    const int64_t indices =
        mask("shrink_axis_mask") & ~mask("ellipsis_mask") & ~mask("new_axis_mask");
    Entries moving;
    for (int64_t i = 0; i < starts->size(); ++i) {
      if ((indices >> i & 1) != 0 && from_data_[(*starts)[i].node]) moving.push_back(i);
    }
    if (moving.empty()) return false;
    const DType dtype = op.inputs[1].dtype;
    slice.inputs[1] = Without(moving, begin, id, dtype);
    // The end of an index is never read.
    if (const std::vector<Endpoint>* stops = Packed(end);
        stops && stops->size() == starts->size()) {
      slice.inputs[2] = Without(moving, end, id, dtype);
    }
    slice.inputs.insert(slice.inputs.end(), {begin, end});
    slice.attrs["moving"] = moving;
    slice.op = "_StridedSliceAt";
    return true;
  }

  GraphEditor& graph_;
  // By original node: whether constants and shapes do not determine its value.
  std::vector<bool> from_data_;
};

}  // namespace

absl::Status MoveSlices(GraphEditor& graph) {
  SliceMover(graph).Run();
  return absl::OkStatus();
}

}  // namespace kiln
