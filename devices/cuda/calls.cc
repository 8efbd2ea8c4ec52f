// A call's operands are buffers. Where a view suits the routine, the routine gets the strides and
// reads what lies behind it. Any other view is left as the operand, and fusion spells it out.
#include "devices/cuda/calls.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "base/compile_clock.h"
#include "compiler/ir/check.h"
#include "compiler/passes/rewrite.h"
#include "devices/cuda/attention.h"

namespace kiln::cuda {
namespace {

using kiln::Print;

struct Located {
  Value base;
  Affine layout;
};

Located Locate(Value x) {
  Location at = cuda::Locate(x.builder().graph(), x.id());
  return {{&x.builder(), at.base}, std::move(at.layout)};
}

Located SpeltOut(Value x) { return {x, {0, RowMajorStrides(x.dims())}}; }

// Of [batch, rows, columns].
std::optional<MatrixLayout> AsMatrices(const Affine& layout, DimSpan dims) {
  for (const bool is_transposed : {false, true}) {
    const int across = is_transposed ? 2 : 1;
    const int along = is_transposed ? 1 : 2;
    const int64_t line_stride = dims[across] == 1 ? dims[along] : layout.strides[across];
    if ((dims[along] == 1 || layout.strides[along] == 1) && line_stride >= dims[along] &&
        layout.strides[0] >= 0) {
      return MatrixLayout{layout.offset, layout.strides[0], line_stride, is_transposed};
    }
  }
  return std::nullopt;
}

std::pair<Value, MatrixLayout> MatrixOperand(Value x) {
  Located at = Locate(x);
  if (!AsMatrices(at.layout, x.dims())) at = SpeltOut(x);
  return {at.base, AsMatrices(at.layout, x.dims()).value()};
}

// The first of a batch of matrices, if all are the same.
std::optional<Value> SharedMatrix(Value x) {
  if (!RepeatsAllBut(Locate(x).layout, 2)) return std::nullopt;
  const DimSpan matrix = DimSpan(x.dims()).last(2);
  // Without its broadcast, a weight's recipe mentions no batch size.
  if (x.node().prim == Prim::kBroadcast && x.input(0).size() == NumElements(matrix) &&
      RepeatsAllBut(ViewMap(x.builder().graph(), x.node()), 2)) {
    x = x.input(0);
  }
  const int64_t count = x.size() / NumElements(matrix);
  return Reshape(SliceAxis(Reshape(x, Join({count}, matrix)), 0, 0, 1), matrix);
}

// One row of a bias that was broadcast.
Value BiasVector(Value bias, int64_t columns) {
  const auto [base, layout] = Locate(Reshape(bias, {bias.size() / columns, columns}));
  if (const Tensor* scalar = SplatValue(bias.builder().graph(), bias.id())) {
    // As a broadcast, it would take a kernel on every run.
    const Tensor filled =
        Tensor::FromDoubles({bias.dtype(), {columns}}, std::vector(columns, scalar->DoubleAt(0)));
    return bias.builder().Emit(Prim::kConstant, {}, {.value = filled});
  }
  const int64_t stride = layout.strides.back();
  const Value flat = Reshape(base, {base.size()});
  if (stride != 0) return SliceAxis(flat, 0, layout.offset, columns, stride);
  return BroadcastTo(SliceAxis(flat, 0, layout.offset, 1), {columns});
}

// The parts of an epilogue, each of which may be unset.
struct Extras {
  Value bias;  // A vector.
  Value residual;
  bool relu = false;

  Epilogue epilogue() const { return {bias.is_set(), residual.is_set(), relu}; }

  std::vector<Value> After(Value left, Value right) const {
    std::vector<Value> operands = {left, right};
    for (Value extra : {bias, residual}) {
      if (extra.is_set()) operands.push_back(extra);
    }
    return operands;
  }

  // For when the library cannot.
  Value ApplyTo(Value x) const {
    if (bias.is_set()) x = x + bias;
    if (residual.is_set()) x = x + Reshape(residual, x.dims());
    return relu ? Max(x, 0) : x;
  }
};

class CallMaker {
 public:
  CallMaker(const Graph& graph, const CallContext& context)
      : graph_(graph), context_(context), copies_(graph.size()), is_literal_(graph.size()) {
    const std::vector<bool> live = graph.Live();
    for (NodeId id = 0; id < graph.size(); ++id) {
      const Node& node = graph[id];
      const bool computes =
          IsElementwise(node.prim) || IsView(node.prim) || node.prim == Prim::kConcat;
      is_literal_[id] =
          live[id] && (node.prim == Prim::kConstant ||
                       (computes && std::ranges::all_of(node.inputs, [&](NodeId input) {
                          return is_literal_[input];
                        })));
    }
    matches_ = FindPatterns(graph, context.options);
    for (const AttentionMatch& match : matches_.attentions) attentions_[match.second_dot] = &match;
    for (const ProductMatch& match : matches_.products) {
      products_[match.end] = &match;
      if (MayMerge(match)) siblings_[SiblingKey(match)].push_back(&match);
    }
  }

  Value operator()(Value x, NodeId id) {
    if (builder_ == nullptr) CopyLeaves(x.builder());
    if (const auto it = attentions_.find(id); it != attentions_.end()) {
      x = Reshape(CallAttention(*it->second), x.dims());
    } else if (const auto it = products_.find(id); it != products_.end()) {
      x = Reshape(CallProduct(*it->second), x.dims());
    }
    return copies_[id] = x;
  }

 private:
  // Merged products need weights that come later in the graph than the first of them does.
  void CopyLeaves(Builder& builder) {
    builder_ = &builder;
    for (NodeId id : graph_.params()) {
      copies_[id] = {builder_, builder.graph().params()[graph_[id].attrs.index]};
    }
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (!is_literal_[id]) continue;
      const Node& node = graph_[id];
      std::vector<Value> inputs;
      for (NodeId input : node.inputs) inputs.push_back(copies_[input]);
      builder.set_origin(node.origin);
      copies_[id] = builder.Emit(node.prim, inputs, node.attrs, node.type);
    }
  }

  Value InputOf(NodeId id, int i) const { return copies_[graph_[id].inputs[i]]; }

  void Attribute(std::initializer_list<NodeId> nodes) {
    for (NodeId id : nodes) {
      if (graph_[id].origin != kNoOrigin) origins_.push_back(graph_[id].origin);
    }
  }

  Value Call(const absl::StatusOr<std::shared_ptr<const Launch>>& launch, const std::string& name,
             absl::Span<const Value> operands, const TensorType& type, double multiply_adds) {
    const Origin origin = origins_.empty() ? kNoOrigin : origins_[0];
    if (!launch.ok()) return builder_->Fail(WithOrigin(Annotate(launch.status(), name), origin));
    if (absl::Status late = CompileClock::CheckTimeAndMemory(); !late.ok())
      return builder_->Fail(late);
    std::ranges::sort(origins_);
    origins_.erase(std::ranges::unique(origins_).begin(), origins_.end());
    KernelWork work{name, std::exchange(origins_, {}), 2 * multiply_adds,
                    static_cast<double>(type.bytes())};
    for (Value operand : operands) work.bytes += static_cast<double>(operand.type().bytes());
    context_.routines.push_back({*launch, std::move(work)});
    const int index = static_cast<int>(context_.routines.size()) - 1;
    return builder_->Emit(Prim::kCall, operands, {.index = index, .message = name}, type);
  }

  // Products.

  Value BiasOf(const ProductMatch& match) const {
    if (match.bias < 0) return {};
    return BiasVector(copies_[match.bias], graph_[match.product].type.dims.back());
  }

  Value CallProduct(const ProductMatch& match) {
    builder_->set_origin(graph_[match.product].origin);
    if (MayMerge(match) && siblings_.at(SiblingKey(match)).size() > 1) return PartOfMerged(match);
    Attribute({match.product, match.end});
    const Extras extras{BiasOf(match), match.residual >= 0 ? copies_[match.residual] : Value(),
                        match.relu};
    const Value left = InputOf(match.product, 0);
    const Value right = InputOf(match.product, 1);
    const Node& product = graph_[match.product];
    const bool is_weight = is_literal_[product.inputs[1]];
    if (product.prim == Prim::kDot) return CallMatmul(left, right, is_weight, extras);

    const int64_t channels = left.dim(-1);
    const bool is_pointwise = right.size() == channels * right.dim(-1) &&
                              right.dim(-2) == channels &&
                              left.size() / channels == product.type.size() / right.dim(-1);
    if (!is_pointwise) return CallConvolution(left, right, product, extras);
    return CallMatmul(Reshape(left, {left.size() / channels, channels}),
                      Reshape(right, {channels, right.dim(-1)}), is_weight, extras);
  }

  Value CallMatmul(Value left, Value right, bool is_weight, const Extras& extras) {
    const int64_t depth = right.dim(-2);
    const int64_t columns = right.dim(-1);
    const std::optional<Value> shared = SharedMatrix(right);
    const int64_t batch = shared ? 1 : right.size() / (depth * columns);
    const int64_t rows = left.size() / (batch * depth);
    const auto [a, a_layout] = MatrixOperand(Reshape(left, {batch, rows, depth}));
    // Tensor cores read TF32 fastest along the depth, so weights are stored that way.
    const auto [b, b_layout] =
        shared && is_weight
            ? std::pair(SwapLastAxes(*shared), MatrixLayout{0, 0, depth, true})
            : MatrixOperand(Reshape(shared.value_or(right), {batch, depth, columns}));
    const auto launch = context_.matmuls.Plan(
        {left.dtype(), batch, rows, depth, columns, a_layout, b_layout, extras.epilogue()});
    if (absl::IsUnimplemented(launch.status()) && extras.epilogue() != Epilogue()) {
      return extras.ApplyTo(CallMatmul(left, right, is_weight, {}));
    }
    const TensorType type{left.dtype(), {batch, rows, columns}};
    return Call(launch,
                absl::StrFormat("cublas%s [%d,r%d,c%d,k%d]", Print(extras.epilogue()), batch, rows,
                                columns, depth),
                extras.After(a, b), type,
                static_cast<double>(type.size()) * static_cast<double>(depth));
  }

  // Products of one input with several weights, such as a transformer's q, k and v, become one.

  using Siblings = std::pair<NodeId, bool>;  // The input, and whether they have biases.

  bool MayMerge(const ProductMatch& match) const {
    const Node& product = graph_[match.product];
    const NodeId weight = product.inputs[1];
    const DimSpan dims = product.type.dims;
    return context_.options.epilogues && product.prim == Prim::kDot && is_literal_[weight] &&
           RepeatsAllBut(cuda::Locate(graph_, weight).layout, 2) && dims.back() % 8 == 0 &&
           match.residual < 0 && !match.relu && (match.bias < 0 || is_literal_[match.bias]);
  }

  Siblings SiblingKey(const ProductMatch& match) const {
    return {graph_[match.product].inputs[0], match.bias >= 0};
  }

  Value PartOfMerged(const ProductMatch& match) {
    const Siblings key = SiblingKey(match);
    Value& merged = merged_[key];
    std::vector<Value> weights;
    std::vector<Value> biases;
    int64_t first_column = 0;
    for (const ProductMatch* sibling : siblings_.at(key)) {
      if (sibling->product < match.product)
        first_column += graph_[sibling->product].type.dims.back();
      if (merged.is_set()) continue;
      Attribute({sibling->product, sibling->end});
      weights.push_back(SharedMatrix(InputOf(sibling->product, 1)).value());
      if (sibling->bias >= 0) biases.push_back(BiasOf(*sibling));
    }
    if (!merged.is_set()) {
      merged = CallMatmul(copies_[key.first], Concat(weights, 1), /*is_weight=*/true,
                          {biases.empty() ? Value() : Concat(biases, 0)});
    }
    return SliceAxis(merged, -1, first_column, graph_[match.product].type.dims.back());
  }

  // Convolutions.

  // Leaves to the library the zeros around `image`, if none of its windows would be all zeros.
  static Value Unpad(Value image, Convolution& conv) {
    const Node& pad = image.node();
    const Tensor* filler =
        pad.prim == Prim::kPad ? SplatValue(image.builder().graph(), pad.inputs[1]) : nullptr;
    if (filler == nullptr || filler->DoubleAt(0) != 0) return image;
    const Value inner = image.input(0);
    if (pad.attrs.stride != Dims(image.rank(), 1) || inner.dim(0) != image.dim(0) ||
        inner.dim(-1) != image.dim(-1)) {
      return image;
    }
    Dims low;
    Dims high;
    for (int axis = 1; axis + 1 < image.rank(); ++axis) {
      low.push_back(pad.attrs.start[axis]);
      high.push_back(image.dim(axis) - inner.dim(axis) - low.back());
      const int64_t reach = (conv.filter[axis] - 1) * conv.dilation[axis - 1];
      if (std::max(low.back(), high.back()) > reach) return image;
    }
    std::tie(conv.image, conv.low, conv.high) = std::tie(inner.dims(), low, high);
    return inner;
  }

  // The library has no convolution along one axis.
  static Convolution OverTwoAxesOrMore(Convolution conv) {
    if (conv.stride.size() > 1) return conv;
    for (Dims* dims : {&conv.image, &conv.filter, &conv.result}) dims->insert(dims->begin() + 1, 1);
    for (Dims* pads : {&conv.low, &conv.high}) pads->insert(pads->begin(), 0);
    for (Dims* steps : {&conv.stride, &conv.dilation}) steps->insert(steps->begin(), 1);
    return conv;
  }

  // Asks for less and less: all of it, then no epilogue, and then no padding either.
  Value CallConvolution(Value padded, Value taps, const Node& node, const Extras& extras,
                        bool unpads = true) {
    const Value filter = MoveAxis(taps, -1, 0);
    const Dims none(node.attrs.stride.size(), 0);
    Convolution conv{padded.dtype(), padded.dims(),     filter.dims(),       node.type.dims,   none,
                     none,           node.attrs.stride, node.attrs.dilation, extras.epilogue()};
    const Value image = unpads ? Unpad(padded, conv) : padded;
    const auto launch = context_.convolutions.Plan(OverTwoAxesOrMore(conv));
    if (absl::IsUnimplemented(launch.status())) {
      if (conv.epilogue != Epilogue())
        return extras.ApplyTo(CallConvolution(padded, taps, node, {}));
      if (image.id() != padded.id()) return CallConvolution(padded, taps, node, {}, false);
    }
    const int64_t depth = filter.size() / filter.dim(0);
    return Call(launch,
                absl::StrFormat("cudnn%s %s x %s", Print(conv.epilogue), Print(conv.image),
                                Print(taps.dims())),
                extras.After(image, filter), node.type,
                static_cast<double>(node.type.size()) * static_cast<double>(depth));
  }

  // Attention.

  static Located AlignedRows(Value x) {
    const Located at = Locate(x);
    const auto is_aligned = [](int64_t elements) { return elements % Attention::kAlignment == 0; };
    const Dims& strides = at.layout.strides;
    const bool fits = strides.back() == 1 && is_aligned(at.layout.offset) &&
                      std::all_of(strides.begin(), strides.end() - 1, is_aligned);
    return fits ? at : SpeltOut(x);
  }

  Value CallAttention(const AttentionMatch& match) {
    Attribute({match.first_dot, match.scores, match.second_dot});
    const DimSpan scores = graph_[match.scores].type.dims;
    const DimSpan batch = scores.first(scores.size() - 2);
    const auto batched = [&](Value x) {
      return Reshape(x, Join(batch, DimSpan(x.dims()).last(2)));
    };
    // The first dot's sides, each with the depth last.
    Value q = batched(InputOf(match.first_dot, 0));
    Value k = SwapLastAxes(batched(InputOf(match.first_dot, 1)));
    if (match.is_turned) std::swap(q, k);
    const Value v = batched(InputOf(match.second_dot, 1));
    std::vector<Located> operands = {AlignedRows(q), AlignedRows(k), AlignedRows(v)};
    for (const NodeId extra : {match.bias, match.mask}) {
      if (extra >= 0) operands.push_back(Locate(batched(copies_[extra])));
    }

    // Heads that were split out of a row are about to be joined again, so they are written joined.
    const Dims& q_strides = operands[0].layout.strides;
    Dims order = AxisRange(0, q.rank());
    if (q.rank() > 2 && q_strides.end()[-3] < q_strides.end()[-2])
      std::swap(order.end()[-3], order.end()[-2]);
    const TensorType type{q.dtype(), Pick(Join(batch, {q.dim(-2), v.dim(-1)}), order)};

    Attention attention{q.dtype(),
                        Dims(batch.begin(), batch.end()),
                        q.dim(-2),
                        v.dim(-2),
                        static_cast<int>(q.dim(-1)),
                        static_cast<int>(v.dim(-1)),
                        static_cast<float>(match.scale),
                        match.bias >= 0,
                        match.mask >= 0,
                        match.mask_keeps,
                        static_cast<float>(match.masked_score)};
    std::vector<Value> buffers;
    for (const auto& [base, layout] : operands) {
      buffers.push_back(base);
      attention.layouts.push_back(layout);
    }
    attention.layouts.push_back({0, Pick(RowMajorStrides(type.dims), order)});
    const Value result = Call(
        NewAttentionLaunch(attention, context_.requests), "attention " + Print(scores), buffers,
        type, static_cast<double>(NumElements(scores)) * (attention.depth + attention.value_depth));
    return Transpose(result, order);
  }

  const Graph& graph_;
  const CallContext& context_;
  Builder* builder_ = nullptr;
  std::vector<Value> copies_;     // By node of the old graph.
  std::vector<bool> is_literal_;  // Whether a node is made of constants alone, and cheaply.
  Matches matches_;
  absl::flat_hash_map<NodeId, const AttentionMatch*> attentions_;  // By the node that ends them.
  absl::flat_hash_map<NodeId, const ProductMatch*> products_;
  std::map<Siblings, std::vector<const ProductMatch*>> siblings_;  // In the graph's order.
  std::map<Siblings, Value> merged_;
  std::vector<Origin> origins_;  // Of the next call.
};

}  // namespace

absl::StatusOr<Graph> MakeCalls(const Graph& graph, const CallContext& context) {
  CallMaker maker(graph, context);
  return Rewrite(graph, std::ref(maker));
}

}  // namespace kiln::cuda
