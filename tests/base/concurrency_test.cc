#include <atomic>
#include <thread>
#include <vector>

#include "absl/synchronization/notification.h"
#include "base/lru_cache.h"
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
