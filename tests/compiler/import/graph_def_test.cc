#include "compiler/import/graph_def.h"

#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "proto/graph_codec.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using ::testing::ElementsAre;

auto IsInvalid(const char* text) { return StatusIs(absl::StatusCode::kInvalidArgument, text); }

std::vector<std::string> Names(const OpGraph& graph) {
  std::vector<std::string> names;
  for (OpId id = 0; id < graph.size(); ++id) names.push_back(graph.node(id).name);
  return names;
}

Attr ImportValue(const std::string& value, const std::string& op = "A", int producer = 30) {
  const OpGraph graph = *ImportGraphBytes(absl::StrFormat(
      "node { name: 'n' op: '%s' attr { key: 'shape' value { %s } } } versions { producer: %d }",
      op, value, producer));
  return graph.node(0).attrs.at("shape");
}

TEST(ImportTest, PutsInputsFirst) {
  ASSERT_OK_AND_ASSIGN(const OpGraph graph, ImportGraphBytes(R"(
    node { name: "sum" op: "Add" input: ["pair:1", "pair", "^check"] device: "/cpu:1" }
    node { name: "check" op: "NoOp" }
    node { name: "pair" op: "Unknown" })"));
  EXPECT_THAT(Names(graph), ElementsAre("pair", "check", "sum"));
  EXPECT_THAT(graph.node(2).inputs, ElementsAre(Endpoint{0, 1}, Endpoint{0, 0}));
  EXPECT_THAT(graph.node(2).control_inputs, ElementsAre(1));
  EXPECT_EQ(graph.node(2).device, "/cpu:1");
}

TEST(ImportTest, SortsAVeryLongChain) {
  constexpr int kLength = 200'000;
  proto::GraphDef graph_def;
  for (int i = kLength; i >= 0; --i) {
    proto::NodeDef& node = *graph_def.add_node();
    node.set_name(absl::StrCat(i));
    node.set_op("Neg");
    if (i > 0) node.add_input(absl::StrCat(i - 1));
  }
  ASSERT_OK_AND_ASSIGN(const OpGraph graph, ImportGraphDef(std::move(graph_def)));
  EXPECT_EQ(graph.node(kLength).name, "200000");
}

TEST(ImportTest, NamesBrokenStructure) {
  const absl::Status dangling =
      ImportGraphBytes("node { name: 'a' op: 'A' input: 'b:1' }").status();
  EXPECT_THAT(dangling, IsInvalid("input \"b:1\" is not in the graph"));
  EXPECT_EQ(BlamedNode(dangling), "a");
  EXPECT_THAT(ImportGraphBytes("node { name: 'a' op: 'A' } node { name: 'a' op: 'B' }"),
              IsInvalid("same name"));
  EXPECT_THAT(ImportGraphBytes("node { op: 'A' }"), IsInvalid("no name"));
  EXPECT_THAT(ImportGraphBytes("node { name: 'a' }"), IsInvalid("no op"));
  EXPECT_THAT(ImportGraphBytes("node { name: 'a' op: 'A' input: '^a' }"), IsInvalid("a -> a"));
  EXPECT_THAT(ImportGraphBytes(R"(
    node { name: "tail" op: "A" input: "a" }
    node { name: "a" op: "A" input: "c" }
    node { name: "b" op: "A" input: "a" }
    node { name: "c" op: "A" input: "^b" })"),
              IsInvalid("cycle: a -> b -> c -> a"));
}

TEST(ImportTest, ALoopMayCloseThroughNextIteration) {
  ASSERT_OK_AND_ASSIGN(const OpGraph graph, ImportGraphBytes(R"(
    node { name: "next" op: "NextIteration" input: "merge" }
    node { name: "merge" op: "Merge" input: ["enter", "next"] }
    node { name: "enter" op: "Enter" })"));
  EXPECT_THAT(Names(graph), ElementsAre("enter", "merge", "next"));
  EXPECT_THAT(graph.node(1).inputs, ElementsAre(Endpoint{0}, Endpoint{2}));
}

TEST(ImportTest, ExtendsACopy) {
  ASSERT_OK_AND_ASSIGN(const OpGraph base, ImportGraphBytes("node { name: 'a' op: 'A' }"));
  ASSERT_OK_AND_ASSIGN(const OpGraph graph, ImportGraphDef(*ParseGraphDef(R"(
    node { name: "c" op: "A" input: ["b", "a"] }
    node { name: "b" op: "A" input: "a" })"),
                                                           base));
  EXPECT_THAT(Names(graph), ElementsAre("a", "b", "c"));
  EXPECT_THAT(graph.node(2).inputs, ElementsAre(Endpoint{1}, Endpoint{0}));
  EXPECT_EQ(base.size(), 1);
  EXPECT_THAT(ImportGraphDef(*ParseGraphDef("node { name: 'a' op: 'B' }"), base),
              IsInvalid("same name"));
}

TEST(ImportTest, ReadsEachKindOfAttribute) {
  EXPECT_EQ(std::get<int64_t>(ImportValue("i: 0")), 0);
  EXPECT_EQ(std::get<float>(ImportValue("f: 0.5")), 0.5);
  EXPECT_TRUE(std::get<bool>(ImportValue("b: true")));
  EXPECT_EQ(std::get<std::string>(ImportValue("s: 'SAME'")), "SAME");
  EXPECT_EQ(std::get<DType>(ImportValue("type: DT_INT32_REF")), DType::kI32);
  EXPECT_EQ(std::get<Tensor>(ImportValue("tensor { dtype: DT_INT32 int_val: 7 }")).IntAt(0), 7);
  EXPECT_THAT(std::get<std::vector<int64_t>>(ImportValue("list { i: [1, 2] }")), ElementsAre(1, 2));
  EXPECT_THAT(std::get<std::vector<DType>>(ImportValue("list { type: DT_BOOL }")),
              ElementsAre(DType::kBool));
  EXPECT_EQ(
      Print(std::get<PartialShape>(ImportValue("shape { dim { size: -1 } dim { size: 3 } }"))),
      "[?,3]");
  EXPECT_TRUE(std::holds_alternative<EmptyList>(ImportValue("list {}")));
}

TEST(ImportTest, DefersTheErrorsOfAttributes) {
  const auto status = [](const char* value) {
    return std::get<UnreadableAttr>(ImportValue(value)).status;
  };
  EXPECT_THAT(status("tensor { dtype: DT_COMPLEX64 }"), StatusIs(absl::StatusCode::kUnimplemented));
  EXPECT_THAT(status("list { tensor {} }"), StatusIs(absl::StatusCode::kUnimplemented));
  EXPECT_THAT(status("tensor { dtype: DT_FLOAT tensor_content: 'x' }"), IsInvalid("4 bytes"));
  EXPECT_THAT(status("shape { dim { size: -2 } }"), IsInvalid("-2"));
}

TEST(ImportTest, AnEarlyPlaceholderWithAnEmptyShapeTakesAnyShape) {
  const auto shape = [](const char* op, int producer) {
    return Print(std::get<PartialShape>(ImportValue("shape {}", op, producer)));
  };
  EXPECT_EQ(shape("Placeholder", 21), "[...]");
  EXPECT_EQ(shape("Placeholder", 22), "[]");
  EXPECT_EQ(shape("PlaceholderV2", 21), "[]");
}

}  // namespace
}  // namespace kiln
