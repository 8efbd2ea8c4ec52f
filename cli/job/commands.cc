#include "cli/job/commands.h"

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <optional>
#include <stop_token>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "cli/job/report.h"
#include "cli/job/terminal.h"
#include "cli/notice.h"
#include "client/jobs.h"
#include "formats/rows/row_writer.h"
#include "server/jobs/job_manager.h"

namespace kiln::job_cli {
namespace {

namespace fs = std::filesystem;
using client::JobsClient;
using v1::JobStatus;

constexpr absl::Duration kRedrawInterval = absl::Milliseconds(200);
// How long a daemon that has answered once may be away.
constexpr absl::Duration kRestartTime = absl::Minutes(1);

absl::Status Write(absl::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return absl::OkStatus();
  return absl::DataLossError("could not write to standard output");
}

absl::Status Show(const absl::StatusOr<JobStatus>& job, const Flags& flags) {
  KILN_RETURN_IF_ERROR(job.status());
  return Write(flags.json ? JsonLine(*job) : Summary(*job));
}

// Nothing, while the job is still to end.
std::optional<absl::Status> Outcome(const JobStatus& job) {
  switch (job.state()) {
    case JobStatus::SUCCEEDED:
      return absl::OkStatus();
    case JobStatus::CANCELLED:
      return absl::CancelledError("the job was cancelled");
    case JobStatus::FAILED:
      return absl::Status(
          job.code() == 0 ? absl::StatusCode::kUnknown : static_cast<absl::StatusCode>(job.code()),
          job.message());
    default:
      return std::nullopt;
  }
}

absl::Status Conclude(const JobStatus& job, const Flags& flags) {
  KILN_RETURN_IF_ERROR(Show(job, flags));
  return Outcome(job).value_or(absl::InternalError("the job has not ended"));
}

// Gives the job's status once it has ended, or once a stop is requested.
absl::StatusOr<JobStatus> Follow(const JobManager& jobs, JobStatus job,
                                 const std::stop_token& stop) {
  Progress progress(stderr);
  while (!Outcome(job) && !stop.stop_requested()) {
    progress.Show(job, absl::Now());
    KILN_ASSIGN_OR_RETURN(job, jobs.Get(job.id(), kRedrawInterval));
  }
  return job;
}

// The folders that making `folder` would add, innermost first.
std::vector<fs::path> MissingFolders(const std::string& folder) {
  std::vector<fs::path> missing;
  std::error_code error;
  for (fs::path path = fs::weakly_canonical(folder, error);
       path.has_relative_path() && !fs::exists(path, error) && !error; path = path.parent_path()) {
    missing.push_back(path);
  }
  return missing;
}

absl::StatusOr<JobStatus> RunHere(const v1::JobSpec& spec, const Flags& flags,
                                  const std::stop_token& stop) {
  // The user has named each of the job's files. The model's own ops still need --allow-files.
  JobManagerOptions options{
      .state_dir = flags.state_dir.empty() ? spec.output() + "/.kiln" : flags.state_dir,
      .resume_unfinished = false};
  KILN_RETURN_IF_ERROR(options.files.Grant("/", FileAccess::kWrite));
  const std::vector<fs::path> made = MissingFolders(options.state_dir);

  KILN_ASSIGN_OR_RETURN(const auto engine, Engine::Create(flags.engine));
  KILN_ASSIGN_OR_RETURN(auto jobs, JobManager::Open(*engine, std::move(options)));
  absl::StatusOr<JobStatus> job = jobs->Submit(spec);
  if (job.ok()) return Follow(*jobs, *std::move(job), stop);

  if (!made.empty() && jobs->List().empty()) {  // A job that is refused leaves nothing behind.
    jobs.reset();
    std::error_code ignored;
    fs::remove_all(made.front(), ignored);
    for (const fs::path& folder : made) fs::remove(folder, ignored);
  }
  return job;
}

JobsClient PatientClient(const Flags& flags) {
  client::ClientOptions options = flags.client;
  options.connect_timeout = kRestartTime;
  return JobsClient(flags.server, options);
}

absl::Status FollowThere(const std::string& id, const Flags& flags, const std::stop_token& stop) {
  const absl::StatusOr<JobStatus> job = [&] {
    Progress progress(stderr);
    const auto show = [&](const JobStatus& status) { progress.Show(status, absl::Now()); };
    return PatientClient(flags).Watch(id, show, stop);
  }();
  if (job.ok()) return Conclude(*job, flags);
  if (!stop.stop_requested()) return job.status();
  Notice("the job goes on. To stop it: kiln job cancel %s --server %s", Printable(id),
         flags.server);
  DieOfInterrupt();
}

// Appends rows to standard output, with a header wherever the columns change.
class RowPrinter {
 public:
  explicit RowPrinter(RowFormat format) : format_(format) {}

  absl::Status Print(client::JobRows rows) {
    std::vector<Column> columns;
    for (auto& [name, values] : rows.columns) {
      columns.push_back({.name = name, .kind = Column::Kind::kTensor, .values = std::move(values)});
    }
    KILN_ASSIGN_OR_RETURN(const EncodedRows encoded, EncodeRows({format_}, rows.count, columns));
    for (const Piece& piece : encoded.pieces) {
      if (std::exchange(layout_, piece.layout) != piece.layout) {
        KILN_RETURN_IF_ERROR(WriteLines(FileHeader(format_, piece, rows.count)));
      }
      KILN_RETURN_IF_ERROR(WriteLines(piece.body));
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status WriteLines(absl::string_view text) {
    if (isatty(STDOUT_FILENO) == 0) return Write(text);
    const auto append = [](std::string* out, absl::string_view line) { *out += Printable(line); };
    return Write(absl::StrJoin(absl::StrSplit(text, '\n'), "\n", append));
  }

  const RowFormat format_;
  std::optional<std::string> layout_;
};

}  // namespace

absl::Status Run(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const v1::JobSpec spec, MakeSpec(flags.spec));
  const std::stop_token stop = CatchInterrupts();
  if (!flags.server.empty()) {
    KILN_ASSIGN_OR_RETURN(const JobStatus job, JobsClient(flags.server, flags.client).Submit(spec));
    return FollowThere(job.id(), flags, stop);
  }
  KILN_ASSIGN_OR_RETURN(const JobStatus job, RunHere(spec, flags, stop));
  if (Outcome(job)) return Conclude(job, flags);
  Notice("interrupted. The finished parts are kept, and the same command resumes the job");
  DieOfInterrupt();
}

absl::Status Submit(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const v1::JobSpec spec, MakeSpec(flags.spec));
  KILN_ASSIGN_OR_RETURN(const JobStatus job, JobsClient(flags.server, flags.client).Submit(spec));
  return Write(flags.json ? JsonLine(job) : Printable(job.id()) + "\n");
}

absl::Status List(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(const std::vector<JobStatus> jobs,
                        JobsClient(flags.server, flags.client).List());
  if (!flags.json) return Write(Table(jobs));
  for (const JobStatus& job : jobs) KILN_RETURN_IF_ERROR(Write(JsonLine(job)));
  return absl::OkStatus();
}

absl::Status ShowStatus(const Flags& flags) {
  return Show(JobsClient(flags.server, flags.client).Get(flags.id), flags);
}

absl::Status Watch(const Flags& flags) {
  const std::stop_token stop = flags.json ? std::stop_token() : CatchInterrupts();
  KILN_RETURN_IF_ERROR(JobsClient(flags.server, flags.client).Get(flags.id).status());
  if (!flags.json) return FollowThere(flags.id, flags, stop);
  const auto print = [](const JobStatus& job) {
    if (!Outcome(job)) Write(JsonLine(job)).IgnoreError();  // The last write reports it.
  };
  KILN_ASSIGN_OR_RETURN(const JobStatus job, PatientClient(flags).Watch(flags.id, print));
  return Conclude(job, flags);
}

absl::Status Cancel(const Flags& flags) {
  return Show(JobsClient(flags.server, flags.client).Cancel(flags.id), flags);
}

absl::Status Resume(const Flags& flags) {
  return Show(JobsClient(flags.server, flags.client).Resume(flags.id), flags);
}

absl::Status Results(const Flags& flags) {
  KILN_RETURN_IF_ERROR(JobsClient(flags.server, flags.client).Get(flags.id).status());
  RowPrinter printer(flags.csv ? RowFormat::kCsv : RowFormat::kJsonLines);
  return PatientClient(flags).Results(
      flags.id, flags.offset, [&](client::JobRows rows) { return printer.Print(std::move(rows)); });
}

}  // namespace kiln::job_cli
