#include "compiler/ir/typing.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/quantized.h"
#include "base/status.h"

namespace kiln {
namespace {

using Wide = __int128;  // Positions are computed from untrusted strides.

bool AreDistinctAxes(DimSpan axes, int rank) {
  return OtherAxes(rank, axes).size() + axes.size() == rank;
}

bool AllPositive(DimSpan values) {
  return std::ranges::all_of(values, [](int64_t value) { return value > 0; });
}

// Whether start + i * stride lies inside `outer` for every i inside `inner`.
bool StridesFit(const Attrs& attrs, const TensorType& inner, const TensorType& outer) {
  const size_t rank = outer.rank();
  if (inner.rank() != rank || attrs.start.size() != rank || attrs.stride.size() != rank) {
    return false;
  }
  for (size_t i = 0; i < rank; ++i) {
    if (attrs.stride[i] == 0) return false;
    if (inner.dims[i] == 0) continue;
    const Wide first = attrs.start[i];
    const Wide last = first + Wide{attrs.stride[i]} * (inner.dims[i] - 1);
    if (std::min(first, last) < 0 || std::max(first, last) >= outer.dims[i]) return false;
  }
  return true;
}

// Applies the rule of one node. Each method returns the type, or says what it expected.
class Rules {
 public:
  using Result = absl::StatusOr<TensorType>;

  Rules(const Graph& graph, const Node& node) : graph_(graph), node_(node), attrs_(node.attrs) {}

  Result Apply() const {
    const auto [fewest, most] = Arity();
    if (count() < fewest || count() > most) return Expected("another number of operands");
    KILN_ASSIGN_OR_RETURN(TensorType type, Dispatch());
    const bool by_operand = kind() == PrimClass::kCompare;
    if (!InfoOf(node_.prim).accepts(by_operand ? in(0).dtype : type.dtype) ||
        IsQuantized(type.dtype)) {
      return Expected("another dtype");
    }
    KILN_RETURN_IF_ERROR(ValidateDims(type.dims));
    return type;
  }

 private:
  int count() const { return static_cast<int>(node_.inputs.size()); }
  const TensorType& in(int i) const { return graph_[node_.inputs[i]].type; }
  PrimClass kind() const { return InfoOf(node_.prim).kind; }
  // The first operand's dtype, with the dims that the node declares.
  TensorType declared() const { return {in(0).dtype, node_.type.dims}; }

  absl::Status Expected(absl::string_view what) const {
    const auto type = [&](std::string* out, NodeId id) { *out += Print(graph_[id].type); };
    return Invalid("%s expected %s, got %s", InfoOf(node_.prim).name, what,
                   count() > 0 ? absl::StrJoin(node_.inputs, " and ", type) : Print(node_.type));
  }

  Result Require(bool condition, absl::string_view what, TensorType type) const {
    return condition ? Result(std::move(type)) : Expected(what);
  }

  std::pair<int, int> Arity() const {
    constexpr int kMany = std::numeric_limits<int>::max();
    using enum Prim;
    const Prim prim = node_.prim;
    if (kind() == PrimClass::kSource) return {0, 0};
    if (prim == kSelect) return {3, 3};
    if (prim == kConcat || prim == kCall) return {1, kMany};
    if (prim == kGather || prim == kCheck) return {2, kMany};
    if (prim == kScatter) return {3, kMany};
    const bool one = kind() == PrimClass::kUnary || kind() == PrimClass::kMixed || IsView(prim) ||
                     prim == kReduce || prim == kScan;
    return one ? std::pair(1, 1) : std::pair(2, 2);
  }

  Result Dispatch() const {
    if (kind() == PrimClass::kUnary) return in(0);
    if (kind() == PrimClass::kBinary) return Require(in(0) == in(1), "equal types", in(0));
    if (kind() == PrimClass::kCompare) {
      return Require(in(0) == in(1), "equal types", {DType::kBool, in(0).dims});
    }
    KILN_RETURN_IF_ERROR(ValidateDims(node_.type.dims));
    switch (node_.prim) {
      case Prim::kParam:
      case Prim::kCall:
        return node_.type;
      case Prim::kConstant:
        return Require(attrs_.value.has_value(), "a value", attrs_.value.type());
      case Prim::kIota:
        return Require(HasOneAxis(node_.type), "one axis", node_.type);
      case Prim::kSelect:
        return Require(in(0) == TensorType{DType::kBool, in(1).dims} && in(1) == in(2),
                       "a condition and two values of its shape", in(1));
      case Prim::kConvert:
        return Require(InfoOf(Prim::kConvert).accepts(in(0).dtype), "numbers or bools",
                       {node_.type.dtype, in(0).dims});
      case Prim::kBitcast:
        return Require(IsNumeric(in(0).dtype) && SizeOf(in(0).dtype) == SizeOf(node_.type.dtype),
                       "numbers of the result's size", {node_.type.dtype, in(0).dims});
      case Prim::kBroadcast:
        return Broadcast();
      case Prim::kReshape:
        if (in(0).size() == node_.type.size()) return declared();
        return Expected(absl::StrCat("as many elements as ", Print(node_.type.dims)));
      case Prim::kTranspose:
        if (attrs_.axes.size() != in(0).rank() || !AreDistinctAxes(attrs_.axes, in(0).rank())) {
          return Expected(absl::StrCat(Print(attrs_.axes), " to be a permutation"));
        }
        return TensorType{in(0).dtype, Pick(in(0).dims, attrs_.axes)};
      case Prim::kSlice:
        return Require(StridesFit(attrs_, declared(), in(0)), "a range in bounds", declared());
      case Prim::kWindow:
        return Window();
      case Prim::kConcat:
        return Concat();
      case Prim::kPad:
        return Require(in(1) == TensorType{in(0).dtype} && StridesFit(attrs_, in(0), declared()),
                       "a scalar filler and room for the operand", declared());
      case Prim::kGather:
        return Indexed(/*first_index=*/1);
      case Prim::kScatter:
        return Scatter();
      case Prim::kReduce:
        if (!HasAssociativeCombiner() || !AreDistinctAxes(attrs_.axes, in(0).rank())) {
          return Expected("distinct axes and a combiner for the dtype");
        }
        return TensorType{in(0).dtype, Pick(in(0).dims, OtherAxes(in(0).rank(), attrs_.axes))};
      case Prim::kScan:
        return Require(HasAssociativeCombiner() && HasOneAxis(in(0)),
                       "one axis and a combiner for the dtype", in(0));
      case Prim::kDot:
        return Dot(in(1), in(0).dtype);
      case Prim::kPackedDot:
        return PackedDot();
      case Prim::kConv:
        return Conv();
      case Prim::kCheck:
        return Require(in(1) == TensorType{DType::kBool} && attrs_.code != absl::StatusCode::kOk,
                       "a token, a scalar condition and an error code", in(0));
      case Prim::kAfter:
        return Require(in(1).dtype == DType::kToken, "a value and a token", in(0));
      default:
        return TensorType{DType::kToken};
    }
  }

  bool HasOneAxis(const TensorType& type) const {
    return attrs_.axes.size() == 1 && AreDistinctAxes(attrs_.axes, type.rank());
  }

  bool HasAssociativeCombiner() const {
    return IsAssociative(attrs_.combiner) && InfoOf(attrs_.combiner).accepts(in(0).dtype);
  }

  Result Broadcast() const {
    bool fits = attrs_.axes.size() == in(0).rank() && std::ranges::is_sorted(attrs_.axes) &&
                AreDistinctAxes(attrs_.axes, node_.type.rank());
    for (int i = 0; fits && i < in(0).rank(); ++i) {
      fits = in(0).dims[i] == 1 || in(0).dims[i] == node_.type.dims[attrs_.axes[i]];
    }
    if (fits) return declared();
    return Expected(absl::StrCat("a shape that stretches to ", Print(node_.type.dims)));
  }

  Result Window() const {
    const int rank = in(0).rank();
    const size_t n = attrs_.axes.size();
    const Dims& dims = node_.type.dims;
    bool fits =
        AreDistinctAxes(attrs_.axes, rank) && dims.size() == rank + n && HasSteps(n) &&
        Pick(dims, OtherAxes(rank, attrs_.axes)) == Pick(in(0).dims, OtherAxes(rank, attrs_.axes));
    for (size_t i = 0; fits && i < n && node_.type.size() > 0; ++i) {
      const int64_t axis = attrs_.axes[i];
      fits =
          Wide{dims[axis] - 1} * attrs_.stride[i] + Wide{dims[rank + i] - 1} * attrs_.dilation[i] <
          in(0).dims[axis];
    }
    return Require(fits, "windows in bounds", declared());
  }

  bool HasSteps(size_t n) const {
    return attrs_.stride.size() == n && attrs_.dilation.size() == n && AllPositive(attrs_.stride) &&
           AllPositive(attrs_.dilation);
  }

  Result Concat() const {
    if (!HasOneAxis(in(0))) return Expected("one axis");
    const int64_t axis = attrs_.axes[0];
    TensorType type = in(0);
    for (int i = 1; i < count(); ++i) {
      TensorType part = in(i);
      if (part.rank() == type.rank()) part.dims[axis] = type.dims[axis];
      if (part != type) return Expected(absl::StrCat("shapes that differ only on axis ", axis));
      type.dims[axis] += in(i).dims[axis];
      KILN_RETURN_IF_ERROR(ValidateDims(type.dims));
    }
    return type;
  }

  // What indexing the first operand with those from `first_index` on selects.
  Result Indexed(int first_index) const {
    const int depth = count() - first_index;
    const Dims& positions = in(first_index).dims;
    for (int i = first_index; i < count(); ++i) {
      if (depth > in(0).rank() || !IsInteger(in(i).dtype) || in(i).dims != positions) {
        return Expected("integer indices of one shape, at most one per axis");
      }
    }
    return TensorType{in(0).dtype, Join(positions, DimSpan(in(0).dims).subspan(depth))};
  }

  Result Scatter() const {
    KILN_ASSIGN_OR_RETURN(const TensorType selected, Indexed(/*first_index=*/2));
    const PrimInfo& combiner = InfoOf(attrs_.combiner);
    return Require(in(1) == selected && combiner.kind == PrimClass::kBinary &&
                       combiner.accepts(selected.dtype),
                   "one update per selected element and a combiner for the dtype", in(0));
  }

  Result Dot(const TensorType& matrices, DType dtype) const {
    const DimSpan left = in(0).dims;
    const DimSpan right = matrices.dims;
    const size_t rank = left.size();
    if (matrices.dtype != dtype || rank < 2 || right.size() != rank ||
        left.first(rank - 2) != right.first(rank - 2) || left[rank - 1] != right[rank - 2]) {
      return Expected("equal dtypes, batch dimensions and inner dimensions");
    }
    return TensorType{dtype, Join(left.first(rank - 1), {right.back()})};
  }

  Result PackedDot() const {
    const DimSpan packed = in(1).dims;
    const int64_t steps = StepsInPanelRow(graph_, node_);
    if (packed.size() < 3 || packed.back() == 0 || packed.back() % steps != 0 ||
        node_.type.rank() == 0 ||
        packed[packed.size() - 3] != CeilDiv(node_.type.dims.back(), packed.back() / steps)) {
      return Expected("panels that cover the result's columns");
    }
    const Dims matrices =
        Join(packed.first(packed.size() - 3), {packed.last(2)[0] * steps, node_.type.dims.back()});
    if (steps == kQuad) return Dot({DType::kI32, matrices}, DType::kI32);
    return Dot({in(1).dtype, matrices}, in(0).dtype);
  }

  Result Conv() const {
    const Dims& image = in(0).dims;
    const Dims& filter = in(1).dims;
    const int spatial = in(0).rank() - 2;
    if (in(0).dtype != in(1).dtype || spatial < 0 || filter.size() != image.size() ||
        !HasSteps(spatial)) {
      return Expected("equal dtypes and ranks, and positive strides and dilations");
    }
    const int64_t depth = filter[spatial];
    if (depth == 0 || image.back() == 0
            ? depth != image.back()
            : image.back() % depth != 0 || filter.back() % (image.back() / depth) != 0) {
      return Expected("channels that divide into groups");
    }
    TensorType type{in(0).dtype, {image[0]}};
    for (int i = 0; i < spatial; ++i) {
      const Wide slack = image[i + 1] - 1 - Wide{filter[i] - 1} * attrs_.dilation[i];
      if (filter[i] == 0) return Expected("a filter with taps");
      type.dims.push_back(slack < 0 ? 0 : static_cast<int64_t>(slack / attrs_.stride[i]) + 1);
    }
    type.dims.push_back(filter.back());
    return type;
  }

  const Graph& graph_;
  const Node& node_;
  const Attrs& attrs_;
};

absl::Status VerifyNode(const Graph& graph, NodeId id) {
  const Node& node = graph[id];
  for (NodeId input : node.inputs) {
    if (input < 0 || input >= id) return Invalid("an operand does not come before it");
    if (graph[input].prim == Prim::kAfter) return Invalid("only a result may be an `after`");
  }
  KILN_ASSIGN_OR_RETURN(const TensorType type, InferType(graph, node));
  if (type != node.type) return Invalid("has type %s, not %s", Print(type), Print(node.type));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorType> InferType(const Graph& graph, const Node& node) {
  return Rules(graph, node).Apply();
}

int64_t StepsInPanelRow(const Graph& graph, const Node& dot) {
  const auto dtype = [&](int side) { return graph[dot.inputs[side]].type.dtype; };
  return dtype(0) == DType::kU8 && dtype(1) == DType::kI8 ? kQuad : 1;
}

absl::Status Verify(const Graph& graph) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (absl::Status status = VerifyNode(graph, id); !status.ok()) {
      return absl::InternalError(absl::StrCat("IR node ", id, ": ", status.message()));
    }
  }
  for (size_t i = 0; i < graph.params().size(); ++i) {
    if (graph[graph.params()[i]].attrs.index != i) {
      return absl::InternalError("IR params are out of order");
    }
  }
  for (NodeId id : graph.results()) {
    if (id < 0 || id >= graph.size()) return absl::InternalError("an IR result is not a node");
  }
  return absl::OkStatus();
}

}  // namespace kiln
