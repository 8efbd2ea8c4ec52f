// A job is stored when it is queued and when it ends. RUNNING and PAUSED exist only in memory, and
// all other progress is in the records of its parts. So a crash leaves it QUEUED, and resuming is
// the same as starting: see what the output folder lacks, and compute that.
#include "server/jobs/job_manager.h"

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <list>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "server/jobs/job_progress.h"
#include "server/jobs/job_store.h"
#include "server/jobs/pipeline.h"
#include "server/jobs/planning.h"
#include "server/jobs/rejects.h"
#include "server/jobs/result_reader.h"
#include "server/jobs/stamps.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;
using v1::JobStatus;

constexpr absl::Duration kPollTime = absl::Milliseconds(100);
constexpr int kMaxRetryDoublings = 4;

void SetState(JobStatus& job, JobStatus::State state, const absl::Status& cause = {}) {
  job.set_state(state);
  job.set_code(static_cast<int>(cause.code()));
  job.set_message(ValidUtf8(cause.message()));
  job.set_seconds_left(state == JobStatus::SUCCEEDED ? 0 : -1);
  if (state == JobStatus::SUCCEEDED) job.set_fraction(1);
}

// Two submissions with the same hash would do the same work.
uint64_t HashOfWork(const JobSetup& job) {
  Digest digest;
  digest.Add(HashOf(job.plan)).Add(job.spec.skip_bad_rows() ? "skip" : "stop");
  for (const std::string& device : job.spec.devices()) digest.Add(device);
  for (const JobInput& input : job.inputs) digest.Add(input.stamp);
  return digest.value();
}

class Manager final : public JobManager {
 public:
  Manager(Engine& engine, JobManagerOptions options)
      : engine_(engine),
        options_(std::move(options)),
        disk_(options_.disk != nullptr ? *options_.disk : real_disk_) {}

  ~Manager() override {
    absl::MutexLock lock(&mu_);
    closing_ = true;
    halting_ = true;
  }

  absl::Status Start() {
    std::error_code error;
    state_dir_ = fs::weakly_canonical(fs::absolute(options_.state_dir, error), error);
    if (error || options_.state_dir.empty()) {
      return Invalid("cannot use \"%s\" as a state folder", options_.state_dir);
    }
    if (!state_dir_.has_filename()) state_dir_ = state_dir_.parent_path();
    KILN_ASSIGN_OR_RETURN(store_, JobStore::Open(state_dir_, disk_));
    KILN_ASSIGN_OR_RETURN(std::vector<stored::JobRecord> records, store_->Jobs());
    for (stored::JobRecord& record : records) {
      Entry& entry = entries_.emplace_back(Entry{std::move(record)});
      if (HasEnded(entry.status())) continue;
      KILN_ASSIGN_OR_RETURN(const auto parts, store_->Parts(entry.status().id()));
      Recount(parts, entry.status());
      if (options_.resume_unfinished) entry.ticket = ++tickets_;
    }
    runner_ = std::jthread([this] { RunQueue(); });
    return absl::OkStatus();
  }

  absl::StatusOr<JobStatus> Submit(const v1::JobSpec& spec) override {
    absl::MutexLock one_at_a_time(&submit_mu_);
    KILN_RETURN_IF_ERROR(CheckJobSpec(spec));
    KILN_ASSIGN_OR_RETURN(const fs::path output, ResolveOutput(spec.output(), options_.files));
    stored::JobRecord record = RecordFor(output);
    const std::string id = record.status().id();
    KILN_ASSIGN_OR_RETURN(JobSetup job, SetUpJob(engine_, spec, options_.files, record.plan()));
    if (PlanFits(record.plan(), job)) {
      job.plan = record.plan();
      if (std::optional<JobStatus> status = Rejoin(id, job)) return *std::move(status);
    }
    if (!IsFinished(record, job)) {
      KILN_RETURN_IF_ERROR(PlanJob(engine_, record.plan(), FirstBatch::kCheck, {}, job));
    }

    absl::MutexLock control(&control_mu_);
    const int64_t ticket = Halt(id);
    absl::StatusOr<JobStatus> status = Accept(std::move(record), std::move(job));
    absl::MutexLock lock(&mu_);
    if (!status.ok() && ticket != 0) Find(id)->ticket = ticket;
    return status;
  }

  std::vector<JobStatus> List() const override {
    absl::MutexLock lock(&mu_);
    std::vector<JobStatus> jobs;
    for (const Entry& entry : entries_) jobs.push_back(entry.Report());
    return jobs;
  }

  absl::StatusOr<JobStatus> Get(const std::string& id, absl::Duration patience) const override {
    absl::MutexLock lock(&mu_);
    KILN_ASSIGN_OR_RETURN(const Entry* entry, Require(id));
    const auto ended = [entry] { return HasEnded(entry->record.status()); };
    mu_.AwaitWithTimeout(absl::Condition(&ended), patience);
    return entry->Report();
  }

  absl::StatusOr<JobStatus> Cancel(const std::string& id) override {
    absl::MutexLock control(&control_mu_);
    Halt(id);
    KILN_ASSIGN_OR_RETURN(stored::JobRecord record, Snapshot(id));
    if (HasEnded(record.status())) return record.status();
    SetState(*record.mutable_status(), JobStatus::CANCELLED,
             absl::CancelledError("the job was cancelled"));
    const absl::Status saved = store_->Save(record);
    absl::MutexLock lock(&mu_);
    *Find(id) = {record};
    KILN_RETURN_IF_ERROR(Annotate(saved, "the job has stopped, but a restart will resume it"));
    return record.status();
  }

  absl::StatusOr<JobStatus> Resume(const std::string& id) override {
    absl::ReleasableMutexLock control(&control_mu_);
    KILN_ASSIGN_OR_RETURN(stored::JobRecord record, Snapshot(id));
    if (record.status().state() == JobStatus::SUCCEEDED) {
      control.Release();
      return Submit(record.status().spec());
    }
    if (HasEnded(record.status())) {
      SetState(*record.mutable_status(), JobStatus::QUEUED);
      KILN_RETURN_IF_ERROR(store_->Save(record));
      absl::MutexLock lock(&mu_);
      *Find(id) = {record};
    }
    absl::MutexLock lock(&mu_);
    Entry& entry = *Find(id);
    if (entry.ticket == 0 && !HasEnded(entry.status())) entry.ticket = ++tickets_;
    entry.not_before = absl::InfinitePast();
    return entry.Report();
  }

  absl::Status Results(const std::string& id, int64_t offset,
                       const std::function<absl::Status(ResultRows)>& on_rows,
                       const std::function<absl::Status()>& interrupted) const override {
    if (offset < 0) return Invalid("expected an offset of at least 0, got %d", offset);
    ResultReader reader(*store_, options_.files, offset, on_rows);
    for (int64_t seen = -1;;) {
      if (interrupted) KILN_RETURN_IF_ERROR(interrupted());
      KILN_ASSIGN_OR_RETURN(const std::optional<stored::JobRecord> job, AwaitParts(id, seen));
      if (!job) continue;
      KILN_ASSIGN_OR_RETURN(const bool read_all, reader.CatchUp(*job));
      const JobStatus& status = job->status();
      if (!HasEnded(status)) continue;
      if (read_all || status.state() != JobStatus::SUCCEEDED) {
        return {static_cast<absl::StatusCode>(status.code()), status.message()};
      }
      return absl::DataLossError(
          absl::StrCat("a part in ", status.spec().output(),
                       " is missing or changed; resuming the job redoes it"));
    }
  }

 private:
  struct Entry {
    JobStatus& status() { return *record.mutable_status(); }
    JobStatus Report() const {
      JobStatus now = record.status();
      if (progress != nullptr && now.state() == JobStatus::RUNNING) progress->Report(false, now);
      return now;
    }

    stored::JobRecord record;
    int64_t ticket = 0;  // Its place in the queue, kept while it runs. 0 if it has none.
    uint64_t work = 0;   // HashOfWork, once that is known.
    std::unique_ptr<JobSetup> prepared;
    std::unique_ptr<JobProgress> progress;  // While it runs.
    bool parts_are_current = false;         // Stale ones have been removed.
    absl::Time not_before = absl::InfinitePast();
    int pauses = 0;  // Since its last part.
  };

  Entry* Find(const std::string& id) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    const auto entry =
        std::ranges::find_if(entries_, [&](Entry& each) { return each.status().id() == id; });
    return entry != entries_.end() ? &*entry : nullptr;
  }

  absl::StatusOr<Entry*> Require(const std::string& id) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    if (Entry* entry = Find(id)) return entry;
    return absl::NotFoundError(absl::StrCat("there is no job \"", absl::CEscape(id), "\""));
  }

  absl::StatusOr<stored::JobRecord> Snapshot(const std::string& id) const ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    KILN_ASSIGN_OR_RETURN(const Entry* entry, Require(id));
    return entry->record;
  }

  // The record of the job that writes to `output`, or a new one.
  stored::JobRecord RecordFor(const fs::path& output) const {
    // An output folder that holds its own state may be moved, or mounted elsewhere.
    const bool holds_state = state_dir_.parent_path() == output;
    const uint64_t hash = Digest().Add(holds_state ? ".." : output.string()).value();
    const std::string id = absl::StrFormat("%012x", hash >> 16);
    stored::JobRecord fresh;
    fresh.mutable_status()->set_id(id);
    fresh.mutable_status()->set_submitted_unix_ms(absl::ToUnixMillis(absl::Now()));
    return Snapshot(id).value_or(fresh);
  }

  // The job's status, if this very work is already under way.
  std::optional<JobStatus> Rejoin(const std::string& id, const JobSetup& job) const {
    absl::MutexLock lock(&mu_);
    const Entry& entry = *Find(id);
    if (entry.ticket == 0 || entry.work != HashOfWork(job)) return std::nullopt;
    return entry.Report();
  }

  bool IsFinished(const stored::JobRecord& record, const JobSetup& job) {
    if (record.status().state() != JobStatus::SUCCEEDED || !PlanFits(record.plan(), job)) {
      return false;
    }
    const auto survey = OutputFolder(job, record.status().id(), *store_, disk_).Inspect();
    return survey.ok() && survey->is_complete();
  }

  // Takes a job out of the queue, waits until it is not running, and gives the ticket that it had.
  int64_t Halt(const std::string& id) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    Entry* const entry = Find(id);
    if (entry == nullptr) return 0;
    const int64_t ticket = std::exchange(entry->ticket, 0);
    if (running_ == entry) halting_ = true;
    const auto stopped = [&] { return running_ != entry; };
    mu_.Await(absl::Condition(&stopped));
    return HasEnded(entry->status()) ? 0 : ticket;
  }

  // Stores a submission, and queues it if there is anything to do.
  absl::StatusOr<JobStatus> Accept(stored::JobRecord record, JobSetup job) {
    JobStatus& status = *record.mutable_status();
    KILN_ASSIGN_OR_RETURN(const Survey survey,
                          OutputFolder(job, status.id(), *store_, disk_).Inspect());
    KILN_RETURN_IF_ERROR(disk_.MakeFolder(job.output));
    if (!survey.is_complete()) KILN_RETURN_IF_ERROR(CheckWritable(job.output));
    JobProgress(engine_, job, survey).Report(/*ended=*/true, status);
    SetState(status, survey.is_complete() ? JobStatus::SUCCEEDED : JobStatus::QUEUED);
    *status.mutable_spec() = job.spec;
    status.set_batch_size(job.plan.batch_size());
    *record.mutable_plan() = job.plan;
    KILN_RETURN_IF_ERROR(store_->Save(record));

    absl::MutexLock lock(&mu_);
    Entry* entry = Find(status.id());
    if (entry == nullptr) entry = &entries_.emplace_back();
    *entry = {.record = record, .work = HashOfWork(job)};
    if (survey.is_complete()) return status;
    // Only a job that starts at once keeps its model in memory.
    const bool is_first = std::ranges::count(entries_, 0, &Entry::ticket) == entries_.size();
    if (is_first && job.model) entry->prepared = std::make_unique<JobSetup>(std::move(job));
    entry->ticket = ++tickets_;
    return status;
  }

  // The job's record, if soon enough it has ended or has parts that are news since `seen`.
  absl::StatusOr<std::optional<stored::JobRecord>> AwaitParts(const std::string& id,
                                                              int64_t& seen) const {
    absl::MutexLock lock(&mu_);
    KILN_ASSIGN_OR_RETURN(const Entry* entry, Require(id));
    const auto has_news = [&] {
      return HasEnded(entry->record.status()) ||
             (entry->parts_are_current && seen != publications_);
    };
    if (!mu_.AwaitWithTimeout(absl::Condition(&has_news), kPollTime)) return std::nullopt;
    seen = publications_;
    return entry->record;
  }

  // The first in the queue that may run now, or else the one that may soonest.
  Entry* NextInQueue() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_) {
    const auto rank = [now = absl::Now()](const Entry& entry) {
      return std::pair(std::max(entry.not_before, now), entry.ticket);
    };
    Entry* next = nullptr;
    for (Entry& entry : entries_) {
      if (entry.ticket != 0 && (next == nullptr || rank(entry) < rank(*next))) next = &entry;
    }
    return next;
  }

  void RunQueue() {
    absl::MutexLock lock(&mu_);
    while (!closing_) {
      Entry* const entry = NextInQueue();
      const absl::Time start = entry != nullptr ? entry->not_before : absl::InfiniteFuture();
      if (start > absl::Now()) {
        const auto changed = [&] {
          return closing_ || NextInQueue() != entry ||
                 (entry != nullptr && entry->not_before != start);
        };
        mu_.AwaitWithDeadline(absl::Condition(&changed), start);
        continue;
      }
      running_ = entry;
      halting_ = false;
      // One that is paused stays so until a part shows that there is space.
      if (entry->pauses == 0) SetState(entry->status(), JobStatus::RUNNING);
      std::unique_ptr<JobSetup> job = std::move(entry->prepared);
      mu_.Unlock();
      const absl::Status outcome = Run(*entry, job);
      Conclude(*entry, outcome, std::move(job));
      mu_.Lock();
    }
  }

  // Only the runner changes the record of the entry that is running, so it reads that unlocked.
  absl::Status Prepare(Entry& entry, const RunObserver& observer, std::unique_ptr<JobSetup>& out) {
    stored::JobRecord record = entry.record;
    KILN_ASSIGN_OR_RETURN(JobSetup job,
                          SetUpJob(engine_, record.status().spec(), options_.files, record.plan()));
    KILN_RETURN_IF_ERROR(PlanJob(engine_, record.plan(), FirstBatch::kTrust, observer, job));
    if (HashOf(job.plan) != HashOf(record.plan())) {
      *record.mutable_plan() = job.plan;
      record.mutable_status()->set_batch_size(job.plan.batch_size());
      KILN_RETURN_IF_ERROR(store_->Save(record));
    }
    absl::MutexLock lock(&mu_);
    entry.record = std::move(record);
    entry.work = HashOfWork(job);
    out = std::make_unique<JobSetup>(std::move(job));
    return absl::OkStatus();
  }

  absl::Status Run(Entry& entry, std::unique_ptr<JobSetup>& job) ABSL_LOCKS_EXCLUDED(mu_) {
    const auto interrupted = [this] {
      return halting_ ? absl::CancelledError() : absl::OkStatus();
    };
    if (job == nullptr) KILN_RETURN_IF_ERROR(Prepare(entry, {.interrupted = interrupted}, job));
    OutputFolder folder(*job, entry.record.status().id(), *store_, disk_);
    KILN_ASSIGN_OR_RETURN(const Survey survey, folder.Open());
    {
      absl::MutexLock lock(&mu_);
      entry.progress = std::make_unique<JobProgress>(engine_, *job, survey);
      entry.parts_are_current = true;
      ++publications_;
    }
    const auto on_parts = [&] {
      absl::MutexLock lock(&mu_);
      SetState(entry.status(), JobStatus::RUNNING);
      entry.pauses = 0;
      ++publications_;
    };
    KILN_RETURN_IF_ERROR(
        RunPipeline({*job, folder, disk_, *entry.progress, interrupted, on_parts}, survey.gaps));
    return folder.MarkSuccess();
  }

  void Conclude(Entry& entry, absl::Status outcome, std::unique_ptr<JobSetup> job)
      ABSL_LOCKS_EXCLUDED(mu_) {
    stored::JobRecord record = entry.record;
    JobStatus& status = *record.mutable_status();
    if (entry.progress != nullptr) entry.progress->Report(/*ended=*/true, status);
    if (halting_ && !outcome.ok()) {
      SetState(status, JobStatus::QUEUED);
    } else {
      if (!IsDiskFull(outcome)) {
        SetState(status, outcome.ok() ? JobStatus::SUCCEEDED : JobStatus::FAILED, outcome);
        outcome.Update(store_->Save(record));
      }
      if (IsDiskFull(outcome)) {
        SetState(status, JobStatus::PAUSED,
                 Annotate(outcome, "the disk is full, and the job goes on once there is space"));
      } else if (!outcome.ok()) {
        SetState(status, JobStatus::FAILED, outcome);
      }
    }
    const bool paused = status.state() == JobStatus::PAUSED;
    if (!paused) job = nullptr;

    absl::MutexLock lock(&mu_);
    if (HasEnded(status)) entry.ticket = 0;
    const int doublings = std::min(entry.pauses, kMaxRetryDoublings);
    if (paused) entry.not_before = absl::Now() + options_.retry_delay * (1 << doublings);
    entry.pauses = paused ? doublings + 1 : 0;
    entry.record = std::move(record);
    entry.prepared = std::move(job);
    entry.progress = nullptr;
    running_ = nullptr;
  }

  Engine& engine_;
  const JobManagerOptions options_;
  Disk real_disk_;
  Disk& disk_;
  fs::path state_dir_;
  std::unique_ptr<JobStore> store_;

  // In the order that they are taken.
  absl::Mutex submit_mu_;   // Held while a model loads, which must not hold up a Cancel.
  absl::Mutex control_mu_;  // Held by whoever, but the runner, changes a job's state.
  mutable absl::Mutex mu_;

  mutable std::list<Entry> entries_ ABSL_GUARDED_BY(mu_);  // Oldest first. None is ever removed.
  int64_t tickets_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t publications_ ABSL_GUARDED_BY(mu_) = 0;
  Entry* running_ ABSL_GUARDED_BY(mu_) = nullptr;
  bool closing_ ABSL_GUARDED_BY(mu_) = false;
  std::atomic<bool> halting_ = false;  // Tells the job that is running to stop.
  std::jthread runner_;                // Last, so that it ends first.
};

}  // namespace

bool HasEnded(const JobStatus& job) {
  return job.state() == JobStatus::SUCCEEDED || job.state() == JobStatus::FAILED ||
         job.state() == JobStatus::CANCELLED;
}

absl::StatusOr<std::unique_ptr<JobManager>> JobManager::Open(Engine& engine,
                                                             JobManagerOptions options) {
  auto manager = std::make_unique<Manager>(engine, std::move(options));
  KILN_RETURN_IF_ERROR(manager->Start());
  return manager;
}

}  // namespace kiln
