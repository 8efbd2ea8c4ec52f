#include <atomic>
#include <filesystem>
#include <string>

#include "tests/server/jobs/job_fixture.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;

class JobRerunTest : public JobFixture {
 protected:
  void SetUp() override {
    Write("in/b.csv", CountingCsv(0, 20));
    Write("in/d.csv", CountingCsv(20, 10));
    ASSERT_THAT(RunJob(), Succeeded());
    Restart();
  }

  // Checks that the folder is then as a fresh job would leave it.
  int64_t RowsRedone() {
    const Status job = RunJob();
    EXPECT_THAT(job, Succeeded());
    EXPECT_EQ(ReadFolder(), Undisturbed());
    return job.rows() - job.reused_rows();
  }
};

TEST_F(JobRerunTest, DoesNothingIfNothingHasChanged) {
  fs::copy_file(Path("model.pbtxt"), Path("copy.pbtxt"));
  spec_.set_model(Path("copy.pbtxt"));
  spec_.set_output(Path("in/../out/"));
  spec_.clear_batch_size();
  spies_.before_compile = [](int) { return absl::InternalError("nothing should run"); };
  ASSERT_OK_AND_ASSIGN(const Status job, jobs_->Submit(spec_));
  EXPECT_THAT(job, Succeeded());
  EXPECT_EQ(job.reused_rows(), 30);
  EXPECT_EQ(jobs_->List().size(), 1);
}

TEST_F(JobRerunTest, RedoesOnlyTheInputThatWasChangedOrAdded) {
  const auto time = fs::last_write_time(Path("in/d.csv"));
  Write("in/d.csv", CountingCsv(30, 10));
  fs::last_write_time(Path("in/d.csv"), time);
  EXPECT_EQ(RowsRedone(), 10);
  Write("in/a.csv", CountingCsv(50, 3));
  EXPECT_EQ(RowsRedone(), 3);
  fs::remove(Path("in/b.csv"));
  EXPECT_EQ(RowsRedone(), 0);
  spec_.set_inputs(0, Path("in/d.csv"));
  spec_.add_inputs(Path("in/a.csv"));
  EXPECT_EQ(RowsRedone(), 0);
}

TEST_F(JobRerunTest, SetsAsideTheResultsOfAnInputThatIsGone) {
  const Files before = ReadFolder();
  Write("in/b.csv", CountingCsv(50, 3));
  EXPECT_EQ(RowsRedone(), 3);
  EXPECT_TRUE(ReadFolder("out/_removed").empty());

  fs::remove(Path("in/d.csv"));
  EXPECT_EQ(RowsRedone(), 0);
  const Files aside = ReadFolder("out/_removed");
  ASSERT_EQ(aside.size(), 2);
  EXPECT_EQ(aside.begin()->second, before.at("part-000001-000000000000.csv"));
}

TEST_F(JobRerunTest, RedoesOnlyThePartThatIsMissingOrChanged) {
  fs::remove(Path("out/part-000000-000000000008.csv"));
  EXPECT_EQ(RowsRedone(), 8);
  Write("out/part-000001-000000000008.csv", "edited");
  EXPECT_EQ(RowsRedone(), 2);
  fs::remove(Path("out/_SUCCESS"));
  EXPECT_EQ(RowsRedone(), 0);
  fs::remove_all(Path("out"));
  EXPECT_EQ(RowsRedone(), 30);
}

TEST_F(JobRerunTest, RedoesEverythingForAnotherModelOrOption) {
  Write("model.pbtxt", TimesModel(3));
  EXPECT_EQ(RowsRedone(), 30);
  spec_.set_batch_size(2);
  EXPECT_EQ(RowsRedone(), 30);
  spec_.set_part_rows(100);
  EXPECT_EQ(RowsRedone(), 30);
  spec_.set_output_format("jsonl");
  EXPECT_EQ(RowsRedone(), 30);
}

TEST_F(JobRerunTest, AnInputThatChangesMidJobGivesNoMixedOutput) {
  Write("in/b.csv", CountingCsv(100, 200));
  std::atomic<int> runs = 0;
  spies_.after_run = [&](int) {
    if (++runs == 20) Write("in/b.csv", CountingCsv(500, 201));
    return absl::OkStatus();
  };
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kAborted, "b.csv changed"));
  EXPECT_EQ(Body().find("r5"), std::string::npos);
  EXPECT_EQ(RowsRedone(), 201);
}

TEST_F(JobRerunTest, LeavesOtherFilesAlone) {
  const Files theirs = {{"notes.txt", "a"}, {"part-000000-000000000000.csv.gz", "b"}};
  for (const auto& [name, bytes] : theirs) Write("out/" + name, bytes);
  Write("model.pbtxt", TimesModel(3));
  EXPECT_THAT(RunJob(), Succeeded());
  EXPECT_THAT(ReadFolder(), testing::IsSupersetOf(theirs));

  Write("out/part-000002-000000000000.csv", "mine");
  Write("in/e.csv", CountingCsv(0, 1));
  const Files before = ReadFolder();
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kFailedPrecondition, "part-000002"));
  EXPECT_EQ(ReadFolder(), before);
}

TEST_F(JobRerunTest, RefusesTheOutputOfAnotherState) {
  const Files before = ReadFolder();
  jobs_ = OpenManager("other").value();
  EXPECT_THAT(RunJob(), Stopped(StatusCode::kFailedPrecondition, "--state-dir"));
  EXPECT_EQ(ReadFolder(), before);
}

TEST_F(JobRerunTest, AnOutputThatHoldsItsStateCanMove) {
  jobs_ = OpenManager("here/.kiln").value();
  spec_.set_output(Path("here"));
  EXPECT_THAT(RunJob(), Succeeded());
  jobs_ = nullptr;
  fs::rename(Path("here"), Path("there"));
  jobs_ = OpenManager("there/.kiln").value();
  spec_.set_output(Path("there"));
  EXPECT_EQ(RunJob().reused_rows(), 30);
}

TEST_F(JobRerunTest, NeverReadsItsOwnOutput) {
  spec_.set_inputs(0, Path("in"));
  spec_.set_output(Path("in/scores"));
  for (const char* format : {"csv", "csv", "jsonl", "jsonl"}) {
    spec_.set_output_format(format);
    const Status job = RunJob();
    EXPECT_THAT(job, Succeeded());
    EXPECT_EQ(job.rows(), 30);
  }
}

TEST_F(JobRerunTest, KnowsItsOwnPartsWhenTheyHaveTabs) {
  Write("tabs/a.tsv", "id\tx\na\t1\n");
  spec_.set_inputs(0, Path("tabs"));
  spec_.set_output(Path("tabs/scores"));
  EXPECT_THAT(RunJob(), Succeeded());
  const Status again = RunJob();
  EXPECT_THAT(again, Succeeded());
  EXPECT_EQ(again.reused_rows(), 1);
}

TEST_F(JobRerunTest, TellsApartTwoLinksToOneInput) {
  fs::create_symlink("d.csv", Path("in/latest.csv"));
  EXPECT_EQ(RowsRedone(), 10);
  EXPECT_EQ(RowsRedone(), 0);
}

TEST_F(JobRerunTest, NoticesAChangeToAModelThatIsOnlyNamedLikeASavedModel) {
  spec_.set_model(Path("saved_model.meta"));
  spec_.add_fetches("y");
  for (const int factor : {3, 5}) {
    Write("saved_model.meta", "graph_def { " + TimesModel(factor) + " }");
    EXPECT_EQ(RowsRedone(), 30);
  }
}

TEST_F(JobRerunTest, EveryPathMustBeGranted) {
  Write("granted/in.csv", CountingCsv(0, 1));
  Write("granted/model.pbtxt", TimesModel(2));
  fs::create_directories(Path("granted/saved"));
  fs::create_symlink(Path("model.pbtxt"), Path("granted/saved/saved_model.pbtxt"));
  JobManagerOptions options{.state_dir = Path("other")};
  ASSERT_THAT(options.files.Grant(Path("granted"), FileAccess::kWrite), IsOk());
  jobs_ = JobManager::Open(*engine_, options).value();
  const auto run = [&](const char* model, const char* input, const char* output) {
    spec_.set_model(Path(model));
    spec_.set_inputs(0, Path(input));
    spec_.set_output(Path(output));
    return RunJob();
  };
  const auto denied = Stopped(StatusCode::kPermissionDenied, "--allow-files");
  EXPECT_THAT(run("model.pbtxt", "granted/in.csv", "granted/out"), denied);
  EXPECT_THAT(run("granted/saved", "granted/in.csv", "granted/out"), denied);
  EXPECT_THAT(run("granted/model.pbtxt", "in/b.csv", "granted/out"), denied);
  EXPECT_THAT(run("granted/model.pbtxt", "granted/in.csv", "elsewhere"), denied);
  EXPECT_THAT(run("granted/model.pbtxt", "granted/in.csv", "granted/out"), Succeeded());
}

}  // namespace
}  // namespace kiln
