#include "server/engine/lane.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/engine/program.h"
#include "tests/compiler/partition/test_graph.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(LaneTest, PlainDevicesShareOnePool) {
  ASSERT_OK_AND_ASSIGN(const auto engine,
                       Engine::Create({.devices = "cpu,cpu,cpu", .threads = 3, .interpret = true}));
  ASSERT_EQ(engine->devices().size(), 3);
  EXPECT_EQ(Print(engine->devices()[2]), "/device:CPU:2");
  EXPECT_EQ(engine->lanes()[0].pool, engine->lanes()[2].pool);
  EXPECT_EQ(engine->lanes()[0].pool->threads(), 3);
  EXPECT_THAT(engine->lanes()[0].cores, IsEmpty());
}

TEST(LaneTest, AClusterRunsOnItsDevicesCores) {
  const std::vector<int> all = AvailableCores();
  if (all.size() < 2) GTEST_SKIP() << "needs two cores";
  ASSERT_OK_AND_ASSIGN(
      const auto engine,
      Engine::Create({.devices = absl::StrCat("cpu@", all[0], ",cpu"), .interpret = true}));
  ASSERT_OK_AND_ASSIGN(const auto program,
                       Program::Create(*engine, TwoMatMuls(/*fed=*/false).Share(),
                                       {.fetches = {"MatMul0", "MatMulCombined"}}));
  std::vector<int> cores[2];
  const auto note = [&](const Fetched& fetched) { cores[fetched.device] = AvailableCores(); };
  ASSERT_THAT(program->Run({}, {.on_fetch = note}), IsOk());
  EXPECT_THAT(cores[0], ElementsAre(all[0]));
  EXPECT_EQ(cores[1], std::vector(all.begin() + 1, all.end()));
  EXPECT_EQ(AvailableCores(), all);
}

TEST(LaneTest, RefusesBadOptions) {
  const std::vector<int> all = AvailableCores();
  std::string every = "cpu@";
  for (int core : all) absl::StrAppend(&every, core == all[0] ? "" : "+", core);
  std::vector<std::pair<std::string, const char*>> cases = {
      {"", "expected cpu"},
      {"cpu,tpu", "\"tpu\""},
      {"cpu@3-1", "expected cores"},
      {"cpu@-1", "expected cores"},
      {"cpu@0-99999999", "expected cores"},
      {absl::StrCat("cpu@", all.back() + 1), "may use only"},
      {"cpu@node9999", "no NUMA node 9999"},
      {every + ",cpu", "no core"},
  };
  if (all.size() > 1) cases.emplace_back(absl::StrCat("cpu@", all[0], ",", every), "overlap");
  for (const auto& [devices, error] : cases) {
    EXPECT_THAT(NewLanes({.devices = devices, .interpret = true}),
                StatusIs(absl::StatusCode::kInvalidArgument, error));
  }
  EXPECT_THAT(NewLanes({.threads = -1}), StatusIs(absl::StatusCode::kInvalidArgument, "threads"));
}

}  // namespace
}  // namespace kiln
