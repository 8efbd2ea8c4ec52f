// The IR shows where rows go, but in it the batch size is a number like any other. So the values
// that hold it are followed here, and may do nothing but become shapes.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/quantized.h"
#include "compiler/batching/row_rules.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ops/lower.h"

namespace kiln {
namespace {

constexpr int64_t kMostKnownElements = 1024;
constexpr double kMostOperations = 1e5;
constexpr int kAnyInput = -1;

struct OpInput {
  absl::string_view op;
  int input;
};

// These only move integers.
constexpr OpInput kCarriers[] = {
    {"Identity", 0},
    {"IdentityN", kAnyInput},
    {"StopGradient", 0},
    {"Pack", kAnyInput},
    {"ConcatV2", kAnyInput},
    {"Unpack", 0},
    {"Split", 1},
    {"SplitV", 0},
    {"Slice", 0},
    {"StridedSlice", 0},
    {"GatherV2", 0},
    {"Reshape", 0},
    {"ExpandDims", 0},
    {"Squeeze", 0},
    {"ReverseV2", 0},
};

// A result is still a constant times a power of the batch, unless it overflows.
constexpr OpInput kScalers[] = {{"Mul", kAnyInput}, {"Prod", 0}, {"Cast", 0}};

// What these do with an extent shows in the shape of their result.
constexpr OpInput kShapeTakers[] = {
    {"Reshape", 1},
    {"Fill", 0},
    {"Empty", 0},
    {"Tile", 1},
    {"BroadcastTo", 1},
    {"Slice", 2},
    {"Conv2DBackpropInput", 0},
    {"Conv3DBackpropInputV2", 0},
    {"DepthwiseConv2dNativeBackpropInput", 0},
};

bool Lists(absl::Span<const OpInput> table, const OpNode& node, int input) {
  return std::ranges::any_of(table, [&](const OpInput& row) {
    return row.op == node.op && (row.input == kAnyInput || row.input == input);
  });
}

bool IsIndex(DType dtype) { return dtype == DType::kI32 || dtype == DType::kI64; }

// The share of the elements that are positive multiples of the batch size.
double ShareOfMultiples(const Tensor& value, int64_t batch) {
  if (!value.has_value() || !IsIndex(value.dtype()) || value.size() == 0) return 0;
  const auto is_multiple = [&](int64_t n) { return n > 0 && n % batch == 0; };
  return static_cast<double>(std::ranges::count_if(value.ToInts(), is_multiple)) /
         static_cast<double>(value.size());
}

Tensor KnownElements(const Graph& ir, NodeId id, int64_t batch) {
  if (ir[id].prim == Prim::kAfter) id = ir[id].inputs[0];
  const TensorType& type = ir[id].type;
  Interpreter interpreter(ir);
  if (type.size() > kMostKnownElements || BatchAxis(type.dims, batch) >= 0 ||
      interpreter.OperationsFor(id) > kMostOperations) {
    return {};
  }
  return interpreter.ValueOf(id).value_or(Tensor());
}

}  // namespace

RowValues RowsOfLoweredOp(const OpGraph& graph, OpId id, const BoundOp& op, const RowValues& inputs,
                          int64_t batch) {
  const OpNode& node = graph.node(id);
  const auto all_mixed = [&](absl::string_view why) {
    return RowValues(op.outputs.size(), Mixed(node, why));
  };
  std::vector<Argument> args;
  std::vector<RowRun> runs;
  bool carries_count = false;
  bool sees_batch = false;
  double least_share = 0;  // A multiple that turns negative or overflows would pass for a constant.
  for (int i = 0; i < inputs.size(); ++i) {
    const RowValue& input = inputs[i];
    if (!input.Is(RowValue::Kind::kTensor)) return all_mixed("it works on a handle");
    if (input.counts_rows && op.inputs[i].arg->use != InputUse::kShape &&
        !Lists(kShapeTakers, node, i)) {
      if (Lists(kScalers, node, i)) {
        least_share = std::max(least_share, ShareOfMultiples(input.known, batch));
      } else if (!Lists(kCarriers, node, i)) {
        return all_mixed("it computes with the batch size");
      }
      carries_count = true;
    }
    if (op.inputs[i].arg->use == InputUse::kConstant && !input.known.has_value()) {
      return all_mixed("its shape depends on data");
    }
    sees_batch |= BatchAxis(input.type.dims, batch) >= 0;
    args.push_back({input.type, input.known});
    runs.push_back(input.run);
  }

  Subgraph alone{.nodes = {id}, .args = node.inputs};
  for (int port = 0; port < op.outputs.size(); ++port) alone.results.push_back({id, port});
  const absl::StatusOr<Graph> ir = Lower(graph, alone, args);
  if (!ir.ok()) {
    return RowValues(op.outputs.size(),
                     {.kind = RowValue::Kind::kMixed,
                      .why = absl::FailedPreconditionError(
                          absl::StrCat("with a batch of ", batch, ", ", ir.status().message()))});
  }

  const std::vector<std::optional<RowRun>> traced = TraceRows(*ir, runs, batch);
  RowValues outputs;
  for (size_t port = 0; port < op.outputs.size(); ++port) {
    const NodeId result = ir->results()[port];
    const DType dtype = op.outputs[port].dtype;
    RowValue output{.type = {dtype, (*ir)[result].type.dims}};
    if (IsComplex(dtype)) {
      output.type.dims.pop_back();
    } else if (!IsQuantized(dtype)) {
      output.known = KnownElements(*ir, result, batch);
    }
    const double share = ShareOfMultiples(output.known, batch);
    if (carries_count && (!output.known.has_value() || !IsIndex(dtype) || share < least_share)) {
      output = Mixed(node, "it computes with the batch size");
    } else if (const std::optional<RowRun> run = traced[port]) {
      output.run = *run;
      output.counts_rows = (carries_count || sees_batch) && share > 0;
    } else {
      output = Mixed(node, "it mixes rows, or depends on their order");
    }
    outputs.push_back(std::move(output));
  }
  return outputs;
}

}  // namespace kiln
