#include <sqlite3.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/synchronization/notification.h"
#include "tests/server/jobs/job_fixture.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;

class JobDurabilityTest : public JobFixture {
 protected:
  JobDurabilityTest() {
    Write("in/b.csv", CountingCsv(0, 10) + "bad,row\n");
    Write("in/c.csv", CountingCsv(10, 8));
    spec_.set_skip_bad_rows(true);
  }

  void StartAfresh() {
    jobs_ = nullptr;
    disk_.Inject(nullptr);
    fs::remove_all(Path("out"));
    fs::remove_all(Path("state"));
    Restart();
  }

  // Lets the Nth change fail, for each N, and then finishes the job. With `stays_down` all later
  // ones fail too, which leaves the disk as a crash would.
  void FailEachChange(bool stays_down, bool takes_effect, const std::function<void()>& prepare) {
    const Files expected = Undisturbed();
    for (int64_t n = 1;; ++n) {
      SCOPED_TRACE(n);
      StartAfresh();
      prepare();
      const Files before = ReadFolder();
      const auto fault = [&](int64_t number) {
        const bool fails = stays_down ? number >= n : number == n;
        return fails ? DiskError(EIO, "injected") : absl::OkStatus();
      };
      disk_.Inject(fault, takes_effect);
      const Status first = RunJob();
      jobs_ = nullptr;
      const bool disturbed = disk_.changes() >= n;
      disk_.Inject(nullptr);
      if (const Files now = ReadFolder(); now.contains("_SUCCESS") && now != before) {
        EXPECT_EQ(now, expected);
      }
      Restart();
      ASSERT_THAT(RunJob(), Succeeded());
      ASSERT_EQ(ReadFolder(), expected);
      if (!disturbed) {
        EXPECT_GT(n, 20);
        return;
      }
      EXPECT_THAT(first.message(), testing::HasSubstr("injected"));
    }
  }

  // Lets `runs` runs through, and makes the next wait until the job is stopped.
  void StallAfter(int runs) {
    runs_left_ = runs;
    spies_.before_run = [this](int, const RunHooks& hooks) {
      if (runs_left_-- > 0) return absl::OkStatus();
      while (hooks.interrupted().ok()) std::this_thread::yield();
      return hooks.interrupted();
    };
  }

  // One device, so that the runs which get through are the first.
  Status SubmitAndStallAfterOnePart() {
    jobs_ = nullptr;
    engine_ = NewSpiedEngine(spies_, {.threads = 1});
    Restart();
    spec_.add_devices("Device0");
    StallAfter(3);
    Status job = jobs_->Submit(spec_).value();
    while (job.durable_rows() == 0) job = jobs_->Get(job.id(), absl::Milliseconds(1)).value();
    return job;
  }

  void Execute(const std::string& sql) {
    jobs_ = nullptr;
    sqlite3* database = nullptr;
    sqlite3_open(Path("state/jobs.sqlite").c_str(), &database);
    EXPECT_EQ(sqlite3_exec(database, sql.c_str(), nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(database);
  }

  std::atomic<int> runs_left_ = 0;
};

TEST_F(JobDurabilityTest, SurvivesTheFailureOfAnyOneChange) {
  FailEachChange(/*stays_down=*/false, /*takes_effect=*/false, [] {});
}

TEST_F(JobDurabilityTest, SurvivesAChangeThatIsMadeButReportedAsFailed) {
  FailEachChange(/*stays_down=*/false, /*takes_effect=*/true, [] {});
}

TEST_F(JobDurabilityTest, SurvivesACrashAtAnyChangeWithSeveralFilesToAPart) {
  spec_.set_output_format("npy");
  FailEachChange(/*stays_down=*/true, /*takes_effect=*/false, [] {});
}

TEST_F(JobDurabilityTest, SurvivesACrashWhileItRemovesAndRenamesParts) {
  Write("in/a.csv", CountingCsv(50, 2));
  Write("gone.csv", CountingCsv(70, 2));
  const v1::JobSpec later = spec_;
  FailEachChange(/*stays_down=*/true, /*takes_effect=*/false, [&] {
    spec_.set_inputs(0, Path("in/c.csv"));
    spec_.add_inputs(Path("gone.csv"));
    spec_.add_inputs(Path("in/b.csv"));
    EXPECT_THAT(RunJob(), Succeeded());
    spec_ = later;
  });
}

TEST_F(JobDurabilityTest, GoesOnByItselfWhereverTheDiskWasFull) {
  const Files expected = Undisturbed();
  for (int64_t n = 1;; ++n) {
    SCOPED_TRACE(n);
    StartAfresh();
    disk_.Inject([&](int64_t number) {
      const bool full = number >= n && number < n + 3;
      return full ? DiskError(n % 2 == 0 ? ENOSPC : EDQUOT, "injected") : absl::OkStatus();
    });
    const Status job = RunJob();
    if (job.id().empty()) {
      EXPECT_THAT(job, Stopped(StatusCode::kResourceExhausted, "injected"));
      continue;
    }
    ASSERT_THAT(job, Succeeded());
    ASSERT_EQ(ReadFolder(), expected);
    if (disk_.changes() < n) return;
  }
}

TEST_F(JobDurabilityTest, AFullDiskPausesTheJob) {
  disk_.Inject([](int64_t number) {
    return number > 10 ? DiskError(ENOSPC, "cannot write") : absl::OkStatus();
  });
  ASSERT_OK_AND_ASSIGN(Status job, jobs_->Submit(spec_));
  while (job.state() != Status::PAUSED) job = jobs_->Get(job.id(), absl::Milliseconds(1)).value();
  EXPECT_THAT(job, Stopped(StatusCode::kResourceExhausted, "the disk is full"));
  disk_.Inject(nullptr);
  job = Await(job.id());
  EXPECT_THAT(job, Succeeded());
  EXPECT_EQ(job.message(), "");
}

TEST_F(JobDurabilityTest, ARestartResumesUnaskedAndKeepsTheParts) {
  const std::string id = SubmitAndStallAfterOnePart().id();
  EXPECT_EQ(jobs_->Submit(spec_)->state(), Status::RUNNING);
  jobs_ = nullptr;
  spies_.before_run = nullptr;
  resume_unfinished_ = false;
  Restart();
  EXPECT_EQ(jobs_->Get(id)->state(), Status::QUEUED);
  EXPECT_EQ(jobs_->Get(id)->durable_rows(), 8);
  resume_unfinished_ = true;
  Restart();
  const Status job = Await(id);
  EXPECT_EQ(job.reused_rows(), 8);
  EXPECT_EQ(job.devices(0).rows(), 10);
  EXPECT_EQ(ReadFolder(), Undisturbed());
}

TEST_F(JobDurabilityTest, ACancelledJobStaysSoUntilItIsResumed) {
  const std::string id = SubmitAndStallAfterOnePart().id();
  EXPECT_EQ(jobs_->Cancel(id)->state(), Status::CANCELLED);
  EXPECT_THAT(ReadFolder(), testing::ElementsAre(testing::Key("part-000000-000000000000.csv")));
  spies_.before_run = nullptr;
  Restart();
  EXPECT_EQ(Await(id).state(), Status::CANCELLED);
  ASSERT_THAT(jobs_->Resume(id), IsOk());
  EXPECT_EQ(Await(id).reused_rows(), 8);
  EXPECT_EQ(ReadFolder(), Undisturbed());
  EXPECT_THAT(*jobs_->Cancel(id), Succeeded());
  EXPECT_THAT(jobs_->Cancel("other"), StatusIs(StatusCode::kNotFound));
}

TEST_F(JobDurabilityTest, JobsWaitTheirTurn) {
  const std::string first = SubmitAndStallAfterOnePart().id();
  while (runs_left_ >= 0) std::this_thread::yield();
  runs_left_ = 100;
  spec_.set_output(Path("second"));
  ASSERT_OK_AND_ASSIGN(const Status second, jobs_->Submit(spec_));
  EXPECT_EQ(jobs_->List()[1].state(), Status::QUEUED);
  ASSERT_THAT(jobs_->Cancel(first), IsOk());
  EXPECT_THAT(Await(second.id()), Succeeded());
}

TEST_F(JobDurabilityTest, OneManagerAtATimeHasAStateFolder) {
  EXPECT_THAT(OpenManager(), StatusIs(StatusCode::kFailedPrecondition, "another process"));
}

TEST_F(JobDurabilityTest, RefusesANewerOrDamagedDatabase) {
  Execute("PRAGMA user_version = 99");
  EXPECT_THAT(OpenManager(), StatusIs(StatusCode::kFailedPrecondition, "version 99"));
  Write("state/jobs.sqlite", std::string(4096, 'x'));
  EXPECT_THAT(OpenManager(), StatusIs(StatusCode::kDataLoss, "jobs.sqlite"));
}

// Never edit this: add the next version beside it. The recipe is that of the fixture's model.
constexpr char kVersion1[] = R"(
CREATE TABLE jobs (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, record TEXT NOT NULL);
CREATE TABLE parts (job TEXT NOT NULL, input INTEGER NOT NULL, first_row INTEGER NOT NULL,
                    record TEXT NOT NULL, PRIMARY KEY (job, input, first_row));
INSERT INTO jobs VALUES (1, '0123456789ab', '
  status { id: "0123456789ab" state: QUEUED batch_size: 2 submitted_unix_ms: 1700000000000
           spec { model: "ROOT/model.pbtxt" inputs: "ROOT/in/*.csv" skip_bad_rows: true
                  output: "ROOT/out" } }
  plan { recipe: 7679357627297482416 batch_size: 2 chunk_rows: 128 part_rows: 8 fed: "x"
         input_format: "csv" }');
INSERT INTO parts VALUES ('0123456789ab', 0, 0, '
  source: 1 plan: 2 begin { } end { offset: 45 line: 9 rows: 8 planned: 8 fraction: 0.7 } rows: 8
  files { suffix: ".csv" draft: ".kiln-draft-0123456789abcdef" stamp: 3 }
  outputs { name: "y" dtype: "int32" } format: "csv"');
PRAGMA user_version = 1;)";

TEST_F(JobDurabilityTest, ResumesAJobFromADatabaseOfVersion1) {
  jobs_ = nullptr;
  fs::remove(Path("state/jobs.sqlite"));
  Execute(absl::StrReplaceAll(kVersion1, {{"ROOT", root_.string()}}));
  Write("out/part-000000-000000000000.csv", "from an input that has changed since");
  Restart();
  const Status job = Await("0123456789ab");
  EXPECT_THAT(job, Succeeded());
  EXPECT_EQ(job.batch_size(), 2);
  spec_.set_batch_size(2);
  EXPECT_EQ(ReadFolder(), Undisturbed());
}

}  // namespace
}  // namespace kiln
