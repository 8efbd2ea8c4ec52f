#include <pty.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>
#include <thread>

#include "absl/strings/strip.h"
#include "cli/job/report.h"
#include "cli/job/spec.h"
#include "cli/job/terminal.h"
#include "server/rpc/daemon.h"
#include "tests/cli/cli_fixture.h"
#include "tests/client/job_files.h"

namespace kiln::job_cli {
namespace {

using absl::StatusCode;
using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;
using v1::JobStatus;

constexpr char kJob[] = " model.pbtxt --input rows*.csv --bind x=a,b --output out ";
constexpr char kSmallParts[] = " --batch-size 2 --part-rows 4 ";

class JobCliTest : public CliFixture {
 protected:
  JobCliTest() {
    Write("model.pbtxt", SumModel(1));
    Write("rows.csv", CountingCsv(3));
  }

  void Write(const std::string& name, const std::string& text) const {
    std::ofstream(Path(name)) << text;
  }

  void MakeEndless() const {
    Write("model.pbtxt", SumModel(kSlowWidth));
    Write("rows2.csv", CountingCsv(kEndlessRows));
  }

  std::string Output() const {
    std::string text;
    for (const auto& [name, content] : VisibleFiles(Path("out"))) {
      if (name.starts_with("part-")) text += content;
    }
    return text;
  }

  static std::string Run(const std::string& flags = "") {
    return absl::StrCat("job run", kJob, flags);
  }

  // Sends SIGINT once there is output, and gives standard error.
  std::string Interrupt(const std::string& arguments) const {
    const std::string command =
        absl::StrCat("cd '", folder_, "' && exec '" KILN_BINARY "' 2>stderr ", arguments);
    const pid_t child = fork();
    if (child == 0) _exit(execl("/bin/sh", "sh", "-c", command.c_str(), nullptr));
    int status = 0;
    while (Output().empty() && waitpid(child, &status, WNOHANG) == 0) std::this_thread::yield();
    if (!Output().empty()) kill(child, SIGINT);
    waitpid(child, &status, 0);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT) << status;
    return Read("stderr");
  }
};

TEST_F(JobCliTest, RunsWithNoSetUpAndThenHasNothingToDo) {
  Write("rows2.csv", "id,a,b\nlast,0.5,2\n");
  EXPECT_THAT(Succeeds(Run()), AllOf(HasSubstr(": succeeded\n"), HasSubstr("4 rows in 2 parts")));
  EXPECT_EQ(Output(), "id,y\nr0,1\nr1,2\nr2,3\nid,y\nlast,2.5\n");
  EXPECT_TRUE(std::filesystem::is_directory(Path("out/.kiln")));
  EXPECT_THAT(Succeeds("job run --input './rows*.csv' --output ./out/ model.pbtxt --bind x=a,b"),
              HasSubstr("kept      4 rows"));
}

TEST_F(JobCliTest, PassesOnHowToReadAndWrite) {
  Write("rows.csv", "id\ta\tb\ncaf\xe9\t1,5\t1\n");
  const std::string json = Succeeds(
      Run("--encoding latin1 --separator tab --decimal , --input-format csv --output-format jsonl "
          "--fetch y --batch-size 010 --use-devices Device1 --state-dir state --json"));
  EXPECT_EQ(Output(), "{\"id\":\"café\",\"y\":2.5}\n");
  EXPECT_THAT(json, AllOf(StartsWith("{"), HasSubstr(R"("state":"SUCCEEDED")"), EndsWith("}\n"),
                          HasSubstr(R"("batch_size":10,"rows":1,)"), Not(HasSubstr("CPU:0"))));
  EXPECT_FALSE(std::filesystem::exists(Path("out/.kiln")));
}

TEST_F(JobCliTest, ABadRowFailsTheCommandOrIsCounted) {
  Write("rows.csv", CountingCsv(8) + "=cmd,1,1\nbad,\033[2J,1\n");
  const Outcome failed = Kiln(Run(kSmallParts));
  EXPECT_EQ(failed.code, 1);
  EXPECT_THAT(failed.out, HasSubstr(": failed\n"));
  EXPECT_THAT(failed.err, HasSubstr("INVALID_ARGUMENT"));
  EXPECT_THAT(failed.out + failed.err, Not(HasSubstr("\033")));
  EXPECT_THAT(Succeeds(Run("--skip-bad-rows")),
              AllOf(HasSubstr("rejected  1 row\n"), HasSubstr("escaped   1 cell ")));
  EXPECT_THAT(Succeeds(Run("--skip-bad-rows --verbatim")), HasSubstr("escaped   0 cells\n"));
}

TEST_F(JobCliTest, ARefusedJobLeavesNothingBehindAndTakesNothingAway) {
  ExpectFailure("job run model.pbtxt --input 'no\033ne.csv' --output new/out", "no\\x1bne.csv");
  EXPECT_FALSE(std::filesystem::exists(Path("new")));
  std::filesystem::create_directories(Path("old/kept"));
  ExpectFailure("job run none.pb --input rows.csv --output out --state-dir new/../old", "none.pb");
  EXPECT_TRUE(std::filesystem::exists(Path("old/kept")));
}

TEST_F(JobCliTest, RefusesWrongCommandLines) {
  ExpectFailure("job", "A command", 2);
  ExpectFailure("job run model.pbtxt --input rows.csv", "--output", 2);
  ExpectFailure("job list", "--server", 2);
  ExpectFailure(Run("--batch-size 0"), "from 1", 2);
  ExpectFailure(Run("--server 127.0.0.1:1 --threads 1"), "excludes", 2);
  ExpectFailure(Run("--bind x=b,a"), "twice");
  ExpectFailure(Run("--image 224"), "size=224x224");
}

TEST_F(JobCliTest, AnInterruptedRunIsResumedByTheSameCommand) {
  MakeEndless();
  const std::string command = Run(kSmallParts) + "--interpret";
  EXPECT_THAT(Interrupt(command), HasSubstr("the same command resumes"));
  Write("rows2.csv", CountingCsv(1));
  EXPECT_THAT(Succeeds(command), AllOf(HasSubstr("4 rows in 2 parts"), HasSubstr("kept      3")));
}

class RemoteJobCliTest : public JobCliTest {
 protected:
  RemoteJobCliTest() {
    engine_ = Engine::Create({.interpret = true, .allow_files = {folder_}}).value();
    daemon_ = Daemon::Start(*engine_, {.listen = "0", .state_dir = state_}).value();
    server_ = " --server " + daemon_->address();
  }

  ~RemoteJobCliTest() override {
    daemon_.reset();
    std::filesystem::remove_all(state_);
  }

  // Gives " ID --server ADDRESS".
  std::string Submit() const {
    const std::string id = Succeeds(absl::StrCat("job submit", kJob, kSmallParts, server_));
    return absl::StrCat(" ", absl::StripSuffix(id, "\n"), server_);
  }

  const std::string state_ = folder_ + "-state";
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Daemon> daemon_;
  std::string server_;
};

TEST_F(RemoteJobCliTest, SubmitsWatchesListsAndPrintsResults) {
  const std::string job = Submit();
  EXPECT_THAT(Succeeds("job watch" + job), HasSubstr("3 rows in 1 part"));
  EXPECT_THAT(Succeeds("job watch --json" + job), HasSubstr(R"("state":"SUCCEEDED")"));
  EXPECT_THAT(Succeeds("job status --json" + job), HasSubstr(R"("durable_rows":3,)"));
  EXPECT_THAT(Succeeds("job list" + server_),
              AllOf(StartsWith("ID"), HasSubstr("succeeded  100%"), EndsWith("/out\n")));
  EXPECT_THAT(Succeeds("job list --json" + server_), StartsWith(R"({"id":)"));
  EXPECT_EQ(Succeeds("job results --offset 2" + job), "{\"id\":\"r2\",\"y\":3}\n");
  EXPECT_EQ(Succeeds("job results --csv" + job), Output());
  ExpectFailure("job status none" + server_, "NOT_FOUND");
  EXPECT_THAT(daemon_->metrics().Text(),
              HasSubstr("kiln_requests_total{code=\"OK\",method=\"SubmitJob\"} 1\n"));
}

TEST_F(RemoteJobCliTest, OnlyCancelStopsAJobAndThenItsWatchersFail) {
  MakeEndless();
  EXPECT_THAT(Interrupt(Run(kSmallParts) + server_), HasSubstr("kiln job cancel"));
  EXPECT_THAT(Succeeds("job list" + server_), HasSubstr("running"));
  const std::string job = Submit();
  EXPECT_THAT(Succeeds("job cancel" + job), HasSubstr(": cancelled\n"));
  EXPECT_THAT(Succeeds("job status" + job), HasSubstr(": cancelled\n"));
  EXPECT_EQ(Kiln("job watch" + job).code, 1);
  EXPECT_EQ(Kiln("job results" + job).code, 1);

  Write("rows2.csv", CountingCsv(1));
  Succeeds("job resume" + job);
  EXPECT_THAT(Succeeds("job watch" + job), HasSubstr("4 rows in 2 parts"));
  EXPECT_THAT(Succeeds(Run(kSmallParts) + server_), HasSubstr(": succeeded\n"));
}

TEST_F(RemoteJobCliTest, NeedsAStateFolderThatClientsCannotWrite) {
  std::filesystem::create_directory_symlink(folder_, state_ + "/link");
  for (const std::string& state : {folder_, Path("state/"), state_ + "/link/state"}) {
    EXPECT_THAT(Daemon::Start(*engine_, {.listen = "0", .state_dir = state}),
                StatusIs(StatusCode::kInvalidArgument, "--allow-files"));
  }
  ASSERT_OK_AND_ASSIGN(const auto stateless, Daemon::Start(*engine_, {.listen = "0"}));
  ExpectFailure("job list --server " + stateless->address(), "start it with --state-dir");
}

TEST_F(JobCliTest, TheWorkingDirectoryIsNoPartOfAGlob) {
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::create_directory(Path("a[1]"));
  std::filesystem::current_path(Path("a[1]"));
  const auto spec = MakeSpec({.model = "../m", .inputs = {"*.csv", "b", "/c*"}, .output = "./o/"});
  std::filesystem::current_path(before);
  ASSERT_THAT(spec, IsOk());
  EXPECT_THAT(spec->inputs(), ElementsAre(EndsWith("/a\\[1]/*.csv"), EndsWith("/a[1]/b"), "/c*"));
  EXPECT_THAT(spec->model(), EndsWith("/a[1]/../m"));
  EXPECT_THAT(spec->output(), EndsWith("/a[1]/o"));
}

TEST(PrintableTest, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(Printable("café 日本"), "café 日本");
  EXPECT_EQ(Printable("\033\r\n\x7f \xc2\x9b \xff\xc3"), R"(\x1b\x0d\x0a\x7f \xc2\x9b \xff\xc3)");
}

JobStatus HalfDone() {
  JobStatus job;
  job.set_state(JobStatus::RUNNING);
  job.set_fraction(0.5);
  job.set_rows(1'234'567);
  job.set_rows_per_second(20'000.4);
  job.set_seconds_left(61.5);
  job.set_bottleneck("parsing");
  for (const int device : {0, 1}) {
    job.add_devices()->set_device(absl::StrCat("/device:CPU:", device));
    job.mutable_devices(device)->set_rows(100 + 200 * device);
  }
  return job;
}

TEST(ProgressTest, IsOccasionalLinesInALog) {
  char log[500] = {};
  std::FILE* file = fmemopen(log, sizeof log, "w");
  {
    Progress progress(file);
    JobStatus job = HalfDone();
    for (int second = 0; second < 15; ++second) progress.Show(job, absl::FromUnixSeconds(second));
    job.set_state(JobStatus::PAUSED);
    job.set_message("the disk\a is full");
    for (int second = 15; second < 99; ++second) progress.Show(job, absl::FromUnixSeconds(second));
  }
  std::fclose(file);
  EXPECT_STREQ(log,
               "kiln: 50%  1,234,567 rows, 20,000 rows/s, 1m2s left; CPU:0 25%, CPU:1 75%; "
               "bottleneck: parsing\nkiln: paused: the disk\\x07 is full\n");
}

TEST(ProgressTest, IsABarThatFitsATerminalAndIsErased) {
  int screen = 0;
  int terminal = 0;
  const winsize size{.ws_col = 43};
  ASSERT_EQ(openpty(&screen, &terminal, nullptr, nullptr, &size), 0);
  setenv("TERM", "xterm", 1);
  std::FILE* file = fdopen(terminal, "w");
  Progress(file).Show(HalfDone(), absl::UnixEpoch());
  std::fclose(file);
  std::string shown;
  for (char c = 0; read(screen, &c, 1) == 1;) shown += c;
  close(screen);
  EXPECT_EQ(shown,
            "\r[##########          ] 50%  1,234,567 rows\033[K\r\n"
            "CPU:0 25%, CPU:1 75%; bottleneck: parsing\033[K\033[A\r\r\033[J");
}

}  // namespace
}  // namespace kiln::job_cli
