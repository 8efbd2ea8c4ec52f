#include "tests/server/engine/graph_text.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/graph/assemble.h"
#include "compiler/graph/function.h"
#include "compiler/ops/registry.h"

namespace kiln {
namespace {

using Words = std::vector<std::string>;
using TextNode = FunctionTemplate::Node;

Words Split(absl::string_view text, absl::string_view separators) {
  return absl::StrSplit(text, absl::ByAnyChar(separators), absl::SkipEmpty());
}

Attr ParseAttr(const std::string& text, DType usual) {
  if (text[0] == '@') return FunctionRef{text.substr(1)};
  if (text == "true") return true;
  if (absl::StrContains(text, ',')) {
    std::vector<DType> dtypes;
    for (const std::string& name : Split(text, ",")) dtypes.push_back(ParseDType(name).value());
    return dtypes;
  }
  if (const std::optional<DType> dtype = ParseDType(text)) return *dtype;
  if (int64_t count = 0; absl::SimpleAtoi(text, &count)) return std::vector(count, usual);
  return text;
}

void AddUsualAttrs(OpNode& node, int64_t inputs, DType usual) {
  const OpInfo* op = FindOp(node.op);
  if (op == nullptr) return;
  for (const AttrSpec& spec : op->signature.attrs) {
    if (spec.default_value) continue;
    const int64_t listed = inputs - std::ssize(op->signature.inputs) + 1;
    if (!spec.dtypes.empty()) node.attrs.emplace(spec.name, usual);
    if (spec.name == "N") node.attrs.emplace(spec.name, listed);
    if (spec.name == "shape") node.attrs.emplace(spec.name, PartialShape());
    if (std::holds_alternative<std::vector<DType>>(spec.kind)) {
      node.attrs.emplace(spec.name, std::vector(listed, usual));
    }
  }
}

TextNode ParseNode(absl::string_view line, DType usual) {
  const Words words = Split(line.substr(0, line.find(')')), " =(,");
  TextNode parsed{{.name = words[0], .op = words[1]}, {words.begin() + 2, words.end()}};
  OpNode& node = parsed.node;
  if (int64_t value = 0; absl::SimpleAtoi(node.op, &value)) {
    node.op = "Const";
    node.attrs["value"] = Tensor::FromInts({usual}, {value});
  }
  const Words attrs = Split(line.substr(std::min(line.find(')'), line.size())), ") =");
  for (size_t i = 0; i < attrs.size(); i += 2)
    node.attrs[attrs[i]] = ParseAttr(attrs[i + 1], usual);
  AddUsualAttrs(
      node, std::ranges::count_if(parsed.inputs, [](auto& name) { return name[0] != '^'; }), usual);
  return parsed;
}

// Spells `name` as a FunctionDef would.
void Qualify(const FunctionTemplate& function, std::string& name) {
  for (const TextNode& each : function.nodes) {
    if (each.node.name != name) continue;
    const OpInfo* op = FindOp(each.node.op);
    name = absl::StrCat(name, ":", op != nullptr ? op->signature.outputs[0].name : "out", ":0");
  }
}

void AddFunction(FunctionTemplate function, FunctionLibrary& library) {
  for (TextNode& node : function.nodes) {
    for (std::string& input : node.inputs) Qualify(function, input);
  }
  for (std::string& result : function.results) Qualify(function, result);
  function.result_names = {"out"};
  const std::string name = function.name;
  library.functions[name] = std::make_shared<const FunctionTemplate>(std::move(function));
}

FunctionTemplate ParseHeader(absl::string_view line, DType usual) {
  const std::pair<std::string, std::string> sides = absl::StrSplit(line, "->");
  const Words words = Split(sides.first, " (,)");
  FunctionTemplate function{.name = words[1]};
  for (size_t i = 2; i < words.size(); ++i) {
    function.args.push_back({words[i], words[i] == "handle"                 ? DType::kResource
                                       : absl::StartsWith(words[i], "list") ? DType::kVariant
                                                                            : usual});
  }
  for (const std::string& name : Split(sides.second, " ,")) {
    name[0] == '^' ? function.targets.push_back(name.substr(1)) : function.results.push_back(name);
  }
  return function;
}

}  // namespace

std::shared_ptr<const OpGraph> GraphFromText(absl::string_view text, DType usual) {
  std::vector<FunctionTemplate> functions;
  std::vector<TextNode> parsed;
  std::map<std::string, OpId> ids;
  const Words lines = Split(text, "\n");
  for (const std::string& line : lines) {
    if (absl::StrContains(line, "def ")) {
      functions.push_back(ParseHeader(line, usual));
    } else if (line.find_first_not_of(' ') > lines[0].find_first_not_of(' ')) {
      if (absl::StrContains(line, '=')) functions.back().nodes.push_back(ParseNode(line, usual));
    } else {
      parsed.push_back(ParseNode(line, usual));
      ids.emplace(parsed.back().node.name, ids.size());
    }
  }

  std::vector<OpNode> nodes;
  for (TextNode& each : parsed) {
    for (absl::string_view input : each.inputs) {
      const bool control = absl::ConsumePrefix(&input, "^");
      const auto [name, port] = SplitPort(input);
      const OpId id = ids.at(std::string(name));
      control ? each.node.control_inputs.push_back(id) : each.node.inputs.push_back({id, port});
    }
    nodes.push_back(std::move(each.node));
  }
  auto library = std::make_shared<FunctionLibrary>();
  for (FunctionTemplate& function : functions) AddFunction(std::move(function), *library);
  OpGraph graph;
  graph.set_library(library);
  Assemble(std::move(nodes), graph).value();
  return std::make_shared<const OpGraph>(std::move(graph));
}

}  // namespace kiln
