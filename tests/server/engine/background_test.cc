#include "server/engine/background.h"

#include <thread>

#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "server/engine/session.h"
#include "tests/server/engine/graph_text.h"
#include "tests/server/engine/spied_engine.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

TEST(BackgroundTest, GivesEachCoreOneSeat) {
  const auto engine = Engine::Create({.threads = 5}).value();
  EXPECT_THAT(BackgroundSeats(*engine, {0, 1}), ElementsAre(0, 0, 0, 1, 1));
  EXPECT_THAT(BackgroundSeats(*engine, {1}), ElementsAre(1, 1, 1, 1, 1));
  EXPECT_THAT(BackgroundSeats(*Engine::Create({.threads = 1}).value(), {0, 1}), ElementsAre(0, 1));
}

TEST(BackgroundTest, KeepsKernelsOnTheirThreadWhileEverySeatIsTaken) {
  const auto engine = Engine::Create({.threads = 2}).value();
  const BackgroundThread first(*engine, 0);
  std::thread([&] {
    const BackgroundThread second(*engine, 1);
    std::vector<std::thread::id> threads(100000);
    engine->lanes()[1].kernel_pool->ParallelFor(
        std::ssize(threads), [&](int64_t i) { threads[i] = std::this_thread::get_id(); });
    EXPECT_THAT(threads, Each(std::this_thread::get_id()));
  }).join();
}

TEST(BackgroundTest, PausesForAnInteractiveRunButDoesNotStarve) {
  absl::Notification started;
  absl::Notification may_end;
  const Spies spies{.before_run = [&](int /*device*/, const RunHooks& /*hooks*/) {
    if (BackgroundThread::Current() == nullptr) {
      started.Notify();
      may_end.WaitForNotification();
    }
    return absl::OkStatus();
  }};
  const auto engine = NewSpiedEngine(spies);
  Session session(*engine, GraphFromText("    x = Placeholder()\n    y = Neg(x)"));
  ASSERT_OK_AND_ASSIGN(const auto program, session.Prepare({{"x"}, {"y"}}));
  const Tensor x = Tensor::FromInts({DType::kI32}, {3});
  std::thread interactive([&] { EXPECT_THAT(program->Fetch({x}), IsOk()); });
  started.WaitForNotification();

  const BackgroundThread background(*engine, 0);
  const absl::Time start = absl::Now();
  EXPECT_EQ(program->Fetch({x}).value()[0].IntAt(0), -3);
  EXPECT_GE(absl::Now() - start, absl::Milliseconds(20));  // A floor, which no load can break.
  may_end.Notify();
  interactive.join();
  EXPECT_EQ(engine->counters().interactive_runs, 0);
}

}  // namespace
}  // namespace kiln
