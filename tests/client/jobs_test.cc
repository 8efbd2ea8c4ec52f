// The jobs client and the Jobs service, in the real kilnd.
#include "client/jobs.h"

#include <cstdlib>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/client/job_files.h"
#include "tests/client/kilnd.h"
#include "tests/support/status_matchers.h"

namespace kiln::client {
namespace {

using absl::StatusCode;
using testing::HasSubstr;
using v1::JobStatus;

void Ignore(const JobStatus&) {}

std::vector<double> Range(int first, int last) {
  std::vector<double> values(last - first + 1);
  std::iota(values.begin(), values.end(), first);
  return values;
}

class JobsClientTest : public testing::Test {
 protected:
  JobsClientTest() {
    KILN_CHECK(mkdtemp(folder_.data()) != nullptr);
    std::filesystem::create_directory(Path(""));
    Write("model.pbtxt", SumModel(1));
    Write("rows.csv", CountingCsv(100));
    spec_.set_model(Path("model.pbtxt"));
    spec_.add_inputs(Path("rows*.csv"));
    spec_.mutable_bind()->insert({"x", "a,b"});
    spec_.set_output(Path("out"));
    spec_.set_batch_size(4);
    spec_.set_part_rows(16);
  }

  ~JobsClientTest() override {
    daemon_.reset();
    std::filesystem::remove_all(folder_);
  }

  std::string Path(const std::string& name) const { return folder_ + "/files/" + name; }
  void Write(const std::string& name, const std::string& text) const {
    std::ofstream(Path(name)) << text;
  }

  // Kills the daemon, if there is one, and starts another at the same address.
  void Restart(bool interpret = true) {
    std::vector<std::string> flags = {"--state-dir", folder_ + "/state", "--allow-files", Path("")};
    if (interpret) flags.emplace_back("--interpret");
    daemon_.emplace(Address(), flags);
  }

  std::string Address() const { return absl::StrCat("unix:", folder_, "/socket"); }

  absl::StatusOr<JobStatus> RunToEnd() const {
    KILN_ASSIGN_OR_RETURN(const JobStatus job, jobs_->Submit(spec_));
    return jobs_->Watch(job.id(), Ignore);
  }

  absl::StatusOr<JobStatus> SubmitEndless() {
    Write("model.pbtxt", SumModel(kSlowWidth));
    Write("rows.csv", CountingCsv(kEndlessRows));
    return jobs_->Submit(spec_);
  }

  static void AppendY(const JobRows& rows, std::vector<double>& y) {
    ASSERT_EQ(rows.columns.back().first, "y");
    for (const double value : rows.columns.back().second.ToDoubles()) y.push_back(value);
  }

  void SetUp() override {
    Restart();
    jobs_.emplace(Address(), ClientOptions{.connect_timeout = absl::Minutes(1)});
  }

  std::string folder_ = testing::TempDir() + "kiln-jobs-XXXXXX";
  v1::JobSpec spec_;
  std::optional<Kilnd> daemon_;
  std::optional<JobsClient> jobs_;
};

TEST_F(JobsClientTest, SubmitsWatchesAndLists) {
  ASSERT_OK_AND_ASSIGN(const JobStatus job, RunToEnd());
  EXPECT_EQ(job.state(), JobStatus::SUCCEEDED);
  EXPECT_EQ(job.durable_rows(), 100);
  EXPECT_EQ(job.parts(), 7);
  ASSERT_OK_AND_ASSIGN(const JobStatus again, jobs_->Submit(spec_));
  EXPECT_EQ(again.id(), job.id());
  ASSERT_OK_AND_ASSIGN(const std::vector<JobStatus> all, jobs_->List());
  ASSERT_EQ(all.size(), 1);
  EXPECT_EQ(all[0].spec().output(), spec_.output());
}

TEST_F(JobsClientTest, StreamsResultsFromAnyOffset) {
  ASSERT_OK_AND_ASSIGN(const JobStatus job, jobs_->Submit(spec_));
  for (const int offset : {0, 1, 16, 37, 99, 100}) {
    std::vector<double> y;
    const auto keep = [&](const JobRows& rows) {
      EXPECT_EQ(rows.offset, offset + y.size());
      EXPECT_EQ(rows.columns.front().second.StringAt(0), absl::StrCat("r", rows.offset));
      AppendY(rows, y);
      return absl::OkStatus();
    };
    EXPECT_THAT(jobs_->Results(job.id(), offset, keep), IsOk());
    EXPECT_EQ(y, Range(offset + 1, 100));
  }
}

TEST_F(JobsClientTest, ResultsOutlastRestartsAndEndWithTheCallersError) {
  ASSERT_OK_AND_ASSIGN(const JobStatus job, SubmitEndless());
  // More restarts than max_retries, and each while the daemon has rows still to compute.
  int restarts = 0;
  int64_t sent = 0;
  std::vector<double> y;
  const auto keep = [&](const JobRows& rows) {
    AppendY(rows, y);
    if (rows.offset < sent) return absl::OkStatus();
    if (++restarts > 4) return absl::AbortedError("enough");
    Restart();
    sent = jobs_->Get(job.id())->durable_rows();
    return absl::OkStatus();
  };
  EXPECT_THAT(jobs_->Results(job.id(), 0, keep), StatusIs(StatusCode::kAborted, "enough"));
  EXPECT_THAT(y,
              testing::Pointwise(testing::DoubleNear(0.25), Range(1, static_cast<int>(y.size()))));
}

TEST_F(JobsClientTest, CancellingEndsTheStreamsAndResumingGoesOn) {
  ASSERT_OK_AND_ASSIGN(const JobStatus job, SubmitEndless());
  const auto cancel = [&](const JobRows&) { return jobs_->Cancel(job.id()).status(); };
  EXPECT_THAT(jobs_->Results(job.id(), 0, cancel), StatusIs(StatusCode::kCancelled));
  ASSERT_OK_AND_ASSIGN(const JobStatus cancelled, jobs_->Watch(job.id(), Ignore));
  EXPECT_EQ(cancelled.state(), JobStatus::CANCELLED);
  EXPECT_GT(cancelled.durable_rows(), 0);

  ASSERT_THAT(jobs_->Resume(job.id()), IsOk());
  const auto enough = [](const JobRows&) { return absl::AbortedError("enough"); };
  EXPECT_THAT(jobs_->Results(job.id(), cancelled.durable_rows(), enough),
              StatusIs(StatusCode::kAborted));
}

TEST_F(JobsClientTest, AStopEndsTheWatchAndNotTheJob) {
  ASSERT_OK_AND_ASSIGN(const JobStatus job, SubmitEndless());
  const std::stop_source stop;
  const auto request_stop = [&](const JobStatus&) { stop.request_stop(); };
  EXPECT_THAT(jobs_->Watch(job.id(), request_stop, stop.get_token()),
              StatusIs(StatusCode::kCancelled));
  EXPECT_THAT(jobs_->Get(job.id())->state(), testing::AnyOf(JobStatus::QUEUED, JobStatus::RUNNING));
  EXPECT_EQ(daemon_->End(SIGTERM), 0);
}

TEST_F(JobsClientTest, AFailedJobSaysWhyThoughItsCellIsNotUtf8) {
  Write("rows.csv", CountingCsv(100) + "last,\xff\xfe,1\n");
  ASSERT_OK_AND_ASSIGN(const JobStatus job, RunToEnd());
  EXPECT_EQ(job.state(), JobStatus::FAILED);
  EXPECT_THAT(job.message(), HasSubstr("102"));
  EXPECT_THAT(jobs_->Results(job.id(), 0, [](const JobRows&) { return absl::OkStatus(); }),
              StatusIs(StatusCode::kInvalidArgument, "rows.csv"));
}

TEST_F(JobsClientTest, AnUnknownJobIsNotFound) {
  EXPECT_THAT(jobs_->Get("none"), StatusIs(StatusCode::kNotFound));
  EXPECT_THAT(jobs_->Cancel("none"), StatusIs(StatusCode::kNotFound));
  EXPECT_THAT(jobs_->Resume("none"), StatusIs(StatusCode::kNotFound));
  EXPECT_THAT(jobs_->Watch("none", Ignore), StatusIs(StatusCode::kNotFound));
}

TEST_F(JobsClientTest, PathsStayUnderTheAllowedFolders) {
  std::filesystem::copy(Path("rows.csv"), folder_);
  std::filesystem::copy(Path("model.pbtxt"), folder_);
  std::vector<v1::JobSpec> specs(3, spec_);
  specs[0].set_output(folder_ + "/state/out");
  specs[1].set_inputs(0, Path("../rows.csv"));
  specs[2].set_model(folder_ + "/model.pbtxt");
  for (const v1::JobSpec& spec : specs) {
    EXPECT_THAT(jobs_->Submit(spec), StatusIs(StatusCode::kPermissionDenied, "--allow-files"));
  }
}

// One row in a thousand is bad, and as many need escaping.
std::string RandomCsv(int rows, std::mt19937& random) {
  std::uniform_real_distribution<double> number(0, 9);
  std::string text = "id,a,b\n";
  for (int i = 0; i < rows; ++i) {
    const auto luck = random() % 1000;
    absl::StrAppendFormat(&text, "%s%d,%.4f", luck == 0 ? "=r" : "r", i, number(random));
    absl::StrAppendFormat(&text, ",%.4f%s\n", number(random), luck == 1 ? "?" : "");
  }
  return text;
}

TEST_F(JobsClientTest, FiftyKillsLeaveTheOutputOfAnUndisturbedRun) {
  constexpr int kKills = 50;
  constexpr int kFiles = 3;
  constexpr int kRowsInFile = 50'001;
  std::mt19937 random(7);
  Write("model.pbtxt", SumModel(10'000));
  std::filesystem::remove(Path("rows.csv"));
  for (int i = 0; i < kFiles; ++i) {
    Write(absl::StrCat("rows", i, ".csv"), RandomCsv(kRowsInFile, random));
  }
  spec_.set_skip_bad_rows(true);
  spec_.set_batch_size(50);
  spec_.set_part_rows(1500);
  Restart(/*interpret=*/false);
  spec_.set_output(Path("undisturbed"));
  ASSERT_OK_AND_ASSIGN(const JobStatus undisturbed, RunToEnd());
  ASSERT_EQ(undisturbed.state(), JobStatus::SUCCEEDED) << undisturbed.message();
  ASSERT_EQ(undisturbed.durable_rows() + undisturbed.rejected_rows(), kFiles * kRowsInFile);
  const auto expected = VisibleFiles(Path("undisturbed"));

  // A moment is a number of rows, so that the kills are spread over the job on any machine. Where
  // the job is past it already, the kill lands in the daemon's recovery from the one before.
  std::vector<int64_t> moments(kKills);
  for (size_t i = 1; i < moments.size(); ++i) {
    moments[i] = static_cast<int64_t>(random() % (undisturbed.rows() * 9 / 10));
  }
  std::ranges::sort(moments);

  spec_.set_output(Path("out"));
  ASSERT_OK_AND_ASSIGN(JobStatus job, jobs_->Submit(spec_));
  int unfinished = 0;
  int with_rows_in_memory = 0;
  for (const int64_t moment : moments) {
    const JobsClient client(Address());  // An old one would back off, while the job ran on.
    do {
      ASSERT_OK_AND_ASSIGN(job, client.Get(job.id()));
      ASSERT_NE(job.state(), JobStatus::FAILED) << job.message();
    } while (job.rows() < moment);
    daemon_->End(SIGKILL);

    const auto files = VisibleFiles(Path("out"));
    ASSERT_TRUE(std::ranges::includes(expected, files)) << "a part is wrong, at row " << moment;
    unfinished += files.size() + 1 < expected.size() ? 1 : 0;  // More than _SUCCESS is missing.
    with_rows_in_memory += job.rows() > job.durable_rows() ? 1 : 0;
    Restart(/*interpret=*/false);
  }
  RecordProperty("unfinished", unfinished);
  RecordProperty("with_rows_in_memory", with_rows_in_memory);
  EXPECT_GE(unfinished, kKills * 4 / 5);
  EXPECT_GT(with_rows_in_memory, kKills / 2);

  ASSERT_OK_AND_ASSIGN(job, JobsClient(Address()).Watch(job.id(), Ignore));
  EXPECT_EQ(job.state(), JobStatus::SUCCEEDED) << job.message();
  EXPECT_TRUE(VisibleFiles(Path("out")) == expected);
  EXPECT_EQ(job.durable_rows(), undisturbed.durable_rows());
  EXPECT_EQ(job.rejected_rows(), undisturbed.rejected_rows());
  EXPECT_EQ(job.escaped_cells(), undisturbed.escaped_cells());
  // No hidden draft is left either.
  const auto all = std::distance(std::filesystem::directory_iterator(Path("out")), {});
  EXPECT_EQ(all, std::distance(std::filesystem::directory_iterator(Path("undisturbed")), {}));
}

}  // namespace
}  // namespace kiln::client
