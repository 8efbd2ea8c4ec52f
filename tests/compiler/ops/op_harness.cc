#include "tests/compiler/ops/op_harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/complex.h"
#include "base/status.h"
#include "compiler/ir/interpreter.h"
#include "compiler/ir/text.h"
#include "compiler/ir/typing.h"
#include "compiler/ops/bound_op.h"
#include "compiler/ops/carrier.h"
#include "compiler/ops/host_context.h"
#include "compiler/ops/lower.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

constexpr char kNodeName[] = "tested";

template <typename T>
T OrDie(absl::StatusOr<T> result) {
  if (!result.ok()) Die(__FILE__, __LINE__, result.status().ToString().c_str());
  return *std::move(result);
}

// A complex tensor lists the real and the imaginary part of each element: c64[2] {1 2 3 4}.
Tensor ParseTensor(absl::string_view text) {
  text = absl::StripLeadingAsciiWhitespace(text);
  if (absl::StartsWith(text, "c")) {
    return FromPairs(ParseTensor(
        absl::StrReplaceAll(text, {{"c64", "f32"}, {"c128", "f64"}, {"[]", "[2]"}, {"]", ",2]"}})));
  }
  if (absl::StartsWith(text, "q")) {
    const Tensor codes = ParseTensor(text.substr(1));
    return FromCarried(codes, ParseDType(text.substr(0, text.find('['))).value());
  }
  const bool literal = absl::StrContains(text, '{');
  const Graph graph =
      OrDie(ParseGraph(absl::StrCat("x = ", literal ? "constant " : "param ", text, "\nreturn x")));
  const Node& node = graph[graph.results()[0]];
  if (literal) return node.attrs.value;
  std::vector<int64_t> counting(node.type.size());
  std::iota(counting.begin(), counting.end(), 1);
  return Tensor::FromInts(node.type, counting);
}

// Each reads an attribute of one kind.
void Read(absl::string_view text, bool& value) { KILN_CHECK(absl::SimpleAtob(text, &value)); }
void Read(absl::string_view text, int64_t& value) { KILN_CHECK(absl::SimpleAtoi(text, &value)); }
void Read(absl::string_view text, float& value) { KILN_CHECK(absl::SimpleAtof(text, &value)); }
void Read(absl::string_view text, std::string& value) { value = std::string(text); }
void Read(absl::string_view text, DType& value) { value = ParseDType(text).value(); }
void Read(absl::string_view text, Tensor& value) { value = ParseTensor(text); }
void Read(absl::string_view text, PartialShape& shape);
void Read(absl::string_view /*text*/, auto& /*value*/) { KILN_CHECK(false); }
template <typename T>
void Read(absl::string_view text, std::vector<T>& values) {
  for (absl::string_view piece : absl::StrSplit(text, absl::ByAnyChar("[,]"), absl::SkipEmpty())) {
    T value{};
    Read(piece, value);
    values.push_back(value);
  }
}
void Read(absl::string_view text, PartialShape& shape) {
  if (text == "?") return;
  std::vector<int64_t> dims;
  Read(text, dims);
  shape.dims.emplace(dims.begin(), dims.end());
}

const AttrSpec& FindSpec(const OpSignature& signature, absl::string_view name) {
  const auto spec = std::ranges::find(signature.attrs, name, &AttrSpec::name);
  KILN_CHECK(spec != signature.attrs.end());
  return *spec;
}

// Adds the type attributes and list lengths that `attrs` lacks.
void InferAttrs(const OpSignature& signature, absl::Span<const Tensor> inputs, AttrMap& attrs) {
  const int64_t spare = std::ssize(inputs) - std::ssize(signature.inputs);
  for (const ArgSpec& arg : signature.inputs) {
    if (inputs.empty()) return;
    size_t count = 1;
    if (!arg.count_attr.empty()) {
      count = std::get<int64_t>(attrs.try_emplace(arg.count_attr, spare + 1).first->second);
    }
    if (!arg.type_attr.empty() && FindSpec(signature, arg.type_attr).dtypes.empty()) {
      std::vector<DType> dtypes;
      for (const Tensor& input : inputs.subspan(0, spare + 1)) dtypes.push_back(input.dtype());
      count = std::get<std::vector<DType>>(attrs.try_emplace(arg.type_attr, dtypes).first->second)
                  .size();
    } else if (!arg.type_attr.empty() && !arg.is_ref) {
      attrs.try_emplace(arg.type_attr, inputs[0].dtype());
    }
    inputs = inputs.subspan(std::min(count, inputs.size()));
  }
}

OpNode ParseNode(absl::string_view text, absl::Span<const Tensor> inputs) {
  const std::vector<absl::string_view> words = absl::StrSplit(text, ' ', absl::SkipEmpty());
  OpNode node{.name = kNodeName, .op = std::string(words.at(0))};
  const OpInfo* info = FindOp(node.op);
  if (info == nullptr) return node;
  for (absl::string_view word : absl::MakeSpan(words).subspan(1)) {
    const std::pair<std::string, std::string> sides = absl::StrSplit(word, absl::MaxSplits('=', 1));
    std::visit([&](auto& value) { Read(sides.second, value); },
               node.attrs[sides.first] = FindSpec(info->signature, sides.first).kind);
    // A GraphDef does not say what an empty list is a list of.
    if (word.substr(sides.first.size()) == "=[]" &&
        !std::holds_alternative<PartialShape>(node.attrs[sides.first])) {
      node.attrs[sides.first] = EmptyList();
    }
  }
  InferAttrs(info->signature, inputs, node.attrs);
  return node;
}

// The node comes first, and then a placeholder per input.
OpGraph OneNodeGraph(absl::string_view text, absl::Span<const Tensor> inputs) {
  OpNode node = ParseNode(text, inputs);
  for (int i = 0; i < inputs.size(); ++i) node.inputs.push_back({i + 1});
  OpGraph graph;
  OrDie(graph.Add(std::move(node)));
  for (int i = 0; i < inputs.size(); ++i) {
    OrDie(graph.Add({.name = absl::StrCat("input", i), .op = "Placeholder"}));
  }
  return graph;
}

// Runs formulas in the interpreter, and keeps one node's state.
class TestRuntime final : public HostRuntime {
 public:
  ResourceStore& resources() override { return resources_; }
  const FileAccess& files() const override { return files_; }
  absl::Status Interrupted() override { return absl::OkStatus(); }

  std::shared_ptr<void> NodeState(absl::FunctionRef<std::shared_ptr<void>()> make) override {
    return state_ != nullptr ? state_ : state_ = make();
  }

  absl::StatusOr<Tensors> Compute(DimSpan /*key*/, absl::Span<const Tensor> args,
                                  Formula formula) override {
    KILN_ASSIGN_OR_RETURN(const Graph graph, BuildFormula(args, formula));
    return Interpret(graph, args);
  }

  absl::StatusOr<Tensors> Call(const FunctionRef& /*function*/,
                               absl::Span<const Tensor> /*args*/) override {
    return absl::UnimplementedError("functions need an engine");
  }
  absl::StatusOr<Tensors> Repeat(const FunctionRef& turn, Tensors args) override {
    return Call(turn, args);
  }

 private:
  ResourceStore resources_;
  FileAccess files_;
  std::shared_ptr<void> state_;
};

double ToleranceOf(DType dtype) {
  if (IsHalf(dtype)) return dtype == DType::kF16 ? 0x1p-10 : 0x1p-7;
  return dtype == DType::kF64 ? 1e-13 : 4e-6;
}

// Stricter than Near for small values, which must keep their relative accuracy.
testing::AssertionResult Agrees(const Tensor& actual, const Tensor& expected) {
  const double tolerance = ToleranceOf(PartDType(expected.dtype()));
  testing::AssertionResult near = Near(actual, expected, tolerance);
  for (int64_t i = 0; near && IsFloat(expected.dtype()) && i < expected.size(); ++i) {
    const double value = expected.DoubleAt(i);
    if (std::abs(actual.DoubleAt(i) - value) > tolerance * std::abs(value)) {
      return testing::AssertionFailure()
             << "element " << i << ": expected " << PrintElement(expected, i);
    }
  }
  return near;
}

}  // namespace

std::vector<Tensor> ParseTensors(absl::string_view text) {
  std::vector<Tensor> tensors;
  for (absl::string_view piece : absl::StrSplit(text, ';', absl::SkipWhitespace())) {
    tensors.push_back(ParseTensor(piece));
  }
  return tensors;
}

absl::StatusOr<Graph> LowerOp(absl::string_view node, absl::Span<const Tensor> inputs,
                              Known known) {
  const OpGraph graph = OneNodeGraph(node, inputs);
  KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(graph.node(0)));
  Subgraph subgraph{.nodes = {0}, .args = graph.node(0).inputs};
  for (int port = 0; port < op.outputs.size(); ++port) subgraph.results.push_back({0, port});
  std::vector<Argument> args;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool given = known == Known::kAllInputs || op.inputs[i].arg->use == InputUse::kConstant;
    args.push_back({inputs[i].type(), given ? inputs[i] : Tensor()});
  }
  KILN_ASSIGN_OR_RETURN(Graph lowered, Lower(graph, subgraph, args));
  KILN_RETURN_IF_ERROR(Verify(lowered));
  return lowered;
}

absl::StatusOr<std::vector<Tensor>> RunOp(absl::string_view node, absl::Span<const Tensor> inputs,
                                          Known known) {
  const OpGraph graph = OneNodeGraph(node, inputs);
  KILN_ASSIGN_OR_RETURN(const BoundOp op, Bind(graph.node(0)));
  if (op.is_host()) {
    TestRuntime runtime;
    KILN_ASSIGN_OR_RETURN(const HostOutputs outputs, RunHostOp(graph.node(0), op, inputs, runtime));
    return Tensors(outputs.begin(), outputs.end());
  }
  KILN_ASSIGN_OR_RETURN(const Graph lowered, LowerOp(node, inputs, known));
  std::vector<Tensor> args;
  for (const Tensor& input : inputs) args.push_back(AsCarried(input));
  absl::StatusOr<std::vector<Tensor>> results = Interpret(lowered, args);
  if (!results.ok()) return BlameOrigin(graph, results.status());
  results->pop_back();  // The token.
  for (size_t i = 0; i < results->size(); ++i) {
    (*results)[i] = FromCarried((*results)[i], op.outputs[i].dtype);
  }
  return results;
}

void ExpectOp(absl::string_view node, absl::string_view inputs, absl::string_view outputs,
              std::source_location where) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), node);
  const std::vector<Tensor> expected = ParseTensors(outputs);
  for (const Known known : {Known::kConstInputs, Known::kAllInputs}) {
    SCOPED_TRACE(known == Known::kAllInputs ? "with constant inputs" : "with fed inputs");
    const absl::StatusOr<std::vector<Tensor>> actual = RunOp(node, ParseTensors(inputs), known);
    ASSERT_TRUE(actual.ok()) << actual.status();
    ASSERT_EQ(actual->size(), expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(Agrees((*actual)[i], expected[i]))
          << "output " << i << " is " << testing::PrintToString((*actual)[i]);
    }
  }
}

void ExpectRefusal(absl::string_view node, absl::string_view inputs, absl::string_view text,
                   absl::StatusCode code, std::source_location where) {
  const testing::ScopedTrace trace(where.file_name(), static_cast<int>(where.line()), node);
  const absl::Status status = RunOp(node, ParseTensors(inputs)).status();
  EXPECT_EQ(status.code(), code) << status;
  EXPECT_TRUE(absl::StrContains(status.message(), text)) << status;
  EXPECT_EQ(BlamedNode(status), kNodeName);
}

}  // namespace kiln
