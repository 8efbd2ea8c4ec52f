#include <atomic>
#include <thread>
#include <vector>

#include "absl/synchronization/blocking_counter.h"
#include "absl/synchronization/notification.h"
#include "base/lru_cache.h"
#include "base/turnstile.h"
#include "base/worker_pool.h"
#include "tests/support/status_matchers.h"

namespace kiln {
namespace {

TEST(WorkerPoolTest, VisitsEachIndexOnceForEveryCaller) {
  WorkerPool pool(3);
  const auto call = [&] {
    for (int count = 0; count < 200; ++count) {
      std::vector<int> visits(count);
      pool.ParallelFor(count, [&](int64_t i) { ++visits[i]; });
      ASSERT_THAT(visits, testing::Each(1));
    }
  };
  const std::jthread other(call);
  call();
}

TEST(WorkerPoolTest, FinishesWhileItsWorkerIsOccupied) {
  absl::Notification started;
  absl::Notification release;
  WorkerPool pool(2);
  pool.Offer([&] {
    started.Notify();
    release.WaitForNotification();
  });
  started.WaitForNotification();
  std::atomic<int64_t> sum = 0;
  pool.ParallelFor(10, [&](int64_t i) { sum += i; });
  release.Notify();
  EXPECT_EQ(sum, 45);
}

TEST(WorkerPoolTest, RunsEveryOfferBetweenJobs) {
  constexpr int kOffers = 500;
  absl::BlockingCounter left(kOffers);
  WorkerPool pool(3);
  std::atomic<int> visits = 0;
  for (int i = 0; i < kOffers; ++i) {
    pool.Offer([&] { left.DecrementCount(); });
    pool.ParallelFor(4, [&](int64_t) { ++visits; });
  }
  left.Wait();
  EXPECT_EQ(visits, 4 * kOffers);
}

TEST(TurnstileTest, AdmitsNoMoreThanItsWidth) {
  Turnstile turnstile(2, absl::InfiniteDuration());
  std::atomic<int> inside = 0;
  std::vector<std::jthread> threads(6);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < 50; ++i) {
        const Turnstile::Turn turn(turnstile);
        EXPECT_LE(++inside, 2);
        std::this_thread::yield();
        --inside;
      }
    });
  }
}

TEST(TurnstileTest, StopsCountingATurnThatLasts) {
  Turnstile turnstile(1, absl::Milliseconds(1));
  const Turnstile::Turn endless(turnstile);
  int turns = 0;
  for (; turns < 3; ++turns) const Turnstile::Turn turn(turnstile);
  EXPECT_EQ(turns, 3);
}

using Cache = LruCache<int, int>;

TEST(LruCacheTest, DropsTheLeastRecentlyUsed) {
  Cache cache(2);
  for (int key : {1, 2, 1, 3}) {
    ASSERT_THAT(cache.GetOrMake(key, [&] { return std::make_shared<int>(key); }), IsOk());
  }
  EXPECT_NE(cache.Find(1), nullptr);
  EXPECT_EQ(cache.Find(2), nullptr);
}

TEST(LruCacheTest, SharesOneCallAndForgetsErrors) {
  Cache cache(2);
  EXPECT_THAT(cache.GetOrMake(1, [] { return absl::AbortedError("no"); }),
              StatusIs(absl::StatusCode::kAborted));
  std::atomic<int> calls = 0;
  const auto get = [&] {
    EXPECT_THAT(cache.GetOrMake(1, [&] { return std::make_shared<int>(++calls); }), IsOk());
  };
  {
    const std::jthread first(get);
    const std::jthread second(get);
  }
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace kiln
