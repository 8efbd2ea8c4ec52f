#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/partition/cluster.h"
#include "compiler/partition/force_clusters.h"
#include "compiler/partition/pins.h"
#include "compiler/partition/place.h"
#include "compiler/partition/prune.h"
#include "tests/compiler/partition/test_graph.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using enum absl::StatusCode;
using enum Boundary::Reason;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using Names = std::vector<std::string>;

std::vector<DeviceName> Devices() { return {{"CPU", 0}, {"CPU", 1}}; }
AttrMap IntAttrs() { return {{"T", DType::kI32}}; }

struct Request {
  Names feeds;
  Names fetches;
  Names targets;
  std::vector<PlacementRule> place;
  bool soft = false;
  const Costs* costs = nullptr;
};

absl::StatusOr<Partition> Split(const TestGraph& graph, const Request& request) {
  KILN_ASSIGN_OR_RETURN(const Cut cut,
                        FindCut(*graph, request.feeds, request.fetches, request.targets));
  KILN_ASSIGN_OR_RETURN(Pins pins, ResolvePins(*graph, Devices(), request.place, request.soft));
  KILN_ASSIGN_OR_RETURN(PrunedGraph pruned, Prune(*graph, cut));
  KILN_RETURN_IF_ERROR(ForceClusters(*graph, pruned, pins));
  const Placement placement = PlaceBesideNeighbours(pruned, pins);
  return FormClusters(pruned,
                      request.costs ? Spread(pruned, pins, placement, *request.costs) : placement);
}

// Each cluster as "DEVICE: NODES", then "; key" and the arguments whose values it needs.
Names Clusters(const TestGraph& graph, const Request& request) {
  const absl::StatusOr<Partition> partition = Split(graph, request);
  if (!partition.ok()) return {partition.status().ToString()};
  Names lines;
  for (const Cluster& cluster : partition->clusters) {
    std::string& line = lines.emplace_back(absl::StrCat(cluster.device, ":"));
    for (OpId id : cluster.subgraph.nodes) absl::StrAppend(&line, " ", (*graph).node(id).name);
    for (size_t i = 0; i < cluster.needs_value.size(); ++i) {
      if (cluster.needs_value[i]) line += "; key " + (*graph).NameOf(cluster.subgraph.args[i]);
    }
  }
  return lines;
}

TestGraph Chain() {
  return TestGraph().Input("x").Op("a", "Neg", {"x"}).Op("b", "Neg", {"a"}).Op("c", "Neg", {"b"});
}

TEST(PruneTest, StopsAtFeedsAndIgnoresNeedlessOnes) {
  EXPECT_THAT(Clusters(Chain(), {{"x"}, {"b"}}), ElementsAre("0: a b"));
  EXPECT_THAT(Clusters(Chain(), {{"x", "a:0"}, {"c"}}), ElementsAre("0: b c"));
}

TEST(PruneTest, AnUnsupportedOpMattersOnlyIfItIsNeeded) {
  const TestGraph graph = Chain().Op("odd", "Mystery", {"c"}).Op("y", "Neg", {"odd:3"});
  EXPECT_THAT(Clusters(graph, {{"x"}, {"a"}}), ElementsAre("0: a"));
  EXPECT_THAT(Clusters(graph, {{"odd:3"}, {"y"}}), ElementsAre("0: y"));
  EXPECT_THAT(Split(graph, {{"x"}, {"y"}}), StatusIs(kUnimplemented, "\"odd\" (Mystery)"));
}

TEST(PruneTest, AFeedSatisfiesControlEdgesOnlyFromAPlaceholder) {
  const TestGraph graph =
      Chain().Input("z").Op("y", "Neg", {"z", "^x"}).Op("w", "Neg", {"z", "^a"});
  EXPECT_THAT(Clusters(graph, {{"x", "z"}, {"y"}}), ElementsAre("0: y"));
  EXPECT_THAT(Clusters(graph, {{"x", "z", "a"}, {"w"}}), ElementsAre("0: a w"));
  EXPECT_THAT(Clusters(graph, {.feeds = {"x"}, .targets = {"x"}}), IsEmpty());
}

TEST(PruneTest, RefusesBadRequests) {
  const TestGraph graph = Chain().Op("bad", "Neg", {"a:1"});
  EXPECT_THAT(Split(graph, {{"x"}}), StatusIs(kInvalidArgument, "a fetch or a target"));
  EXPECT_THAT(Split(graph, {{"x"}, {"nobody"}}), StatusIs(kNotFound, "nobody"));
  EXPECT_THAT(Split(graph, {{"nobody"}, {"a"}}), StatusIs(kNotFound, "nobody"));
  EXPECT_THAT(Split(graph, {.targets = {"nobody"}}), StatusIs(kNotFound, "nobody"));
  EXPECT_THAT(Split(graph, {{"x", "x:0"}, {"a"}}), StatusIs(kInvalidArgument, "more than once"));
  EXPECT_THAT(Split(graph, {{"a"}, {"a:0"}}), StatusIs(kInvalidArgument, "fed and fetched"));
  EXPECT_THAT(Split(graph, {{"x:1"}, {"a"}}), StatusIs(kInvalidArgument, "no output 1"));
  EXPECT_THAT(Split(graph, {{"x"}, {"a:2"}}), StatusIs(kInvalidArgument, "no output 2"));
  EXPECT_THAT(Split(graph, {{"x"}, {"bad"}}), StatusIs(kInvalidArgument, "\"bad\""));
}

TEST(PlaceTest, UnpinnedOpsStayBesideTheirNeighbours) {
  EXPECT_THAT(Clusters(Chain(), {.feeds = {"x"}, .fetches = {"c"}, .place = {{"b", "Device1"}}}),
              ElementsAre("1: a b c"));
  EXPECT_THAT(
      Clusters(Chain(),
               {.feeds = {"x"}, .fetches = {"c"}, .place = {{"a", "/cpu:1"}, {"c", "/cpu:0"}}}),
      ElementsAre("1: a b", "0: c"));
  EXPECT_THAT(
      Clusters(Chain(), {.feeds = {"x"}, .fetches = {"c"}, .place = {{"*", "/job:localhost"}}}),
      ElementsAre("0: a b c"));
}

TEST(PlaceTest, TheLastRuleOverridesEarlierOnesAndTheGraph) {
  TestGraph graph;
  graph.Input("x").On("/gpu:3").Op("net/in/a", "Neg", {"x"}).Op("net/b", "Neg", {"net/in/a"});
  EXPECT_THAT(Clusters(graph, {.feeds = {"x"},
                               .fetches = {"net/b"},
                               .place = {{"net/*", "Device1"}, {"*/b", "Device0"}}}),
              ElementsAre("1: net/in/a", "0: net/b"));
}

TEST(PlaceTest, ABadRuleIsAnErrorEvenWhenPlacementIsSoft) {
  EXPECT_THAT(Split(Chain(),
                    {.feeds = {"x"}, .fetches = {"c"}, .place = {{"d*", "Device0"}}, .soft = true}),
              StatusIs(kInvalidArgument, "\"d*\" matches no node"));
  EXPECT_THAT(
      Split(Chain(), {.feeds = {"x"}, .fetches = {"c"}, .place = {{"a", "Device2"}}, .soft = true}),
      StatusIs(kInvalidArgument, "Device2"));
  for (const char* text : {"a", "=Device0", "a="}) {
    EXPECT_THAT(ParsePlacementRule(text), StatusIs(kInvalidArgument));
  }
}

TEST(PlaceTest, SoftPlacementMovesOnlyWhatItMust) {
  TestGraph graph;
  graph.Input("x").On("/cpu:0").Op("a", "Neg", {"x"}).On("/gpu:7").Op("b", "Neg", {"a"});
  graph.On("/cpu:1").Op("c", "Neg", {"b"});
  EXPECT_THAT(Split(graph, {{"x"}, {"c"}}),
              StatusIs(kInvalidArgument, "\"b\" (Neg): it is pinned to \"/gpu:7\""));
  EXPECT_THAT(Clusters(graph, {.feeds = {"x"}, .fetches = {"c"}, .soft = true}),
              ElementsAre("0: a b", "1: c"));
}

TEST(PlaceTest, APrunedNodePlacesItsWholeGroup) {
  TestGraph graph;
  graph.Input("x").Op("a", "Neg", {"x"}, With("nobody")).Op("b", "Neg", {"x"}, With("a"));
  graph.On("/cpu:1").Op("unneeded", "Mystery", {}, With("nobody"));
  EXPECT_THAT(Clusters(graph, {{"x"}, {"b"}}), ElementsAre("1: b"));
}

TEST(PlaceTest, ContradictoryColocationNamesTheGroupAndBothNodes) {
  TestGraph graph = Chain();
  graph.On("/cpu:0").Op("p", "Neg", {"x"}, With("a")).On("/cpu:1").Op("q", "Neg", {"x"}, With("a"));
  for (const char* name : {"\"a\"", "\"p\"", "\"q\""}) {
    EXPECT_THAT(Split(graph, {{"x"}, {"p", "q"}}), StatusIs(kInvalidArgument, name));
  }
  EXPECT_THAT(Clusters(graph, {.feeds = {"x"}, .fetches = {"p", "q"}, .soft = true}),
              ElementsAre("0: p q"));
  EXPECT_THAT(
      Clusters(graph,
               {.feeds = {"x"}, .fetches = {"p", "q"}, .place = {{"a", "Device1"}}, .soft = true}),
      ElementsAre("1: p q"));
}

TEST(PlaceTest, SplitsOnlyWhereThatWins) {
  TestGraph graph;
  graph.Input("x").Op("l", "MatMul", {"x", "x"}).Op("r", "MatMul", {"x", "x"});
  graph.Op("r2", "Neg", {"r"}).Op("y", "AddV2", {"l", "r2"});
  double transfer = 10;
  Costs costs{[&](OpId id, int) { return (*graph).node(id).op == "MatMul" ? 1000 : 1; },
              [&](OpId) { return transfer; },
              {0, 1}};
  Request request{.feeds = {"x"}, .fetches = {"y"}, .costs = &costs};
  EXPECT_THAT(Clusters(graph, request), ElementsAre("0: l", "1: r r2", "1: y"));

  request.place = {{"[lr]", "Device0"}};
  EXPECT_THAT(Clusters(graph, request), ElementsAre("0: l r r2 y"));
  request.place = {};
  transfer = 900;
  EXPECT_THAT(Clusters(graph, request), ElementsAre("0: l r r2 y"));
  transfer = 10;
  costs.cores_of = {0, 0};
  EXPECT_THAT(Clusters(graph, request), ElementsAre("0: l r r2 y"));
}

TEST(ClusterTest, TwoMatMulsGiveThreeClusters) {
  const TestGraph graph = TwoMatMuls(/*fed=*/false);
  const Request request{.fetches = {"MatMulCombined"}};
  EXPECT_THAT(Clusters(graph, request),
              ElementsAre("0: a b MatMul0", "1: c d MatMul1", "1: MatMulCombined"));
  ASSERT_OK_AND_ASSIGN(const Partition partition, Split(graph, request));
  EXPECT_THAT(partition.clusters[0].boundaries, IsEmpty());
  EXPECT_THAT(partition.clusters[1].boundaries, IsEmpty());
  EXPECT_THAT(partition.clusters[2].boundaries, ElementsAre(Field(&Boundary::reason, kOtherDevice),
                                                            Field(&Boundary::reason, kLongerWait)));
}

TEST(ClusterTest, ReturningToADeviceMakesNoCycle) {
  EXPECT_THAT(
      Clusters(Chain(),
               {.feeds = {"x"}, .fetches = {"c"}, .place = {{"*", "Device0"}, {"b", "Device1"}}}),
      ElementsAre("0: a", "1: b", "0: c"));
}

TEST(ClusterTest, ConstantsAreCopiedUnlessPinnedElsewhere) {
  TestGraph graph;
  graph.Input("x").On("Device0").Const("w", Floats({}, {2})).On("").Op("read", "Identity", {"w"});
  graph.On("Device0").Op("a", "AddV2", {"x", "read"}).On("Device1").Op("b", "AddV2", {"a", "read"});
  graph.On("Device0").Op("c", "AddV2", {"b", "read"});
  EXPECT_THAT(Clusters(graph, {{"x"}, {"c"}}),
              ElementsAre("0: w read a", "1: w read b", "0: w read c"));
  EXPECT_THAT(Clusters(graph, {.feeds = {"x"}, .fetches = {"c"}, .place = {{"read", "Device0"}}}),
              ElementsAre("0: w read a", "1: b", "0: w read c"));
  EXPECT_THAT(Clusters(graph, {{"x", "w"}, {"c"}}), ElementsAre("0: read a", "1: b", "0: c"));
}

TEST(ClusterTest, AControlEdgeBetweenClustersOrdersThem) {
  TestGraph graph;
  graph.Input("x").Input("ok", DType::kBool).On("Device1").Assert("check", "ok");
  graph.On("Device0").Op("y", "Neg", {"x", "^check"});
  ASSERT_OK_AND_ASSIGN(const Partition partition, Split(graph, {{"x", "ok"}, {"y"}}));
  ASSERT_EQ(partition.clusters.size(), 2);
  EXPECT_THAT(partition.clusters[1].after, ElementsAre(0));
}

TEST(ClusterTest, OnlyAShapeComputedFromDataEndsACluster) {
  TestGraph graph;
  graph.Input("x").Input("n", DType::kI32).Op("shape", "Shape", {"x"});
  graph.Op("from_shape", "Reshape", {"x", "shape"}).Op("from_feed", "Reshape", {"x", "n"});
  graph.Op("minus", "Neg", {"n"}, IntAttrs()).Op("from_data", "Reshape", {"x", "minus"});
  EXPECT_THAT(Clusters(graph, {{"x"}, {"from_shape"}}), ElementsAre("0: shape from_shape"));
  EXPECT_THAT(Clusters(graph, {{"x", "n"}, {"from_feed"}}), ElementsAre("0: from_feed; key n:0"));
  const Request request{{"x", "n"}, {"from_data"}};
  EXPECT_THAT(Clusters(graph, request), ElementsAre("0: minus", "0: from_data; key minus:0"));
  EXPECT_THAT(Split(graph, request)->clusters[1].boundaries,
              ElementsAre(Field(&Boundary::reason, kShapeFromData)));
}

TEST(ClusterTest, AShapeFromAnotherClusterJoinsTheKey) {
  TestGraph graph;
  graph.Input("x").On("Device0").Op("shape", "Shape", {"x"});
  graph.On("Device1")
      .Op("same", "Identity", {"shape"}, IntAttrs())
      .Op("y", "Reshape", {"x", "same"});
  EXPECT_THAT(Clusters(graph, {{"x"}, {"y"}}), ElementsAre("0: shape", "1: same y; key shape:0"));
}

TEST(ClusterTest, CopesWithADeepGraphThatKeepsChangingDevice) {
  constexpr int kDepth = 100'000;
  TestGraph graph;
  graph.Input("x").On("Device1").Op("0", "Neg", {"x"});
  for (int i = 1; i < kDepth; ++i) {
    graph.On(i % 2 ? "Device0" : "Device1")
        .Op(absl::StrCat(i), "AddV2", {absl::StrCat(i - 1), "0"});
  }
  ASSERT_OK_AND_ASSIGN(const Partition partition,
                       Split(graph, {{"x"}, {absl::StrCat(kDepth - 1)}}));
  EXPECT_EQ(partition.clusters.size(), kDepth);
}

AttrMap In(const std::string& cluster, AttrMap attrs = {}) {
  attrs["_cluster"] = cluster;
  return attrs;
}

TEST(ForcedClusterTest, HoldsItsNodesAndNoOthers) {
  TestGraph graph;
  graph.Input("x").Op("a", "Neg", {"x"}, In("F")).Op("b", "Neg", {"x"}).Op("c", "Neg", {"a"});
  graph.Const("k", Floats({}, {1})).Op("d", "Mul", {"b", "k"}, In("F"));
  graph.Op("e", "Mul", {"c", "d"}, In("G"));
  EXPECT_THAT(Clusters(graph, {{"x"}, {"e"}}), ElementsAre("0: b", "0: k a d", "0: c", "0: e"));
  EXPECT_THAT(Clusters(graph, {{"x"}, {"a", "d"}, {}, {{"a", "Device1"}, {"b", "Device0"}}}),
              ElementsAre("0: b", "1: k a d"));
}

TEST(ForcedClusterTest, JoinsWhatWouldWaitApart) {
  TestGraph graph;
  graph.Input("x").On("Device0").Op("a", "Neg", {"x"});
  graph.On("Device1").Op("b", "Neg", {"x"}, In("F")).Op("c", "Mul", {"a", "b"}, In("F"));
  EXPECT_THAT(Clusters(graph, {{"x"}, {"c"}}), ElementsAre("0: a", "1: b c"));
}

TEST(ForcedClusterTest, RefusesWhatCannotBeOneCluster) {
  TestGraph graph;
  graph.Input("x", DType::kI32).Input("p", DType::kBool).Op("a", "Neg", {"x"}, In("F", IntAttrs()));
  graph.Op("b", "Neg", {"a"}, IntAttrs()).Op("cycle", "Neg", {"b"}, In("F", IntAttrs()));
  graph.Op("shape", "Reshape", {"x", "a"}, In("F", IntAttrs()))
      .Op("c", "Neg", {"x"}, In("F", IntAttrs()));
  graph.Op("s", "Switch", {"x", "p"}, IntAttrs()).Op("branch", "Neg", {"s"}, In("F", IntAttrs()));
  graph.Op("odd", "Neg", {"x"}, {{"_cluster", true}});
  const auto refusal = [&](const char* fetch, const std::vector<PlacementRule>& place = {}) {
    return Split(graph, {{"x", "p"}, {"a", fetch}, {}, place});
  };
  EXPECT_THAT(refusal("cycle"), StatusIs(kInvalidArgument, R"("F" forms a cycle: it needs "b")"));
  EXPECT_THAT(refusal("shape"), StatusIs(kInvalidArgument, "decides a shape"));
  EXPECT_THAT(refusal("branch"), StatusIs(kInvalidArgument, "another branch"));
  EXPECT_THAT(refusal("odd"), StatusIs(kInvalidArgument, "to be a string"));
  EXPECT_THAT(refusal("c", {{"a", "Device0"}, {"c", "Device1"}}),
              StatusIs(kInvalidArgument, "different devices"));
}

}  // namespace
}  // namespace kiln
