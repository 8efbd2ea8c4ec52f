#include "cli/profile.h"

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "absl/strings/str_format.h"
#include "cli/timeline.h"
#include "tests/cli/cli_fixture.h"

namespace kiln {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

std::string NodeText(const std::string& name, const std::string& op, const std::string& inputs,
                     const std::string& attrs = "") {
  return absl::StrFormat(
      R"(node { name: "%s" op: "%s" input: [%s] attr { key: "%s" value { type: DT_FLOAT } } %s })",
      name, op, inputs, inputs.empty() ? "dtype" : "T", attrs);
}

std::string Weights(const std::string& name, const std::vector<int>& dims) {
  std::string shape;
  for (int extent : dims) absl::StrAppend(&shape, "dim { size: ", extent, " } ");
  return NodeText(name, "Const", "",
                  R"(attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: [1, 0.5] )"
                  "tensor_shape { " +
                      shape + "} } } }");
}

std::string Convolution(const std::string& name, const std::string& inputs) {
  return NodeText(name, "Conv2D", inputs,
                  R"(attr { key: "strides" value { list { i: [1, 1, 1, 1] } } }
                     attr { key: "padding" value { s: "VALID" } })");
}

class ProfileTest : public CliFixture {
 protected:
  // The model also has a placeholder, x.
  void Write(const std::string& nodes) const {
    std::ofstream(Path("m.pbtxt")) << NodeText("x", "Placeholder", "") << nodes;
  }

  Json Measure(const std::string& flags) const {
    return Json::parse(Succeeds("profile m.pbtxt --seconds 0 --json " + flags));
  }

  static Json RowOf(const Json& profile, const std::string& node) {
    for (const Json& row : profile["kernels"]) {
      if (std::ranges::count(row["nodes"], Json(node)) > 0) return row;
    }
    ADD_FAILURE() << node << " is not in " << profile;
    return {};
  }
};

TEST_F(ProfileTest, CountsTheWorkOfAFusedProduct) {
  Write(Weights("w", {48, 64}) + NodeText("dot", "MatMul", R"("x", "w")") +
        NodeText("y", "Relu", R"("dot")"));
  const Json profile = Measure("--shape x=10,48");
  ASSERT_EQ(profile["kernels"].size(), 1);
  const Json row = RowOf(profile, "y");
  EXPECT_EQ(row["nodes"], Json({"dot", "y"}));
  EXPECT_EQ(row["calls"], 1);
  EXPECT_EQ(row["flops"], 10 * 64 * (2 * 48 + 1));
  EXPECT_EQ(row["bytes"], 4 * (10 * 48 + 48 * 64 + 10 * 64));
  EXPECT_GT(profile["peak_gflops_per_s"], 0);
  EXPECT_GT(profile["memory_gb_per_s"], 0);
}

TEST_F(ProfileTest, CountsAWinogradLayerAsDirect) {
  Write(Weights("w", {3, 3, 64, 64}) + Convolution("y", R"("x", "w")"));
  const Json row = RowOf(Measure("--shape x=1,58,58,64"), "y");
  EXPECT_THAT(row["kernel"].get<std::string>(), HasSubstr("winograd"));
  EXPECT_EQ(row["flops"], 2.0 * 56 * 56 * 64 * 9 * 64);
}

TEST_F(ProfileTest, DividesAChainAmongItsStages) {
  Write(Weights("a", {1, 1, 16, 128}) + Weights("b", {1, 1, 128, 16}) +
        Convolution("wide", R"("x", "a")") + NodeText("relu", "Relu", R"("wide")") +
        Convolution("y", R"("relu", "b")"));
  const Json row = RowOf(Measure("--shape x=1,200,200,16"), "y");
  ASSERT_EQ(row["stages"].size(), 2) << row;
  EXPECT_EQ(row["stages"][1]["nodes"], Json({"y"}));
  EXPECT_DOUBLE_EQ(row["stages"][0]["ms"].get<double>() + row["stages"][1]["ms"].get<double>(),
                   row["ms"].get<double>());
  EXPECT_EQ(row["bytes"], 4 * 2 * (200 * 200 * 16 + 16 * 128));  // None for the wide tensor.
}

TEST_F(ProfileTest, LooksInsideLoops) {
  Write(R"(
    node { name: "y" op: "While" input: "x" attr { key: "T" value { list { type: DT_FLOAT } } }
           attr { key: "cond" value { func { name: "is_nonzero" } } }
           attr { key: "body" value { func { name: "halve" } } } }
    library {
      function {
        signature { name: "is_nonzero" input_arg { name: "v" type: DT_FLOAT }
                    output_arg { name: "go" type: DT_FLOAT } }
        ret { key: "go" value: "v" } }
      function {
        signature { name: "halve" input_arg { name: "v" type: DT_FLOAT }
                    output_arg { name: "next" type: DT_FLOAT } }
        node_def { name: "two" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
                   attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 2 } } } }
        node_def { name: "half" op: "FloorDiv" input: ["v", "two:output:0"]
                   attr { key: "T" value { type: DT_FLOAT } } }
        ret { key: "next" value: "half:z:0" } } })");
  const Json profile = Measure("--feed x=100");
  EXPECT_EQ(RowOf(profile, "y/body/half")["calls"], 7);
  EXPECT_EQ(RowOf(profile, "y/_loop")["host_op"], true);
}

TEST_F(ProfileTest, TracesEachDeviceInNestedSlices) {
  Write(NodeText("a", "Exp", R"("x")") + NodeText("b", "Tanh", R"("a")"));
  Measure("--shape x=1000,1000 --place a=Device0 --place b=Device1 --threads 2 --trace t.json");
  std::map<int, std::string> processes;
  std::map<int, std::vector<Json>> slices;
  const Json trace = Json::parse(Read("t.json"));
  for (const Json& event : trace["traceEvents"]) {
    if (event["name"] == "process_name") processes[event["pid"]] = event["args"]["name"];
    if (event["ph"] == "X") slices[event["pid"]].push_back(event);
  }
  EXPECT_THAT(processes, ElementsAre(std::pair(1, "/device:CPU:0"), std::pair(2, "/device:CPU:1")));
  const auto end = [](const Json& slice) {
    return slice["ts"].get<double>() + slice["dur"].get<double>();
  };
  for (const auto& [process, own] : slices) {
    const Json& kernel = own.front();
    EXPECT_EQ(kernel["args"]["nodes"], process == 1 ? "a" : "b");
    EXPECT_EQ(own.back()["cat"], "cluster");
    ASSERT_GT(own.size(), 3);
    for (size_t i = 1; i + 1 < own.size(); ++i) {
      EXPECT_EQ(own[i]["cat"], "task");
      EXPECT_GE(own[i]["ts"], kernel["ts"]);
      EXPECT_LE(end(own[i]), end(kernel) + 1e-6);
    }
  }
}

TEST_F(ProfileTest, PrintsATableAndRefusesATraceThatCannotBeWritten) {
  Write(NodeText("y", "AsString", R"("x")"));
  EXPECT_THAT(Succeeds("profile m.pbtxt --seconds 0 --feed x=1 --interpret"),
              AllOf(HasSubstr("host op AsString"), Not(HasSubstr("nan"))));
  ExpectFailure("profile m.pbtxt --seconds 0 --feed x=1 --trace no/t.json", "cannot write");
}

TEST(ProfileReportTest, KeepsNamesAsText) {
  const Profile profile{.rows = {{.description = "neg", .nodes = {"a\"\x1b[2J\n\xff"}}}};
  EXPECT_THAT(ProfileText(profile, /*all=*/false), HasSubstr(R"(a\"\x1b[2J\n\xff)"));
  EXPECT_EQ(Json::parse(ProfileJson(profile))["kernels"][0]["nodes"][0], "a\"\x1b[2J\n\uFFFD");
}

TEST(TimelineTest, KeepsOnlyTheStartOfALongRun) {
  OpGraph graph;
  const Origin node = graph.Add({.name = "a\"b", .op = "Neg"}).value();
  Timeline timeline(/*max_slices=*/2);
  const auto add = [&](Activity::Kind kind, const char* name, int start, int end) {
    const KernelEvent event{
        name, {&node, 1}, absl::FromUnixMicros(start), absl::FromUnixMicros(end)};
    timeline.Add({kind, graph, "f", 0, event});
  };
  for (int turn = 0; turn < 5; ++turn) add(Activity::Kind::kKernel, "turn", turn, turn + 1);
  add(Activity::Kind::kHostOp, "loop", 0, 5);
  EXPECT_TRUE(timeline.is_cut_short());

  std::vector<std::string> slices;
  const Json trace = Json::parse(timeline.Json({DeviceName()}));
  for (const Json& event : trace["traceEvents"]) {
    if (event["ph"] != "X") continue;
    slices.push_back(event["name"]);
    EXPECT_EQ(event["args"]["nodes"], "f/a\"b");
  }
  EXPECT_THAT(slices, ElementsAre("turn", "turn", "loop"));
}

}  // namespace
}  // namespace kiln
