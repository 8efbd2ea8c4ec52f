#include <random>
#include <set>
#include <string>
#include <vector>

#include "proto/xla.pb.h"
#include "server/engine/program.h"
#include "tests/compiler/partition/test_graph.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using testing::ElementsAre;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

// The last device has the first tile. Without counts, the tensor is replicated.
AttrMap Tiled(const Dims& counts) {
  proto::OpSharding sharding;
  if (!counts.empty()) sharding.set_type(proto::OpSharding::OTHER);
  for (const int64_t count : counts) sharding.add_tile_assignment_dimensions(count);
  for (int64_t left = NumElements(counts); left > 0; --left)
    sharding.add_tile_assignment_devices(left - 1);
  return {{"sharding", sharding.SerializeAsString()}};
}

class ShardingTest : public testing::Test {
 protected:
  absl::StatusOr<Tensor> Run(const TestGraph& graph, const std::vector<Tensor>& feeds,
                             int replicas = 1) {
    ProgramSpec spec{.feeds = {"a", "b"}, .fetches = {"y"}, .replicas = replicas};
    spec.feeds.resize(feeds.size());
    KILN_ASSIGN_OR_RETURN(program_, Program::Create(*engine_, graph.Share(), spec));
    KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> values, program_->Fetch(feeds));
    return values[0];
  }

  // In the last run.
  std::multiset<int> DevicesOf(absl::string_view op) const {
    std::multiset<int> devices;
    for (const Cluster& cluster : program_->partition().clusters) {
      for (const OpId id : cluster.subgraph.nodes) {
        if (program_->graph().node(id).op == op) devices.insert(cluster.device);
      }
    }
    return devices;
  }

  Tensor Random(const Dims& dims) { return RandomTensor({DType::kF32, dims}, random_); }

  std::mt19937 random_{5};
  const std::unique_ptr<Engine> engine_ =
      Engine::Create({.devices = "cpu,cpu,cpu,cpu", .interpret = true}).value();
  std::shared_ptr<const Program> program_;
};

TestGraph Layer(const Dims& a, const Dims& b, const Dims& product, const AttrMap& attrs = {},
                const char* op = "MatMul") {
  TestGraph graph;
  graph.Input("a")
      .Input("b")
      .Op("left", "XlaSharding", {"a"}, Tiled(a))
      .Op("right", "XlaSharding", {"b"}, Tiled(b))
      .Op("product", op, {"left", "right"}, attrs)
      .Op("kept", "XlaSharding", {"product"}, Tiled(product))
      .Const("bias", Floats({5}, {1, 2, 3, 4, 5}))
      .Op("sum", "AddV2", {"kept", "bias"})
      .Op("y", "Softmax", {"sum"});
  return graph;
}

TEST_F(ShardingTest, EveryTilingOfAProductGivesTheWholeResult) {
  const std::vector<Dims> tilings = {{}, {2, 1}, {1, 3}, {2, 2}};
  for (const bool turned : {false, true}) {
    const AttrMap attrs = {{"transpose_a", turned}, {"transpose_b", turned}};
    // No count divides these, and some tiles are empty.
    for (const int64_t rows : {7, 1}) {
      const std::vector feeds = {Random(turned ? Dims{11, rows} : Dims{rows, 11}),
                                 Random(turned ? Dims{5, 11} : Dims{11, 5})};
      ASSERT_OK_AND_ASSIGN(const Tensor whole, Run(Layer({}, {}, {}, attrs), feeds));
      for (int choice = 1; choice < 64; ++choice) {
        SCOPED_TRACE(choice);
        ASSERT_OK_AND_ASSIGN(
            const Tensor sharded,
            Run(Layer(tilings[choice % 4], tilings[choice / 4 % 4], tilings[choice / 16], attrs),
                feeds));
        EXPECT_TRUE(Near(sharded, whole, 1e-5));
        EXPECT_GT(DevicesOf("MatMul").size(), 1);
      }
    }
  }
}

TEST_F(ShardingTest, TilesStayOnTheirDevicesThroughLaterOps) {
  ASSERT_THAT(Run(Layer({3, 1}, {}, {3, 1}), {Random({6, 4}), Random({4, 5})}), IsOk());
  EXPECT_THAT(DevicesOf("MatMul"), ElementsAre(0, 1, 2));
  EXPECT_THAT(DevicesOf("Softmax"), ElementsAre(0, 1, 2));
  EXPECT_THAT(DevicesOf("_Untile"), testing::SizeIs(1));
}

TEST_F(ShardingTest, ABatchOfProductsMayBroadcast) {
  for (const auto& [a, b] : {std::pair<Dims, Dims>{{3, 4, 6}, {3, 6, 5}}, {{3, 4, 6}, {6, 5}}}) {
    const std::vector feeds = {Random(a), Random(b)};
    ASSERT_OK_AND_ASSIGN(const Tensor whole, Run(Layer({}, {}, {}, {}, "BatchMatMulV2"), feeds));
    ASSERT_OK_AND_ASSIGN(const Tensor sharded,
                         Run(Layer({2, 2, 1}, {}, {}, {}, "BatchMatMulV2"), feeds));
    EXPECT_TRUE(Near(sharded, whole, 1e-5));
  }
}

TEST_F(ShardingTest, AnAnnotationMayNameOneDevice) {
  proto::OpSharding sharding;
  sharding.set_type(proto::OpSharding::MAXIMAL);
  sharding.add_tile_assignment_devices(3);
  TestGraph graph;
  graph.Input("a")
      .Op("exp", "Exp", {"a"})
      .Op("y", "XlaSharding", {"exp"}, {{"sharding", sharding.SerializeAsString()}});
  ASSERT_THAT(Run(graph, {Random({2})}), IsOk());
  EXPECT_THAT(DevicesOf("Exp"), ElementsAre(3));
}

TEST_F(ShardingTest, RefusesTilesThatDoNotFit) {
  const std::vector feeds = {Random({6, 4}), Random({4, 5})};
  EXPECT_THAT(Run(Layer({3, 2}, {}, {}), feeds),
              StatusIs(kInvalid, "6 tiles, and there are only 4 devices"));
  EXPECT_THAT(
      Run(Layer({2, 1, 1}, {}, {}, {}, "BatchMatMulV2"), {Random({1, 6, 4}), Random({3, 4, 5})}),
      StatusIs(kInvalid, "cannot broadcast"));
  EXPECT_THAT(Run(Layer({2, 1, 1}, {}, {}), feeds), StatusIs(kInvalid, "left"));
}

TEST_F(ShardingTest, ReplicasShareTheRows) {
  TestGraph graph;
  graph.Input("a")
      .Const("w", Random({4, 5}))
      .Op("ignored", "XlaSharding", {"a"}, Tiled({2, 1}))
      .Op("product", "MatMul", {"ignored", "w"})
      .Op("y", "Softmax", {"product"});
  for (const int64_t rows : {10, 3, 1, 0}) {
    const Tensor a = Random({rows, 4});
    ASSERT_OK_AND_ASSIGN(const Tensor whole, Run(graph, {a}));
    ASSERT_OK_AND_ASSIGN(const Tensor shared, Run(graph, {a}, 3));
    EXPECT_TRUE(Identical(shared, whole));
  }
  EXPECT_THAT(DevicesOf("MatMul"), ElementsAre(0, 1, 2));
  EXPECT_THAT(Run(graph, {Random({9, 4})}, 5), StatusIs(kInvalid, "4 devices"));
}

TEST_F(ShardingTest, ReplicasAreRefusedIfRowsMix) {
  TestGraph graph;
  graph.Input("a").Const("axis", Ints({}, {0})).Op("y", "Cumsum", {"a", "axis"});
  EXPECT_THAT(Run(graph, {Random({8, 4})}, 2),
              StatusIs(absl::StatusCode::kFailedPrecondition, "it mixes rows"));
}

}  // namespace
}  // namespace kiln
