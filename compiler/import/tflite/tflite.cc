#include "compiler/import/tflite/tflite.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/limits.h"
#include "base/status.h"
#include "compiler/import/tflite/lite_call.h"

namespace kiln {
namespace {

using FindFunction = absl::FunctionRef<absl::StatusOr<FunctionRef>(int, SubgraphUse)>;

std::string MeaningOf(const LiteTensor& tensor) {
  if (!IsQuantized(tensor) || tensor.quantization.scales.size() > 1) return "";
  const int64_t zero = tensor.quantization.zeros[0];
  return absl::StrFormat("(code %c %.0f) * %.9g", zero < 0 ? '+' : '-', std::fabs(zero),
                         tensor.quantization.scales[0]);
}

// Writes the nodes of one subgraph.
class SubgraphWriter {
 public:
  SubgraphWriter(GraphWriter& graph, const LiteSubgraph& subgraph)
      : graph_(graph), subgraph_(subgraph), wires_(subgraph.tensors.size()) {}

  absl::Status Write(FindFunction function) {
    for (const LiteTensor& tensor : subgraph_.tensors) {
      if (!graph_.Has(tensor.name)) graph_.Reserve(tensor.name);
    }
    for (const int index : subgraph_.inputs) {
      const LiteTensor& tensor = subgraph_.tensors[index];
      if (wires_[index].is_set()) return Invalid("tensor %d is an input twice", index);
      args_.push_back(wires_[index] = graph_.Input(tensor.name, tensor.dtype, tensor.declared));
      if (!tensor.unsupported.empty()) wires_[index] = Refuse(tensor, tensor.unsupported);
    }
    for (size_t i = 0; i < subgraph_.operators.size(); ++i) {
      const LiteOperator& op = subgraph_.operators[i];
      if (const absl::Status status = Write(op, function); !status.ok()) {
        return Annotate(status, absl::StrFormat("operator %d (%s)", i, absl::CEscape(op.name)));
      }
    }
    return graph_.status();
  }

  const Wires& args() const { return args_; }

  absl::StatusOr<Wire> Read(int index) {
    Wire& wire = wires_[index];
    const LiteTensor& tensor = subgraph_.tensors[index];
    if (wire.is_set()) return wire;
    if (!tensor.unsupported.empty()) return wire = Refuse(tensor, tensor.unsupported);
    if (tensor.is_variable) return wire = Refuse(tensor, "state");
    if (tensor.value.has_value())
      return wire = graph_.Named(tensor.name, graph_.Constant(tensor.value));
    if (NumElements(tensor.dims) > 0 || !IsSupported(tensor.dtype)) {
      return Invalid("tensor \"%s\" is read before it has a value",
                     absl::CEscape(tensor.name.substr(0, 200)));
    }
    KILN_ASSIGN_OR_RETURN(const Tensor empty, Tensor::Allocate({tensor.dtype, tensor.dims}));
    return wire = graph_.Constant(empty);
  }

 private:
  Wire Refuse(const LiteTensor& tensor, absl::string_view what) {
    return graph_.Add(absl::StrCat("TFLite tensor with ", what), {}, {}, tensor.dtype);
  }

  absl::Status Write(const LiteOperator& op, FindFunction function) {
    KILN_RETURN_IF_ERROR(graph_.status());
    graph_.set_scope(op.outputs.empty() ? op.name : subgraph_.tensors[op.outputs[0]].name);
    const auto read = [&](int tensor) { return Read(tensor); };
    LiteCall call(op, {graph_, subgraph_, read, function});
    Translate(call);
    KILN_ASSIGN_OR_RETURN(const Wires outputs, std::move(call).Finish());
    for (size_t i = 0; i < outputs.size(); ++i) {
      const LiteTensor& tensor = subgraph_.tensors[op.outputs[i]];
      if (wires_[op.outputs[i]].is_set())
        return Invalid("tensor %d is written twice", op.outputs[i]);
      wires_[op.outputs[i]] = graph_.Named(tensor.name, tensor.unsupported.empty()
                                                            ? outputs[i]
                                                            : Refuse(tensor, tensor.unsupported));
    }
    return absl::OkStatus();
  }

  GraphWriter& graph_;
  const LiteSubgraph& subgraph_;
  Wires wires_;  // By tensor.
  Wires args_;
};

class Importer {
 public:
  explicit Importer(const LiteModel& model) : model_(model) {}

  absl::StatusOr<ModelFile> Import() && {
    std::set<int> written;
    for (const LiteSignature& signature : model_.signatures) {
      if (!written.insert(signature.subgraph).second)
        return Invalid("two signatures name subgraph %d", signature.subgraph);
      KILN_RETURN_IF_ERROR(
          Annotate(AddSignature(signature), absl::StrCat("subgraph ", signature.subgraph)));
    }
    graph_.set_scope("_once");
    for (const int index : once_) {
      graph_.OrderNext();
      graph_.AddMany("StatefulPartitionedCall", {},
                     {{"f", functions_.at({index, SubgraphUse::kOnce})}}, {});
    }
    for (const OpId last : graph_.TakeEffects())
      file_.setup.push_back({"running the init subgraph", graph_.NameOf(last)});
    KILN_ASSIGN_OR_RETURN(file_.graph, std::move(graph_).Finish());
    return std::move(file_);
  }

 private:
  absl::Status AddSignature(const LiteSignature& signature) {
    const LiteSubgraph& subgraph = model_.subgraphs[signature.subgraph];
    SubgraphWriter writer(graph_, subgraph);
    KILN_RETURN_IF_ERROR(
        writer.Write([&](int index, SubgraphUse use) { return FunctionOf(index, use); }));
    ModelSignature& ends = file_.signatures[signature.name];
    for (const auto& [key, index] : signature.inputs) {
      const auto place = std::ranges::find(subgraph.inputs, index);
      if (place == subgraph.inputs.end())
        return Invalid("tensor %d is not one of its inputs", index);
      const Wire input = writer.args()[place - subgraph.inputs.begin()];
      ends.inputs[key] = {graph_.NameOf(input), input.dtype, subgraph.tensors[index].declared};
      ends.inputs[key].meaning = MeaningOf(subgraph.tensors[index]);
    }
    const std::vector<OpId> effects = graph_.TakeEffects();
    for (const auto& [key, index] : signature.outputs) {
      KILN_ASSIGN_OR_RETURN(const Wire value, writer.Read(index));
      ends.outputs[key] = graph_.Output(absl::StrCat("_signatures/", signature.subgraph, "/", key),
                                        value, subgraph.tensors[index].declared, effects);
      ends.outputs[key].meaning = MeaningOf(subgraph.tensors[index]);
      KILN_RETURN_IF_ERROR(graph_.status());
    }
    return absl::OkStatus();
  }

  absl::StatusOr<FunctionRef> FunctionOf(int index, SubgraphUse use) {
    if (index < 0 || index >= model_.subgraphs.size())
      return Invalid("there is no subgraph %d", index);
    if (const auto known = functions_.find({index, use}); known != functions_.end())
      return known->second;
    if (!open_.insert(index).second) return Invalid("subgraph %d calls itself", index);
    if (std::ssize(open_) > LimitOf(Limit::kNesting))
      return OverLimit(Limit::kNesting, "the nesting of subgraphs");
    const absl::StatusOr<FunctionRef> function = WriteFunction(index, use);
    open_.erase(index);
    if (!function.ok()) return Annotate(function.status(), absl::StrCat("subgraph ", index));
    if (use == SubgraphUse::kOnce) once_.push_back(index);
    return functions_[{index, use}] = *function;
  }

  absl::StatusOr<FunctionRef> WriteFunction(int index, SubgraphUse use) {
    GraphWriter graph;
    SubgraphWriter writer(graph, model_.subgraphs[index]);
    KILN_RETURN_IF_ERROR(
        writer.Write([&](int inner, SubgraphUse how) { return FunctionOf(inner, how); }));
    Wires results;
    for (const int tensor : model_.subgraphs[index].outputs) {
      KILN_ASSIGN_OR_RETURN(const Wire result, writer.Read(tensor));
      results.push_back(use == SubgraphUse::kCondition ? graph.Reshape(result, {}) : result);
    }
    return std::move(graph).FinishFunction(absl::StrCat("subgraph ", index), writer.args(),
                                           results);
  }

  const LiteModel& model_;
  ModelFile file_;
  GraphWriter graph_;
  std::map<std::pair<int, SubgraphUse>, FunctionRef> functions_;
  std::set<int> open_;     // The subgraphs that are being written.
  std::vector<int> once_;  // Those that initialise the model.
};

}  // namespace

absl::StatusOr<ModelFile> ImportTfLite(absl::string_view bytes) {
  if (!IsTfLite(bytes)) return Invalid("not a TFLite model: it lacks the mark TFL3");
  FlatFile file(bytes);
  KILN_ASSIGN_OR_RETURN(const LiteModel model, ReadLiteModel(file));
  absl::StatusOr<ModelFile> imported = Importer(model).Import();
  return file.ok() ? std::move(imported)
                   : DamagedLiteFile();  // Options are verified as they are read.
}

}  // namespace kiln
