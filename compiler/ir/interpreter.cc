#include "compiler/ir/interpreter.h"

#include <algorithm>
#include <cstring>

#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "base/element.h"
#include "base/float_mode.h"
#include "base/status.h"
#include "base/text_size.h"
#include "compiler/ir/check.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/scalar.h"
#include "compiler/ir/typing.h"
#include "compiler/ir/view.h"

namespace kiln {
namespace {

// Calls `visit` with each index of `dims` and its row-major position.
void ForEachIndex(DimSpan dims, absl::FunctionRef<void(const Dims&, int64_t)> visit) {
  Dims index(dims.size(), 0);
  for (int64_t i = 0, n = NumElements(dims); i < n; ++i, NextIndex(dims, index)) visit(index, i);
}

Scalar Get(const Tensor& tensor, int64_t i) {
  return Scalar::Load(tensor.dtype(), tensor.data(), i);
}

// Fills the non-empty result of one node. Sums are kept in the compute type and rounded once.
class Evaluation {
 public:
  Evaluation(const Graph& graph, const Node& node, absl::Span<const Tensor> in, Tensor& out)
      : graph_(graph), node_(node), attrs_(node.attrs), in_(in), out_(out), dtype_(out.dtype()) {}

  void Run() {
    if (IsElementwise(node_.prim)) {
      for (int64_t i = 0, n = out_.size(); i < n; ++i) Elementwise(i);
      return;
    }
    if (IsView(node_.prim)) return View();
    switch (node_.prim) {  // clang-format off
      case Prim::kIota: return Iota();
      case Prim::kConcat: return Concat();
      case Prim::kPad: return Pad();
      case Prim::kGather: return Gather();
      case Prim::kScatter: return Scatter();
      case Prim::kReduce: return Reduce();
      case Prim::kScan: return Scan();
      case Prim::kDot: return Dot(/*panel_row=*/out_.dims().back(), /*steps=*/1);
      case Prim::kPackedDot: return Dot(in_[1].dims().back(), StepsInPanelRow(graph_, node_));
      case Prim::kConv: return Conv();
      default: KILN_CHECK(dtype_ == DType::kToken);
    }  // clang-format on
  }

 private:
  void Set(int64_t i, Scalar value) { value.Store(dtype_, out_.mutable_data(), i); }

  void Move(int64_t to, const Tensor& source, int64_t from, int64_t count = 1) {
    const int size = SizeOf(dtype_);
    std::memcpy(out_.mutable_data() + to * size, source.data() + from * size, count * size);
  }

  Scalar Combine(Scalar a, Scalar b) const { return Apply(attrs_.combiner, dtype_, a, b); }

  Scalar AddProduct(Scalar sum, int64_t left, int64_t right) const {
    const Scalar product = Apply(Prim::kMul, dtype_, Get(in_[0], left), Get(in_[1], right));
    return Apply(Prim::kAdd, dtype_, sum, product);
  }

  void Elementwise(int64_t i) {
    switch (node_.prim) {
      case Prim::kSelect:
        return Move(i, in_[in_[0].IntAt(i) != 0 ? 1 : 2], i);
      case Prim::kBitcast:
        return Move(i, in_[0], i);
      case Prim::kConvert:
        if (IsFloat(in_[0].dtype()) || (IsFloat(dtype_) && in_[0].dtype() == DType::kU64)) {
          return StoreDouble(dtype_, out_.mutable_data(), i, in_[0].DoubleAt(i));
        }
        return StoreInt(dtype_, out_.mutable_data(), i, in_[0].IntAt(i));
      default:
        return Set(i, Apply(node_.prim, in_[0].dtype(), Get(in_[0], i), Get(in_.back(), i)));
    }
  }

  void Iota() {
    ForEachIndex(out_.dims(),
                 [&](const Dims& index, int64_t i) { Set(i, {.bits = index[attrs_.axes[0]]}); });
  }

  void View() {
    const Affine map = ViewMap(graph_, node_);
    ForEachIndex(out_.dims(),
                 [&](const Dims& index, int64_t i) { Move(i, in_[0], map.At(index)); });
  }

  void Place(int part) {
    const Affine map = PlacementMap(graph_, node_, part);
    ForEachIndex(in_[part].dims(),
                 [&](const Dims& index, int64_t i) { Move(map.At(index), in_[part], i); });
  }

  void Concat() {
    for (int part = 0; part < in_.size(); ++part) Place(part);
  }

  void Pad() {
    for (int64_t i = 0, n = out_.size(); i < n; ++i) Move(i, in_[1], 0);
    Place(0);
  }

  // The position in the first operand that the `at`th entry of `indices` selects.
  int64_t Selected(absl::Span<const Tensor> indices, int64_t at) const {
    const Dims& dims = in_[0].dims();
    const Dims strides = RowMajorStrides(dims);
    int64_t position = 0;
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      position += std::clamp<int64_t>(indices[axis].IntAt(at), 0, dims[axis] - 1) * strides[axis];
    }
    return position;
  }

  void Gather() {
    if (in_[0].size() == 0) {  // Nothing to clamp to.
      std::memset(out_.mutable_data(), 0, out_.bytes());
      return;
    }
    const int64_t count = in_[1].size();
    const int64_t run = out_.size() / count;
    for (int64_t i = 0; i < count; ++i) Move(i * run, in_[0], Selected(in_.subspan(1), i), run);
  }

  void Scatter() {
    Move(0, in_[0], 0, out_.size());
    const int64_t count = in_[2].size();
    for (int64_t i = 0; i < count; ++i) {
      const int64_t run = in_[1].size() / count;
      const int64_t to = Selected(in_.subspan(2), i);
      for (int64_t j = 0; j < run; ++j) {
        Set(to + j, Combine(Get(out_, to + j), Get(in_[1], i * run + j)));
      }
    }
  }

  void Reduce() {
    const Dims strides = RowMajorStrides(in_[0].dims());
    const Affine kept{0, Pick(strides, OtherAxes(in_[0].rank(), attrs_.axes))};
    const Affine reduced{0, Pick(strides, attrs_.axes)};
    const Dims reduced_dims = Pick(in_[0].dims(), attrs_.axes);
    const Scalar identity = Get(IdentityOf(attrs_.combiner, dtype_), 0);
    ForEachIndex(out_.dims(), [&](const Dims& outer, int64_t i) {
      Scalar total = identity;
      ForEachIndex(reduced_dims, [&](const Dims& inner, int64_t) {
        total = Combine(total, Get(in_[0], kept.At(outer) + reduced.At(inner)));
      });
      Set(i, total);
    });
  }

  void Scan() {
    const int64_t axis = attrs_.axes[0];
    const int64_t step = RowMajorStrides(out_.dims())[axis];
    ForEachIndex(out_.dims(), [&](const Dims& index, int64_t i) {
      Set(i, index[axis] == 0 ? Get(in_[0], i) : Combine(Get(out_, i - step), Get(in_[0], i)));
    });
  }

  // A plain right side is a single panel.
  void Dot(int64_t panel_row, int64_t steps) {
    const int64_t panel_width = panel_row / steps;
    const int64_t depth = in_[0].dims().back();
    const int64_t columns = out_.dims().back();
    const int64_t rows = out_.dims()[out_.rank() - 2];
    const int64_t panels = CeilDiv(columns, panel_width);
    for (int64_t i = 0, n = out_.size(); i < n; ++i) {
      const int64_t row = i / columns;
      const int64_t panel = row / rows * panels + i % columns / panel_width;
      const int64_t top = panel * depth * panel_width + i % columns % panel_width * steps;
      Scalar sum;
      for (int64_t k = 0; k < depth; ++k) {
        sum = AddProduct(sum, row * depth + k, top + k / steps * panel_row + k % steps);
      }
      Set(i, sum);
    }
  }

  void Conv() {
    const DimSpan filter = in_[1].dims();
    const size_t spatial = filter.size() - 2;
    const int64_t depth = filter[spatial];
    const int64_t features = filter.back();
    const int64_t group_features = depth == 0 ? features : features * depth / in_[0].dims().back();
    const Dims strides = RowMajorStrides(in_[0].dims());
    ForEachIndex(out_.dims(), [&](const Dims& at, int64_t i) {
      const int64_t feature = at.back();
      Scalar sum;
      ForEachIndex(filter.first(spatial), [&](const Dims& tap, int64_t tap_number) {
        int64_t pixel = at[0] * strides[0] + feature / group_features * depth;
        for (size_t s = 0; s < spatial; ++s) {
          pixel += (at[s + 1] * attrs_.stride[s] + tap[s] * attrs_.dilation[s]) * strides[s + 1];
        }
        for (int64_t c = 0; c < depth; ++c) {
          sum = AddProduct(sum, pixel + c, (tap_number * depth + c) * features + feature);
        }
      });
      Set(i, sum);
    });
  }

  const Graph& graph_;
  const Node& node_;
  const Attrs& attrs_;
  absl::Span<const Tensor> in_;
  Tensor& out_;
  const DType dtype_;
};

}  // namespace

absl::StatusOr<Tensor> Evaluate(const Graph& graph, const Node& node,
                                absl::Span<const Tensor> inputs) {
  if (node.prim == Prim::kConstant) return node.attrs.value;
  if (node.prim == Prim::kCall) return absl::InternalError("a call cannot be interpreted");
  if (node.prim == Prim::kAfter) return inputs[0];
  if (node.prim == Prim::kReshape) return inputs[0].Reshaped(node.type.dims);
  if (node.prim == Prim::kCheck && inputs[1].IntAt(0) == 0) {
    return CheckFailure(node, inputs.subspan(2));
  }
  KILN_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate(node.type));
  const FlushDenormals flush;
  if (result.size() > 0) Evaluation(graph, node, inputs, result).Run();
  return OwnWithinLimit(result);
}

absl::StatusOr<Tensor> Interpreter::ValueOf(NodeId id) {
  std::vector<NodeId> stack = {id};
  while (!stack.empty()) {
    const NodeId top = stack.back();
    const size_t depth = stack.size();
    if (!values_.contains(top)) {
      const NodeIds& inputs = graph_[top].inputs;
      std::copy_if(inputs.rbegin(), inputs.rend(), std::back_inserter(stack),
                   [&](NodeId input) { return !values_.contains(input); });
      if (stack.size() > depth) continue;
      KILN_ASSIGN_OR_RETURN(values_[top], Compute(graph_[top]));
    }
    stack.pop_back();
  }
  return values_.at(id);
}

double Interpreter::OperationsFor(NodeId id) const {
  absl::flat_hash_set<NodeId> seen;
  std::vector<NodeId> pending = {id};
  double operations = 0;
  while (!pending.empty()) {
    const NodeId top = pending.back();
    pending.pop_back();
    const Node& node = graph_[top];
    if (node.prim == Prim::kConstant || values_.contains(top) || !seen.insert(top).second) continue;
    // Unlike a kernel, the interpreter spells out views.
    operations += static_cast<double>(node.type.size()) + CountOperations(graph_, node);
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
  }
  return operations;
}

absl::StatusOr<Tensor> Interpreter::Compute(const Node& node) const {
  if (node.prim == Prim::kParam) {
    const size_t index = node.attrs.index;
    if (index < args_.size() && args_[index].type() == node.type) return args_[index];
    return absl::InternalError(
        absl::StrFormat("no %s is known for param %d", Print(node.type), index));
  }
  std::vector<Tensor> inputs;
  for (NodeId input : node.inputs) inputs.push_back(values_.at(input));
  return Evaluate(graph_, node, inputs);
}

absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph, absl::Span<const Tensor> args) {
  Interpreter interpreter(graph, args);
  std::vector<Tensor> results;
  for (NodeId id : graph.results()) {
    KILN_ASSIGN_OR_RETURN(results.emplace_back(), interpreter.ValueOf(id));
  }
  return results;
}

}  // namespace kiln
