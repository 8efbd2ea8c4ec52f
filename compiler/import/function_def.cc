#include "compiler/import/function_def.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/escaping.h"
#include "base/status.h"
#include "compiler/graph/function.h"
#include "compiler/import/attr_value.h"

namespace kiln {
namespace {

absl::StatusOr<FunctionTemplate> ImportFunction(proto::FunctionDef& def, TensorDecoder& tensors) {
  FunctionTemplate function{.name = def.signature().name()};
  for (const proto::OpDef::ArgDef& arg : def.signature().input_arg()) {
    function.args.push_back({arg.name(), DecodeDType(arg.type()).value_or(DType::kInvalid),
                             arg.type_attr(), arg.number_attr(), arg.type_list_attr()});
  }
  for (proto::NodeDef& node_def : *def.mutable_node_def()) {
    OpNode node{.name = node_def.name(), .op = node_def.op(), .device = node_def.device()};
    for (auto& [name, value] : *node_def.mutable_attr()) {
      node.attrs.emplace(name, ImportAttr(std::move(value), tensors));
    }
    function.nodes.push_back({std::move(node), {node_def.input().begin(), node_def.input().end()}});
  }
  for (const proto::OpDef::ArgDef& arg : def.signature().output_arg()) {
    const auto result = def.ret().find(arg.name());
    if (result == def.ret().end()) {
      return Invalid("function \"%s\" gives no value for its output \"%s\"",
                     absl::CEscape(function.name), absl::CEscape(arg.name()));
    }
    function.result_names.push_back(arg.name());
    function.results.push_back(result->second);
  }
  for (const auto& [name, node] : def.control_ret()) function.targets.push_back(node);
  std::ranges::sort(function.targets);
  return function;
}

}  // namespace

absl::Status ImportLibrary(proto::FunctionDefLibrary&& library, TensorDecoder& tensors,
                           OpGraph& graph) {
  proto::FunctionDefLibrary defs = std::move(library);
  if (defs.function().empty()) return absl::OkStatus();
  auto grown =
      std::make_shared<FunctionLibrary>(graph.library() ? *graph.library() : FunctionLibrary());
  for (proto::FunctionDef& def : *defs.mutable_function()) {
    if (grown->functions.contains(def.signature().name())) continue;
    KILN_ASSIGN_OR_RETURN(FunctionTemplate function, ImportFunction(def, tensors));
    for (const proto::GradientDef& gradient : defs.gradient()) {
      if (gradient.function_name() == function.name) function.gradient = gradient.gradient_func();
    }
    grown->functions[def.signature().name()] =
        std::make_shared<const FunctionTemplate>(std::move(function));
  }
  graph.set_library(std::move(grown));
  return absl::OkStatus();
}

}  // namespace kiln
