// The ops that hold regions or call functions, and gather, which shares its axes with scatter.
#include <algorithm>

#include "base/status.h"
#include "compiler/import/stablehlo/call.h"
#include "proto/xla.pb.h"

namespace kiln::hlo {
namespace {

std::vector<DType> DTypesOf(const Wires& wires, size_t count) {
  std::vector<DType> dtypes(count);
  std::transform(wires.begin(), wires.begin() + std::ssize(dtypes), dtypes.begin(),
                 [](Wire wire) { return wire.dtype; });
  return dtypes;
}

// As the ops on windows take it: all its lists in one.
Wire WindowOf(Call& call) {
  const int64_t rank = call.InputRank(0);
  Dims all;
  for (const char* name :
       {"window_dimensions", "window_strides", "base_dilations", "window_dilations"}) {
    all = Join(all, call.Has({name}) ? call.Ints({name}) : std::vector<int64_t>(rank, 1));
  }
  return call.graph().Ints(
      Join(all, call.Has({"padding"}) ? call.Ints({"padding"}) : std::vector<int64_t>(2 * rank)),
      DType::kI64);
}

// `inputs` are the operands and their initial values. The sums may be wider than what is summed.
void OutputReduction(Call& call, std::string op, Wires inputs, AttrMap attrs,
                     const Wires& window = {}) {
  if (inputs.size() % 2 != 0)
    return call.Fail(Invalid("expected an initial value for each operand"));
  const size_t count = inputs.size() / 2;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = call.OutputDType(i % count);
    if (inputs[i].dtype != dtype) inputs[i] = call.graph().Add("Cast", {inputs[i]}, {}, dtype);
  }
  attrs["T"] = DTypesOf(inputs, count);
  inputs = call.WithCaptures(inputs);
  inputs.insert(inputs.end(), window.begin(), window.end());
  attrs["body"] = call.op().regions.empty() ? call.Function(call.Word({"called_computations"}))
                                            : call.Region(0);
  call.Output(std::move(op), inputs, std::move(attrs));
}

std::string IndexingOf(Call& call) {
  call.Open({"dimension_numbers", "scatter_dimension_numbers"});
  proto::GatherDimensionNumbers numbers;
  const auto set = [&](auto* field, Names names) {
    for (const int64_t axis : call.Ints(names)) field->Add(axis);
  };
  set(numbers.mutable_offset_dims(), {"offset_dims", "update_window_dims"});
  set(numbers.mutable_collapsed_slice_dims(), {"collapsed_slice_dims", "inserted_window_dims"});
  set(numbers.mutable_start_index_map(), {"start_index_map", "scatter_dims_to_operand_dims"});
  set(numbers.mutable_operand_batching_dims(), {"operand_batching_dims", "input_batching_dims"});
  set(numbers.mutable_start_indices_batching_dims(),
      {"start_indices_batching_dims", "scatter_indices_batching_dims"});
  numbers.set_index_vector_dim(call.Int({"index_vector_dim"}, 0));
  return numbers.SerializeAsString();
}

}  // namespace

void TranslateReduce(Call& call) {
  OutputReduction(call, "_HloReduce", call.inputs(), {{"axes", call.Ints({"dimensions"})}});
}

void TranslateReduceWindow(Call& call) {
  OutputReduction(call, "_HloReduceWindow", call.inputs(), {}, {WindowOf(call)});
}

// The lists of its window are its last operands.
void TranslateDynamicReduceWindow(Call& call) {
  constexpr size_t kLists = 5;
  GraphWriter& graph = call.graph();
  Wires inputs = call.inputs();
  Wires lists;
  for (size_t i = std::max(inputs.size(), kLists) - kLists; lists.size() < kLists; ++i) {
    lists.push_back(graph.Reshape(graph.Add("Cast", {call.Input(i)}, {}, DType::kI64), {-1}));
  }
  lists.push_back(graph.Scalar(DType::kI32, 0));
  inputs.resize(std::max(inputs.size(), kLists) - kLists);
  OutputReduction(call, "_HloReduceWindow", inputs, {}, {graph.Add("ConcatV2", lists)});
}

void TranslateSelectAndScatter(Call& call) {
  Wires inputs = call.WithCaptures({call.Input(0), call.Input(1), call.Input(2)});
  inputs.push_back(WindowOf(call));
  call.Output("_HloSelectAndScatter", inputs,
              {{"select", call.Region(0)}, {"body", call.Region(1)}});
}

// The dynamic one has its sizes as an operand.
void TranslateGather(Call& call) {
  const Wire sizes = call.inputs().size() > 2
                         ? call.Input(2)
                         : call.graph().Ints(call.Ints({"slice_sizes"}), DType::kI64);
  call.Output("_HloGather", {call.Input(0), call.Input(1), sizes},
              {{"dimension_numbers", IndexingOf(call)}});
}

void TranslateScatter(Call& call) {
  if (call.inputs().size() > 3) return call.Unsupported("of several operands");
  const Wires inputs = call.WithCaptures({call.Input(0), call.Input(1), call.Input(2)});
  call.Output("_HloScatter", inputs,
              {{"dimension_numbers", IndexingOf(call)}, {"body", call.Region(0)}});
}

void TranslateSort(Call& call) {
  const Wires inputs = call.WithCaptures(call.inputs());
  call.Output("_HloSort", inputs,
              {{"T", DTypesOf(inputs, call.inputs().size())},
               {"axis", call.Int({"dimension"}, -1)},
               {"comparator", call.Region(0)}});
}

void TranslateMap(Call& call) {
  const Wires inputs = call.WithCaptures(call.inputs());
  call.Output("_HloMap", inputs,
              {{"T", DTypesOf(inputs, call.inputs().size())}, {"body", call.Region(0)}});
}

// What the regions capture goes round the loop unchanged.
void TranslateWhile(Call& call) {
  const Wires inputs = call.WithCaptures(call.inputs());
  Wires outputs = call.graph().AddMany(
      "While", inputs,
      {{"cond", call.Region(0)}, {"body", call.Region(1, /*passes_captures=*/true)}},
      DTypesOf(inputs, inputs.size()));
  outputs.resize(call.inputs().size());
  call.Output(outputs);
}

void TranslateIf(Call& call) {
  const Wires inputs = call.WithCaptures({call.Input(0)});
  call.Output("If", inputs, {{"then_branch", call.Region(0)}, {"else_branch", call.Region(1)}});
}

void TranslateCase(Call& call) {
  const Wires inputs = call.WithCaptures({call.Input(0)});
  std::vector<FunctionRef> branches = {call.Region(0)};
  for (size_t i = 1; i < call.op().regions.size(); ++i) branches.push_back(call.Region(i));
  call.Output("Case", inputs, {{"branches", std::move(branches)}});
}

// A composite is a call of its decomposition.
void TranslateCall(Call& call) {
  call.Output("PartitionedCall", call.inputs(),
              {{"f", call.Function(call.Word({"callee", "decomposition"}, 0))}});
}

}  // namespace kiln::hlo
