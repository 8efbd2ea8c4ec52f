#include "server/serving/batcher.h"

#include <atomic>
#include <future>
#include <thread>

#include "absl/synchronization/notification.h"
#include "server/gate/errors.h"
#include "tests/server/engine/graph_text.h"
#include "tests/server/engine/spied_engine.h"
#include "tests/support/status_matchers.h"
#include "tests/support/tensors.h"

namespace kiln {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Answer = absl::StatusOr<std::vector<int64_t>>;

constexpr char kGraph[] = R"(
  x = Placeholder()
  zero = 0
  sixty = 60
  quotient = FloorDiv(sixty, x)
  running = Cumsum(x, zero))";

// One seat, which a first request holds until the test lets it go.
class BatcherTest : public testing::Test {
 protected:
  void Start(const std::string& fetch, BatchOptions options = {.enabled = true},
             int64_t min_rows = 1) {
    options.patience = absl::ZeroDuration();
    const auto program =
        Program::Create(*engine_, GraphFromText(kGraph), {.feeds = {"x"}, .fetches = {fetch}});
    batcher_.emplace(Batcher::Setup{"m", {*program}, {0}, std::move(options), min_rows}, metrics_);
    spies_.before_run = [this](int, const RunHooks&) {
      if (runs_++ == 0) held_.Notify();
      let_go_.WaitForNotification();
      return absl::OkStatus();
    };
    first_ = std::async(std::launch::async, [this] { return Run({1}, {1}); });
    held_.WaitForNotification();
  }

  Answer Run(const Dims& dims, const std::vector<double>& values, Request&& request = {}) {
    KILN_ASSIGN_OR_RETURN(const auto outputs,
                          batcher_->Run({MakeTensor(DType::kI32, dims, values)}, request));
    return outputs[0].ToInts();
  }

  // Returns once the request is in the queue, where it asks now and then whether to go on waiting.
  void Enqueue(const Dims& dims, const std::vector<double>& values) {
    const auto waits = std::make_shared<std::atomic<bool>>();
    const auto interrupted = [waits] {
      *waits = true;
      return absl::OkStatus();
    };
    queued_.push_back(std::async(
        std::launch::async, [=, this] { return Run(dims, values, {.interrupted = interrupted}); }));
    while (!*waits) std::this_thread::yield();
  }

  std::vector<Answer> Finish() {
    let_go_.Notify();
    EXPECT_THAT(first_.get(), IsOk());
    std::vector<Answer> answers;
    for (auto& answer : queued_) answers.push_back(answer.get());
    return answers;
  }

  static Answer Rows(std::vector<int64_t> values) { return values; }

  Spies spies_;
  const std::unique_ptr<Engine> engine_ = NewSpiedEngine(spies_);
  Metrics metrics_{*engine_};
  std::optional<Batcher> batcher_;
  std::atomic<int> runs_ = 0;
  absl::Notification held_;
  absl::Notification let_go_;
  std::future<Answer> first_;
  std::vector<std::future<Answer>> queued_;
};

TEST_F(BatcherTest, MergesWaitingRequestsWhoseRowsAreAlike) {
  Start("quotient");
  Enqueue({1}, {2});
  Enqueue({1, 2}, {5, 6});
  Enqueue({2}, {3, 4});
  Enqueue({2}, {10, 20});  // Five rows are padded to six, and not with a zero.
  EXPECT_THAT(Finish(), ElementsAre(Rows({30}), Rows({12, 10}), Rows({20, 15}), Rows({6, 3})));
  EXPECT_EQ(runs_, 3);
  EXPECT_THAT(batcher_->verdict(), IsOk());
  EXPECT_THAT(metrics_.Text(),
              HasSubstr("kiln_model_batch_requests_sum{device=\"/device:CPU:0\",model=\"m\"} 5\n"));
}

TEST_F(BatcherTest, NeverMergesRowsThatAffectEachOther) {
  Start("running");
  Enqueue({2}, {1, 2});
  Enqueue({2}, {3, 4});
  EXPECT_THAT(Finish(), ElementsAre(Rows({1, 3}), Rows({3, 7})));
  EXPECT_THAT(batcher_->verdict(), StatusIs(StatusCode::kFailedPrecondition, "\"running\""));
}

TEST_F(BatcherTest, ABadRowFailsOnlyItsOwnRequest) {
  Start("quotient");
  Enqueue({1}, {2});
  Enqueue({1}, {0});
  Enqueue({1}, {3});
  EXPECT_THAT(Finish(),
              ElementsAre(Rows({30}), StatusIs(StatusCode::kInvalidArgument), Rows({20})));
}

TEST_F(BatcherTest, KeepsToItsSizes) {
  Start("quotient", {.enabled = true, .max_rows = 4}, /*min_rows=*/2);
  for (const int64_t rows : {1, 1, 2, 2, 2, 5, 0}) Enqueue({rows}, std::vector<double>(rows, 6));
  EXPECT_THAT(Finish(), testing::Each(IsOk()));
  EXPECT_EQ(runs_, 7);  // Only the first two pairs ran as one.
}

TEST_F(BatcherTest, AWaitingRequestLeavesAtItsDeadline) {
  Start("quotient", {});
  const absl::Time deadline = absl::Now() + absl::Milliseconds(1);
  EXPECT_THAT(
      Run({1}, {1}, {.deadline = deadline, .interrupted = [&] { return CheckDeadline(deadline); }}),
      StatusIs(StatusCode::kDeadlineExceeded));
  Enqueue({1}, {2});
  EXPECT_THAT(Run({1}, {1}, {.deadline = deadline}),
              StatusIs(StatusCode::kResourceExhausted, "overloaded"));
  EXPECT_THAT(Finish(), ElementsAre(Rows({30})));
}

}  // namespace
}  // namespace kiln
