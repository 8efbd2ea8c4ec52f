#include <atomic>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "tests/server/jobs/job_fixture.h"

namespace kiln {
namespace {

using absl::StatusCode;

class JobResultsTest : public JobFixture {
 protected:
  // x, and 10 x, as a [2,1] for each row.
  JobResultsTest() {
    Write("model.pbtxt", InputText("x", {-1, 1, 1}) + ConstText("k", {2, 1}, {1, 10}) +
                             NodeText("y", "Mul", {"x", "k"}));
    Write("in/a.csv", CountingCsv(0, 16));
    Write("in/b.csv", CountingCsv(16, 5));
  }

  // Checks each row, and leaves in `next_` the number of the one that would follow.
  absl::Status Stream(const std::string& id, int64_t offset,
                      const std::function<void()>& after = {}) {
    next_ = offset;
    const auto check = [&](const ResultRows& rows) {
      EXPECT_EQ(rows.offset, next_);
      EXPECT_EQ(rows.columns.size(), 2);
      const auto& [name, y] = rows.columns.back();
      EXPECT_EQ(name, "y");
      EXPECT_EQ(Print(y.type()), Print(TensorType{DType::kI32, {rows.count, 2, 1}}));
      for (int64_t i = 0; i < rows.count; ++i, ++next_) {
        EXPECT_EQ(rows.columns[0].second.StringAt(i), absl::StrCat("r", next_));
        EXPECT_EQ(y.IntAt(2 * i + 1), 10 * next_);
      }
      if (after) after();
      return absl::OkStatus();
    };
    return jobs_->Results(id, offset, check, nullptr);
  }

  int64_t next_ = 0;
};

TEST_F(JobResultsTest, ComeBackAsTensorsFromAnyOffsetOfAnyFormat) {
  for (const char* format : {"csv", "npy", "tfrecord"}) {
    SCOPED_TRACE(format);
    spec_.set_output_format(format);
    const Status job = RunJob();
    ASSERT_THAT(job, Succeeded());
    for (const int64_t offset : {0, 3, 8, 16, 20, 21}) {
      EXPECT_THAT(Stream(job.id(), offset), IsOk());
      EXPECT_EQ(next_, 21);
    }
  }
}

TEST_F(JobResultsTest, FollowARunningJob) {
  jobs_ = nullptr;
  engine_ = NewSpiedEngine(spies_, {.threads = 1});
  Restart();
  spec_.add_devices("Device0");
  absl::Notification received;
  std::atomic<int> runs = 0;
  spies_.after_run = [&](int) {
    if (++runs > 3) received.WaitForNotification();
    return absl::OkStatus();
  };
  const auto notify = [&] {
    if (!received.HasBeenNotified()) received.Notify();
  };
  EXPECT_THAT(Stream(jobs_->Submit(spec_)->id(), 0, notify), IsOk());
  EXPECT_EQ(next_, 21);
}

TEST_F(JobResultsTest, EndAsTheJobDid) {
  Write("in/b.csv", "id,x\nbad,row\n");
  EXPECT_THAT(Stream(RunJob().id(), 0), StatusIs(StatusCode::kInvalidArgument, "b.csv"));
  EXPECT_EQ(next_, 16);
}

TEST_F(JobResultsTest, StopAtAPartThatIsGoneOrWhenTheCallerSaysSo) {
  const std::string id = RunJob().id();
  std::filesystem::remove(Path("out/part-000000-000000000008.csv"));
  EXPECT_THAT(Stream(id, 0), StatusIs(StatusCode::kDataLoss, "missing"));
  EXPECT_EQ(next_, 8);
  ASSERT_THAT(jobs_->Resume(id), IsOk());
  EXPECT_THAT(Stream(id, 0), IsOk());
  EXPECT_THAT(jobs_->Results(id, 0, nullptr, [] { return absl::CancelledError(); }),
              StatusIs(StatusCode::kCancelled));
  EXPECT_THAT(Stream("other", 0), StatusIs(StatusCode::kNotFound));
}

}  // namespace
}  // namespace kiln
