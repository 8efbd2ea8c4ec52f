#include "compiler/import/stablehlo/stablehlo.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/limits.h"
#include "base/status.h"
#include "compiler/import/stablehlo/call.h"
#include "compiler/import/stablehlo/literals.h"
#include "compiler/import/stablehlo/sharding.h"

namespace kiln {
namespace hlo {
namespace {

// What all the blocks of a module share.
struct Shared {
  Source& source;
  const Module& module;
  // Constants are written anew in each block that uses them, where they can still be folded.
  absl::flat_hash_map<ValueId, Tensor> constants;
  std::map<absl::string_view, FunctionRef> functions;
  std::set<absl::string_view> open_functions;
  int64_t depth = 0;
};

class BlockWriter final : public Block {
 public:
  BlockWriter(Shared& shared, GraphWriter& graph)
      : shared_(shared), module_(shared.module), graph_(graph) {}

  GraphWriter& graph() override { return graph_; }
  const Wires& args() const { return args_; }
  const std::vector<Leaf>& results() const { return results_; }

  void AddArguments(const ValueIds& values) {
    for (const ValueId value : values) {
      if (shared_.constants.contains(value)) continue;
      Wires& wires = wires_[value];
      for (const Leaf& leaf : module_.types[value].leaves) {
        wires.push_back(graph_.Input(absl::StrCat("arg", args_.size()), leaf.dtype, leaf.shape));
        args_.push_back(wires.back());
      }
    }
  }

  // Sizes are written into a module's constants, so it would compute something else for other ones.
  void EnsureShapes(const ValueIds& values) {
    for (const ValueId value : values) {
      for (size_t i = 0; Wire & wire : wires_[value]) {
        graph_.set_scope(graph_.NameOf(wire));
        wire =
            graph_.Add("EnsureShape", {wire}, {{"shape", module_.types[value].leaves[i++].shape}});
      }
    }
  }

  // Gives what the region returns.
  absl::StatusOr<Wires> Write(const Region& region) {
    for (size_t i = 0; i < region.args.size(); ++i) Shard(region.args[i], region.arg_attributes[i]);
    for (const Operation& op : region.operations) {
      Call call(op, module_, shared_.source, *this);
      if (BareName(op) == "return") return Return(call);
      if (BareName(op) == "constant" && op.results.size() == 1) {
        KILN_RETURN_IF_ERROR(KeepConstant(call));
        continue;
      }
      Translate(call, BareName(op));
      KILN_ASSIGN_OR_RETURN(const Wires outputs, std::move(call).Finish());
      auto next = outputs.begin();
      for (const ValueId result : op.results) {
        const auto first = std::exchange(next, next + std::ssize(module_.types[result].leaves));
        wires_[result].assign(first, next);
      }
      if (op.results.size() != 1) continue;
      Shard(op.results[0], op.attributes);
      if (absl::StartsWith(op.name, "sdy.") && !op.unnamed.empty())
        Shard(op.results[0], {{"sharding", op.unnamed[0]}});
    }
    return Invalid("expected a region that ends in a return");
  }

  absl::StatusOr<Wires> Read(ValueId value) override {
    if (const auto known = wires_.find(value); known != wires_.end()) return known->second;
    const auto constant = shared_.constants.find(value);
    if (constant == shared_.constants.end()) return Invalid("a function uses a value from outside");
    const Dims& dims = *module_.types[value].leaves[0].shape.dims;
    graph_.set_scope(absl::StrCat("constant ", value));
    const Wire given = graph_.Constant(constant->second);
    return wires_[value] = {
               constant->second.dims() == dims
                   ? given
                   : graph_.Add("BroadcastTo", {given, graph_.Ints(dims, DType::kI64)})};
  }

  absl::StatusOr<Wires> Captures(const Operation& op) override {
    Wires all;
    for (const ValueId value : op.captures) {
      if (shared_.constants.contains(value)) continue;
      KILN_ASSIGN_OR_RETURN(const Wires wires, Read(value));
      all.insert(all.end(), wires.begin(), wires.end());
    }
    return all;
  }

  absl::StatusOr<FunctionRef> WriteRegion(const Operation& op, const Region& region,
                                          bool passes_captures) override {
    GraphWriter graph;
    BlockWriter inner(shared_, graph);
    inner.AddArguments(region.args);
    const int64_t own = std::ssize(inner.args());
    inner.AddArguments(op.captures);
    if (shared_.depth >= LimitOf(Limit::kNesting))
      return OverLimit(Limit::kNesting, "the nesting of calls and regions");
    ++shared_.depth;
    absl::StatusOr<Wires> results = inner.Write(region);
    --shared_.depth;
    KILN_RETURN_IF_ERROR(results.status());
    if (passes_captures)
      results->insert(results->end(), inner.args().begin() + own, inner.args().end());
    return std::move(graph).FinishFunction(
        absl::StrCat("region ", &region - op.regions.data(), " of ", op.where), inner.args(),
        *results);
  }

  absl::StatusOr<FunctionRef> WriteFunction(absl::string_view name) override {
    if (const auto known = shared_.functions.find(name); known != shared_.functions.end())
      return known->second;
    const auto defined = module_.functions.find(name);
    if (defined == module_.functions.end() || defined->second.regions.empty())
      return Invalid("there is no function %s", Excerpt(name));
    if (!shared_.open_functions.insert(name).second)
      return Invalid("the function %s calls itself", Excerpt(name));
    KILN_ASSIGN_OR_RETURN(FunctionRef function,
                          WriteRegion(defined->second, defined->second.regions[0], false));
    shared_.open_functions.erase(name);
    return shared_.functions[name] = std::move(function);
  }

 private:
  absl::StatusOr<Wires> Return(Call& call) {
    for (size_t i = 0; i < call.inputs().size(); ++i)
      results_.push_back({call.Input(i).dtype, call.InputShape(i)});
    Wires values = call.inputs();
    KILN_RETURN_IF_ERROR(std::move(call).Finish().status());
    return values;
  }

  absl::Status KeepConstant(Call& call) {
    const TensorType type = {call.OutputDType(), call.OutputDims()};
    Cursor text = call.Text({"value"});
    KILN_RETURN_IF_ERROR(call.status());
    // A public function that is also called is written twice.
    if (shared_.constants.contains(call.op().results[0])) return absl::OkStatus();
    shared_.constants[call.op().results[0]] = ReadElements(text, type, module_.resources);
    return shared_.source.status();
  }

  void Shard(ValueId value, const Attributes& attributes) {
    Wires& wires = wires_[value];
    for (const char* name : {"mhlo.sharding", "sdy.sharding", "sharding"}) {
      const auto text = attributes.find(name);
      if (text == attributes.end() || wires.size() != 1) continue;
      if (const std::optional<std::string> sharding =
              ReadSharding(shared_.source, text->second, module_.meshes)) {
        wires = {graph_.Add("XlaSharding", wires, {{"sharding", *sharding}})};
      }
    }
  }

  Shared& shared_;
  const Module& module_;
  GraphWriter& graph_;
  absl::flat_hash_map<ValueId, Wires> wires_;
  Wires args_;
  std::vector<Leaf> results_;
};

absl::StatusOr<ModelSignature> WriteSignature(Shared& shared, GraphWriter& graph,
                                              const Operation& function) {
  BlockWriter block(shared, graph);
  const Region& body = function.regions[0];
  graph.set_scope(function.where);
  block.AddArguments(body.args);
  block.EnsureShapes(body.args);
  KILN_ASSIGN_OR_RETURN(const Wires results, block.Write(body));
  ModelSignature signature;
  for (const ValueId arg : body.args) {
    for (const Leaf& leaf : shared.module.types[arg].leaves) {
      const size_t index = signature.inputs.size();
      signature.inputs[absl::StrCat("arg", index)] = {graph.NameOf(block.args()[index]), leaf.dtype,
                                                      leaf.shape};
    }
  }
  const std::vector<OpId> effects = graph.TakeEffects();
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string key = absl::StrCat("result", i);
    const PartialShape& shape = block.results()[i].shape;
    signature.outputs[key] = graph.Output(
        key, graph.Add("EnsureShape", {results[i]}, {{"shape", shape}}), shape, effects);
  }
  return signature;
}

bool IsPublic(const Operation& function) {
  const auto visibility = function.attributes.find("sym_visibility");
  return !function.regions.empty() && (visibility == function.attributes.end() ||
                                       absl::StrContains(visibility->second, "public"));
}

absl::StatusOr<ModelFile> WriteModel(Source& source, const Module& module) {
  std::vector<absl::string_view> names;
  for (const auto& [name, function] : module.functions) {
    // The first one's tensors get the plain names.
    if (IsPublic(function)) names.insert(name == "main" ? names.begin() : names.end(), name);
  }
  if (names.empty()) return Invalid("not a StableHLO module, or one without a public function");
  Shared shared{source, module};
  GraphWriter graph;
  ModelFile file;
  for (const absl::string_view name : names) {
    const bool is_default = name == "main" && !module.functions.contains("serving_default");
    KILN_ASSIGN_OR_RETURN(file.signatures[is_default ? "serving_default" : std::string(name)],
                          WriteSignature(shared, graph, module.functions.at(name)));
  }
  KILN_RETURN_IF_ERROR(source.status());
  KILN_ASSIGN_OR_RETURN(file.graph, std::move(graph).Finish());
  return file;
}

}  // namespace
}  // namespace hlo

absl::StatusOr<ModelFile> ImportStableHlo(absl::string_view text) {
  if (absl::StartsWith(text, "ML\xefR")) {
    return absl::UnimplementedError(
        "this is MLIR's bytecode, not its text. From JAX, save lowered.as_text() or "
        "exported.mlir_module()");
  }
  if (absl::StartsWith(text, "HloModule")) {
    return absl::UnimplementedError(
        "this is HLO, not StableHLO. Ask the compiler for the stage or dialect 'stablehlo'");
  }
  if (absl::StartsWith(text, "\xff\xfe") || absl::StartsWith(text, "\xfe\xff")) {
    return Invalid("the text is in UTF-16: save it as UTF-8");
  }
  hlo::Source source(absl::StripPrefix(text, "\xef\xbb\xbf"));
  const hlo::Module module = hlo::ParseModule(source);
  KILN_RETURN_IF_ERROR(source.status());
  return hlo::WriteModel(source, module);
}

}  // namespace kiln
