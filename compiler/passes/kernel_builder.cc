// The builder walks from the root towards the buffers, carrying the row-major position of the
// element that it wants as an affine function of the loop counters. Elementwise nodes and reshapes
// pass the position on unchanged, other views transform it, and at a buffer it becomes an access:
//
//     add ─────────────── 6i + j                   for i < 4, j < 6
//      ├─ transpose ───── 6i + j
//      │    └─ x[6,4] ─── i + 4j     load x
//      └─ broadcast ───── 6i + j
//           └─ y[6] ───── j          load y
//
// So views cost nothing, and no index is ever divided. When a view cannot transform the position,
// the builder splits a loop or gives some node a buffer, and starts again. Both make progress.
#include "compiler/passes/kernel_builder.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/typing.h"
#include "compiler/passes/compose.h"

namespace kiln {
namespace {

// A node that is read at several positions is inlined once for each, which can compound.
constexpr int kMaxInstructions = 256;

Affine RowMajor(DimSpan dims) { return {0, RowMajorStrides(dims)}; }

// A node, and where in it the loops are.
struct Cursor {
  NodeId node;
  Affine position;
};

class KernelBuilder {
 public:
  KernelBuilder(const Graph& graph, const KernelSpec& spec, std::vector<bool>& stored)
      : graph_(graph), spec_(spec), stored_(stored) {}

  Kernel Build() && {
    do {
      ChooseLoops();
      do {
        Attempt();
      } while (setback_ == Setback::kSplitLoop);
    } while (setback_ == Setback::kStoredNode);

    for (size_t i = 0; i < extents_.size(); ++i) {
      kernel_.loops.push_back({extents_[i], axes_[parts_[i].axis].role});
    }
    std::erase(kernel_.origins, kNoOrigin);
    std::ranges::sort(kernel_.origins);
    kernel_.origins.erase(std::ranges::unique(kernel_.origins).begin(), kernel_.origins.end());
    return std::move(kernel_);
  }

 private:
  enum class Setback : uint8_t { kNone, kSplitLoop, kStoredNode };
  // One step of a loop is `scale` steps along an axis.
  struct Part {
    int axis;
    int64_t scale;
  };
  using Memo = absl::flat_hash_map<std::tuple<NodeId, int64_t, Dims>, int>;

  bool IsLoaded(NodeId id) const { return stored_[id] && id != spec_.buffer; }
  bool Scatters() const { return spec_.root == spec_.buffer && Root().prim == Prim::kScatter; }
  const Node& Root() const { return graph_[spec_.root]; }
  const Dims& DimsOf(NodeId id) const { return graph_[id].type.dims; }

  // The loops.

  // The reduce, scan or dot whose elements correspond one to one to the root's.
  std::optional<NodeId> FindAnchor() const {
    std::vector<NodeId> pending = {spec_.root};
    absl::flat_hash_set<NodeId> seen;
    while (!pending.empty()) {
      const NodeId id = pending.back();
      pending.pop_back();
      const Node& node = graph_[id];
      if (IsLoaded(id) || !seen.insert(id).second) continue;
      if (node.prim == Prim::kReduce || node.prim == Prim::kScan || node.prim == Prim::kPackedDot) {
        return id;
      }
      if (IsElementwise(node.prim) || node.prim == Prim::kReshape) {
        pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
      }
    }
    return std::nullopt;
  }

  // One axis for each of the result's, then those that the anchor reduces.
  void ChooseLoops() {
    anchor_ = FindAnchor();
    result_dims_ = anchor_ ? DimsOf(*anchor_) : Scatters() ? DimsOf(Root().inputs[1]) : spec_.dims;
    axes_.clear();
    for (int64_t extent : result_dims_) axes_.push_back({extent, LoopRole::kParallel});
    if (Scatters()) {
      for (size_t i = 0; i < DimsOf(Root().inputs[2]).size(); ++i)
        axes_[i].role = LoopRole::kOrdered;
    }
    if (anchor_) AddAnchorAxes(graph_[*anchor_]);

    extents_.clear();
    parts_.clear();
    for (int axis = 0; axis < axes_.size(); ++axis) {
      extents_.push_back(axes_[axis].extent);
      parts_.push_back({axis, 1});
    }
  }

  void AddAnchorAxes(const Node& anchor) {
    const Dims& operand = DimsOf(anchor.inputs[0]);
    if (anchor.prim == Prim::kScan) {
      axes_[anchor.attrs.axes[0]].role = LoopRole::kReduced;
    } else if (anchor.prim == Prim::kReduce) {
      for (int64_t axis : anchor.attrs.axes) axes_.push_back({operand[axis], LoopRole::kReduced});
    } else {
      axes_.end()[-2].role = LoopRole::kRow;
      axes_.back().role = LoopRole::kColumn;
      const int64_t steps = StepsInPanelRow(graph_, anchor);
      axes_.push_back({operand.back() / steps, LoopRole::kReduced});
      if (steps > 1) axes_.push_back({steps, LoopRole::kReduced});
    }
  }

  // Restates strides along the leading axes as strides of the loops.
  Affine OverLoops(DimSpan strides, int64_t offset = 0) const {
    Affine walk{offset, Dims(parts_.size(), 0)};
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (extents_[i] == 1 || parts_[i].axis >= strides.size()) continue;
      walk.strides[i] = strides[parts_[i].axis] * parts_[i].scale;
    }
    return walk;
  }

  // Setbacks. Only the first of an attempt counts, and what is built after it is thrown away.

  void Store(NodeId id) {
    if (setback_ != Setback::kNone) return;
    stored_[id] = true;
    setback_ = Setback::kStoredNode;
  }

  void Split(NeedsSplit split) {
    if (setback_ != Setback::kNone) return;
    const Part inner = parts_[split.loop];
    if (axes_[inner.axis].role == LoopRole::kColumn) return Store(*anchor_);
    extents_[split.loop] /= split.inner_extent;
    parts_[split.loop].scale *= split.inner_extent;
    extents_.insert(extents_.begin() + split.loop + 1, split.inner_extent);
    parts_.insert(parts_.begin() + split.loop + 1, inner);
    setback_ = Setback::kSplitLoop;
  }

  // Takes `walk` over an array of `dims` through `map`. If it cannot, `culprit` gets a buffer.
  Affine Follow(const Affine& walk, DimSpan dims, const Affine& map, NodeId culprit) {
    if (setback_ != Setback::kNone) return walk;
    Composition composed = Compose(extents_, walk, dims, map);
    if (auto* affine = std::get_if<Affine>(&composed)) return std::move(*affine);
    const auto* split = std::get_if<NeedsSplit>(&composed);
    split != nullptr ? Split(*split) : Store(culprit);
    return walk;
  }

  // Views.

  Cursor SkipViews(Cursor at) {
    while (!IsLoaded(at.node) && IsView(graph_[at.node].prim)) {
      const Node& view = graph_[at.node];
      kernel_.over_windows |= view.prim == Prim::kWindow;
      at = {view.inputs[0], Follow(at.position, view.type.dims, ViewMap(graph_, view), at.node)};
    }
    return at;
  }

  // The buffer behind `id`, with one stride for each of `id`'s own axes.
  Cursor Locate(NodeId id) {
    Cursor at{id, RowMajor(DimsOf(id))};
    while (!IsLoaded(at.node) && IsView(graph_[at.node].prim)) {
      const Node& view = graph_[at.node];
      Composition composed =
          Compose(DimsOf(id), at.position, view.type.dims, ViewMap(graph_, view));
      if (!std::holds_alternative<Affine>(composed)) break;
      at = {view.inputs[0], std::get<Affine>(std::move(composed))};
    }
    // Overlapping windows could be far larger than what they show.
    const bool repeats = at.node != id && graph_[id].type.size() > graph_[at.node].type.size();
    if (!IsLoaded(at.node)) Store(repeats ? at.node : id);
    return at;
  }

  // The body.

  int Append(Instruction instruction, std::optional<Access> access = std::nullopt) {
    if (access) {
      instruction.access = static_cast<int>(kernel_.accesses.size());
      kernel_.accesses.push_back(*std::move(access));
    }
    kernel_.body.push_back(std::move(instruction));
    return static_cast<int>(kernel_.body.size()) - 1;
  }

  int Load(const Cursor& at) {
    return Append({Prim::kGather, graph_[at.node].type.dtype}, Access{at.node, at.position});
  }

  void Attempt() {
    setback_ = Setback::kNone;
    kernel_ = {};
    memo_.clear();
    const Affine position = OverLoops(RowMajorStrides(result_dims_));
    Instruction store{Prim::kScatter, Root().type.dtype};
    Access destination{spec_.buffer};
    if (Scatters()) {
      kernel_.origins.push_back(Root().origin);
      store.combiner = Root().attrs.combiner;
      store.operands = {Visit({Root().inputs[1], position})};
      AddIndices(spec_.root, position, RowMajor(Root().type.dims), store, destination);
    } else {
      const bool fills = Root().type.size() == 1;
      store.operands = {Visit({spec_.root, fills ? OverLoops({}) : position})};
      destination.map = Follow(position, spec_.dims, spec_.placement, anchor_.value_or(spec_.root));
    }
    Append(std::move(store), std::move(destination));
  }

  int Visit(Cursor at) {
    at = SkipViews(std::move(at));
    if (setback_ != Setback::kNone) return -1;
    Memo::key_type key(at.node, at.position.offset, at.position.strides);
    if (const auto it = memo_.find(key); it != memo_.end()) return it->second;
    const int instruction = IsLoaded(at.node) ? Load(at) : Compute(at);
    memo_.emplace(std::move(key), instruction);
    return instruction;
  }

  int Compute(const Cursor& at) {
    const Node& node = graph_[at.node];
    if (kernel_.body.size() > kMaxInstructions) Store(at.node);
    kernel_.origins.push_back(node.origin);
    if (at.node == anchor_) return node.prim == Prim::kPackedDot ? Dot(node) : Reduction(node);
    if (node.prim == Prim::kIota) return Iota(at);
    if (node.prim == Prim::kGather) return Gather(at);
    if (!IsElementwise(node.prim)) Store(at.node);

    Instruction instruction{node.prim, node.type.dtype};
    for (NodeId input : node.inputs) {
      // Knowing that a bound is not NaN makes a clamp one machine instruction instead of three.
      const bool clamps = (node.prim == Prim::kMax || node.prim == Prim::kMin);
      const Tensor* bound =
          clamps && IsFloat(node.type.dtype) ? SplatValue(graph_, input) : nullptr;
      instruction.operands.push_back(bound != nullptr ? Immediate(*bound)
                                                      : Visit({input, at.position}));
    }
    return Append(std::move(instruction));
  }

  int Immediate(const Tensor& scalar) {
    Instruction instruction{Prim::kConstant, scalar.dtype()};
    std::memcpy(&instruction.bits, scalar.data(), scalar.bytes());
    return Append(std::move(instruction));
  }

  int Iota(const Cursor& at) {
    const Node& node = graph_[at.node];
    Affine coordinate{0, Dims(node.type.rank(), 0)};
    coordinate.strides[node.attrs.axes[0]] = 1;
    return Append({Prim::kIota, node.type.dtype},
                  Access{.map = Follow(at.position, node.type.dims, coordinate, at.node)});
  }

  int Gather(const Cursor& at) {
    const Node& node = graph_[at.node];
    const Cursor source = Locate(node.inputs[0]);
    Instruction load{Prim::kGather, node.type.dtype};
    Access access{source.node};
    AddIndices(at.node, at.position, source.position, load, access);
    return Append(std::move(load), std::move(access));
  }

  // Completes the access of a gather or scatter to its first operand, laid out as `layout`.
  // `position` is among the selected elements: index axes first, then the operand's trailing ones.
  void AddIndices(NodeId id, const Affine& position, const Affine& layout, Instruction& instruction,
                  Access& access) {
    const Node& node = graph_[id];
    const size_t first_index = node.prim == Prim::kGather ? 1 : 2;
    const size_t depth = node.inputs.size() - first_index;
    const Dims& indexed = DimsOf(node.inputs[0]);
    const Dims& leading = DimsOf(node.inputs[first_index]);
    const Dims dims = Join(leading, DimSpan(indexed).subspan(depth));
    const Dims trailing = Join(Dims(leading.size(), 0), DimSpan(layout.strides).subspan(depth));
    access.map = Follow(position, dims, {layout.offset, trailing}, id);

    const Dims index_strides = Join(RowMajorStrides(leading), Dims(indexed.size() - depth, 0));
    const Affine index_position = Follow(position, dims, {0, index_strides}, id);
    for (size_t i = 0; i < depth; ++i) {
      instruction.operands.push_back(Visit({node.inputs[first_index + i], index_position}));
      access.indexed.push_back({indexed[i], layout.strides[i]});
    }
  }

  int Reduction(const Node& node) {
    Dims strides = RowMajorStrides(DimsOf(node.inputs[0]));
    if (node.prim == Prim::kReduce) {
      const auto rank = static_cast<int64_t>(strides.size());
      strides = Pick(strides, Join(OtherAxes(rank, node.attrs.axes), node.attrs.axes));
    }
    Memo outside = std::exchange(memo_, {});
    const int operand = Visit({node.inputs[0], OverLoops(strides)});
    memo_ = std::move(outside);
    return Append({node.prim, node.type.dtype, {operand}, -1, node.attrs.combiner});
  }

  int Dot(const Node& node) {
    Dims strides = RowMajorStrides(DimsOf(node.inputs[0]));
    strides.insert(strides.end() - 1, 0);  // The columns.
    const int64_t steps = StepsInPanelRow(graph_, node);
    if (steps > 1) strides.insert(strides.end() - 1, steps);
    const Cursor left = SkipViews({node.inputs[0], OverLoops(strides)});
    if (!IsLoaded(left.node)) Store(left.node);
    const bool splits_quads =
        steps > 1 && (extents_.back() != steps || left.position.strides.back() != 1);
    if (splits_quads || IsWorthCopying(node, left)) Store(node.inputs[0]);

    // [batch.., panels, depth / steps, width * steps]
    const Dims& dims = DimsOf(node.inputs[1]);
    const Cursor right = Locate(node.inputs[1]);
    const DimSpan layout = right.position.strides;
    const DimSpan panel = layout.last(3);
    kernel_.panel_width = dims.back() / steps;
    if (!IsWorthReadingInPlace(node, panel)) Store(Unbroadcast(node.inputs[1]));
    const Affine walk = OverLoops(Join(layout.first(layout.size() - 3), {0, steps, panel[1], 1}),
                                  right.position.offset);

    const int a = Load(left);
    const int b = Append({Prim::kGather, graph_[right.node].type.dtype},
                         Access{right.node, walk, {{dims.end()[-3], panel[0]}}});
    return Append({Prim::kPackedDot, node.type.dtype, {a, b}});
  }

  // A transposed left side takes a cache line and a page for each step, and again for each panel.
  bool IsWorthCopying(const Node& dot, const Cursor& left) const {
    constexpr int64_t kLarge = 256;
    return std::abs(left.position.strides.back()) >= kLarge && extents_.back() >= kLarge &&
           dot.type.dims.back() >= kLarge && !IsLoaded(dot.inputs[0]) &&
           graph_[dot.inputs[0]].type.size() <= graph_[left.node].type.size();
  }

  // Rows of a panel that lie far apart compete for the same cache sets. That is cheaper than a
  // copy only while they are few, or are read only a few times.
  bool IsWorthReadingInPlace(const Node& dot, DimSpan panel_strides) const {
    const DimSpan left = DimSpan(DimsOf(dot.inputs[0])).last(2);
    const bool packed = panel_strides[1] == DimsOf(dot.inputs[1]).back();
    const bool in_memory = panel_strides[2] == 1 && panel_strides[1] != 0;
    return in_memory && (packed || left[0] <= 32 || left[1] <= 256);
  }

  NodeId Unbroadcast(NodeId panels) const {
    const Node& node = graph_[panels];
    if (node.prim != Prim::kBroadcast || stored_[node.inputs[0]]) return panels;
    return node.inputs[0];
  }

  const Graph& graph_;
  const KernelSpec& spec_;
  std::vector<bool>& stored_;

  std::optional<NodeId> anchor_;
  Dims result_dims_;
  std::vector<Loop> axes_;
  Dims extents_;  // Of the loops, into which splits divide the axes.
  std::vector<Part> parts_;

  Setback setback_ = Setback::kNone;
  Kernel kernel_;
  Memo memo_;
};

}  // namespace

Kernel BuildKernel(const Graph& graph, const KernelSpec& spec, std::vector<bool>& stored) {
  return KernelBuilder(graph, spec, stored).Build();
}

}  // namespace kiln
