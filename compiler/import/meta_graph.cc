#include "compiler/import/meta_graph.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <system_error>
#include <utility>
#include <variant>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/import/attr_value.h"
#include "compiler/import/graph_def.h"

namespace kiln {
namespace {

using SignatureTensors = std::map<std::string, SignatureTensor>;
using PathFeeds = std::map<std::string, std::string>;

// These two signatures only name a node.
constexpr char kInitSignature[] = "__saved_model_init_op";
constexpr char kTrainSignature[] = "__saved_model_train_op";

absl::Status AddTensors(const std::string& key, const proto::TensorInfo& info,
                        SignatureTensors& tensors) {
  if (info.has_composite_tensor()) {
    for (int i = 0; const proto::TensorInfo& component : info.composite_tensor().components()) {
      KILN_RETURN_IF_ERROR(AddTensors(absl::StrCat(key, "/", i++), component, tensors));
    }
    return absl::OkStatus();
  }
  KILN_ASSIGN_OR_RETURN(const DType dtype, DecodeDType(info.dtype()));
  if (info.has_coo_sparse()) {
    const proto::TensorInfo::CooSparse& sparse = info.coo_sparse();
    tensors[key + "/indices"] = {sparse.indices_tensor_name(), DType::kI64, {Dims{-1, -1}}};
    tensors[key + "/values"] = {sparse.values_tensor_name(), dtype, {Dims{-1}}};
    tensors[key + "/dense_shape"] = {sparse.dense_shape_tensor_name(), DType::kI64, {Dims{-1}}};
    return absl::OkStatus();
  }
  KILN_ASSIGN_OR_RETURN(const PartialShape shape, info.has_tensor_shape()
                                                      ? ImportShape(info.tensor_shape())
                                                      : PartialShape());
  tensors[key] = {info.name(), dtype, shape};
  return absl::OkStatus();
}

// A run cannot fetch what it feeds, so an output that is also an input gets a node of its own.
absl::Status SeparateOutputs(const std::string& name, ModelSignature& signature, OpGraph& graph) {
  std::set<std::pair<absl::string_view, int>> fed;
  for (const auto& [key, input] : signature.inputs) fed.insert(SplitPort(input.name));
  for (auto& [key, output] : signature.outputs) {
    if (!fed.contains(SplitPort(output.name))) continue;
    KILN_ASSIGN_OR_RETURN(const Endpoint input, graph.FindEndpoint(output.name));
    KILN_ASSIGN_OR_RETURN(const OpId copy,
                          graph.Add({.name = absl::StrCat("_signatures/", name, "/", key),
                                     .op = "Identity",
                                     .inputs = {input},
                                     .attrs = {{"T", output.dtype}}}));
    output.name = graph.NameOf({copy});
  }
  return absl::OkStatus();
}

absl::StatusOr<ModelSignature> ImportSignature(const std::string& name,
                                               const proto::SignatureDef& def,
                                               TensorDecoder& tensors, OpGraph& graph) {
  ModelSignature signature;
  for (const auto& [key, info] : def.inputs()) {
    KILN_RETURN_IF_ERROR(AddTensors(key, info, signature.inputs));
  }
  for (const auto& [key, info] : def.outputs()) {
    KILN_RETURN_IF_ERROR(AddTensors(key, info, signature.outputs));
  }
  for (const auto& [key, value] : def.defaults()) {
    if (!signature.inputs.contains(key)) continue;
    KILN_ASSIGN_OR_RETURN(signature.inputs[key].default_value, tensors.Decode(value));
  }
  KILN_RETURN_IF_ERROR(SeparateOutputs(name, signature, graph));
  return signature;
}

const proto::CollectionDef& Collection(const proto::MetaGraphDef& meta_graph, const char* name) {
  const auto found = meta_graph.collection_def().find(name);
  return found != meta_graph.collection_def().end() ? found->second
                                                    : proto::CollectionDef::default_instance();
}

// The paths in the graph are those of its author's computer.
absl::StatusOr<PathFeeds> AssetPaths(const proto::MetaGraphDef& meta_graph,
                                     const std::string& folder) {
  auto assets = meta_graph.asset_file_def();
  if (assets.empty()) {
    for (const auto& packed : Collection(meta_graph, "saved_model_assets").any_list().value()) {
      if (!assets.Add()->ParseFromString(packed.value())) return Invalid("an asset is malformed");
    }
  }
  PathFeeds paths;
  for (const proto::AssetFileDef& asset : assets) {
    paths[asset.tensor_info().name()] = absl::StrCat(folder, "/assets/", asset.filename());
  }
  return paths;
}

bool HasVariables(const OpGraph& graph) {
  for (OpId id = 0; id < graph.size(); ++id) {
    const std::string& op = graph.node(id).op;
    if (op == "VarHandleOp" || op == "VariableV2" || op == "Variable") return true;
  }
  return false;
}

std::optional<std::string> InitOp(const proto::MetaGraphDef& meta_graph) {
  const auto& signatures = meta_graph.signature_def();
  if (const auto init = signatures.find(kInitSignature);
      init != signatures.end() && !init->second.outputs().empty()) {
    return init->second.outputs().begin()->second.name();
  }
  for (const char* name : {"saved_model_main_op", "legacy_init_op"}) {
    const auto& nodes = Collection(meta_graph, name).node_list().value();
    if (!nodes.empty()) return nodes[0];
  }
  return std::nullopt;
}

std::vector<SetupRun> PlanSetup(const proto::MetaGraphDef& meta_graph, const OpGraph& graph,
                                const PathFeeds& assets, const std::string& prefix) {
  std::vector<SetupRun> runs;
  // Variables that lack their checkpoint are restored too, for the error that names it.
  const proto::SaverDef& saver = meta_graph.saver_def();
  if (std::error_code ignored;
      !saver.restore_op_name().empty() &&
      (HasVariables(graph) || std::filesystem::exists(prefix + ".index", ignored))) {
    runs.push_back({"restoring the variables", saver.restore_op_name(), assets});
    runs.back().paths[saver.filename_tensor_name()] = prefix;
  }
  if (const std::optional<std::string> init = InitOp(meta_graph)) {
    runs.push_back({"running the init op", *init, assets});
    return runs;
  }
  // A training graph also has its input pipeline's tables, whose files are seldom at hand.
  for (const std::string& node : Collection(meta_graph, "table_initializer").node_list().value()) {
    runs.push_back({"filling a table", node, assets, /*required=*/false});
  }
  return runs;
}

std::map<OpId, int> FindMissedVariables(const proto::MetaGraphDef& meta_graph,
                                        const OpGraph& graph) {
  const auto& functions = meta_graph.object_graph_def().concrete_functions();
  const absl::StatusOr<OpId> restore = graph.FindNode(meta_graph.saver_def().restore_op_name());
  std::map<OpId, int> missed;
  if (!restore.ok()) return missed;
  for (OpId id = 0; id < graph.size(); ++id) {
    const OpNode& call = graph.node(id);
    const auto f = call.attrs.find("f");
    const auto* callee = f != call.attrs.end() ? std::get_if<FunctionRef>(&f->second) : nullptr;
    if (callee == nullptr || !functions.contains(callee->name)) continue;
    // What a function captures follows its arguments.
    const auto& captures = functions.at(callee->name).bound_inputs();
    if (captures.size() > call.inputs.size()) continue;
    for (int i = 0; i < captures.size(); ++i) {
      const OpId input = call.inputs[call.inputs.size() - captures.size() + i].node;
      if (graph.node(input).op == "VarHandleOp") missed[input] = captures[i];
    }
  }
  for (Endpoint input : graph.node(*restore).inputs) missed.erase(input.node);
  return missed;
}

}  // namespace

absl::StatusOr<ModelFile> ImportMetaGraph(proto::MetaGraphDef&& meta_graph,
                                          const std::string& folder, const std::string& prefix) {
  proto::MetaGraphDef consumed = std::move(meta_graph);
  if (consumed.graph_def().node().empty()) return Invalid("the MetaGraph has no nodes");
  KILN_ASSIGN_OR_RETURN(OpGraph graph, ImportGraphDef(std::move(*consumed.mutable_graph_def())));
  ModelFile model{.folder = folder, .checkpoint = prefix};
  TensorDecoder tensors;
  for (const auto& [name, def] : consumed.signature_def()) {
    model.signature_defs[name] = def.SerializeAsString();
    if (name == kInitSignature || name == kTrainSignature) continue;
    absl::StatusOr<ModelSignature> signature = ImportSignature(name, def, tensors, graph);
    if (!signature.ok()) return Annotate(signature.status(), "signature " + absl::CEscape(name));
    model.signatures[name] = *std::move(signature);
  }
  KILN_ASSIGN_OR_RETURN(const PathFeeds assets, AssetPaths(consumed, folder));
  model.setup = PlanSetup(consumed, graph, assets, prefix);
  model.missed_variables = FindMissedVariables(consumed, graph);
  model.graph = std::make_shared<const OpGraph>(std::move(graph));
  return model;
}

}  // namespace kiln
