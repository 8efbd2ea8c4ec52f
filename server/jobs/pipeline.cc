//              one at a time     in parallel                  one at a time, in order
//   workers:   take a chunk  ->  parse, compute, encode  ->   append to the open part
//   caller:    sync, record and name the parts that are closed, as many at once as are waiting
//
// A chunk stays with one thread, and so in one cache, and no thread is woken for it. Whoever
// finishes the chunk that is next in order appends it, with any that were waiting behind it. Errors
// travel in that order too, so the one reported is the first in the input.
#include "server/jobs/pipeline.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "server/engine/background.h"
#include "server/jobs/batch_runner.h"
#include "server/jobs/chunk_source.h"
#include "server/jobs/part_writer.h"
#include "server/jobs/rejects.h"
#include "server/jobs/stamps.h"

namespace kiln {
namespace {

// These two bound memory and open files when the disk, or one device, falls behind.
constexpr int64_t kChunksPerThread = 4;
constexpr int64_t kMaxUnsyncedFiles = 128;

// Charges the time between its calls to stages.
class StageClock {
 public:
  explicit StageClock(JobProgress& progress) : progress_(progress) {}
  void Charge(JobProgress::Stage stage) {
    const absl::Time now = absl::Now();
    progress_.Spend(stage, now - std::exchange(last_, now));
  }

 private:
  JobProgress& progress_;
  absl::Time last_ = absl::Now();
};

class Pipeline : PipelineContext {
 public:
  Pipeline(const PipelineContext& context, std::vector<Gap> gaps)
      : PipelineContext(context),
        seats_(BackgroundSeats(job.model->engine(), job.model->devices())),
        source_(job, std::move(gaps)) {}

  absl::Status Run() {
    {
      std::vector<std::jthread> workers;
      for (int device : seats_) StartWorker(device, workers);
      while (true) {
        const Parts parts = AwaitClosedParts();
        if (parts.empty()) break;
        if (const absl::Status status = Publish(parts); !status.ok()) {
          Fail(status);
          break;
        }
      }
    }
    absl::MutexLock lock(&mu_);
    return status_;
  }

 private:
  using Parts = std::vector<std::unique_ptr<PartWriter>>;

  void StartWorker(int device, std::vector<std::jthread>& workers) try {
    absl::MutexLock lock(&mu_);
    workers.emplace_back([this, device] { Work(device); });
    ++working_;
  } catch (const std::system_error&) {
    Fail(absl::ResourceExhaustedError("the system allows no more threads"));
  }

  void Work(int device) {
    {
      BackgroundThread background(job.model->engine(), device);
      BatchRunner runner(*job.model, job.plan, progress.devices(), device,
                         {.interrupted = [this] { return Interruption(); }});
      StageClock clock(progress);
      while (!progress.devices().is_retired(device)) {
        background.GiveWay();
        if (!WorkOnChunk(runner, clock)) break;
      }
    }
    absl::MutexLock lock(&mu_);
    --working_;
  }

  absl::Status Interruption() const { return failed_ ? absl::CancelledError() : interrupted(); }

  void Fail(const absl::Status& status) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    status_.Update(status);
    failed_ = true;
  }

  // Returns whether there may be more.
  bool WorkOnChunk(BatchRunner& runner, StageClock& clock) {
    InputChunk chunk;
    absl::Status status;
    int64_t number = 0;
    if (!AwaitRoom(clock)) return false;
    {
      absl::MutexLock lock(&source_mu_);
      if (source_.done()) return false;
      number = taken_++;
      status = source_.Next(chunk);
    }
    clock.Charge(JobProgress::kReading);
    status.Update(Interruption());
    absl::StatusOr<EncodedChunk> result = status.ok() ? Process(chunk, runner, clock) : status;
    // A file that is being rewritten may look malformed.
    if (!result.ok() && !absl::IsCancelled(result.status())) {
      const absl::Status changed = CheckUnchanged(job.inputs[chunk.input], *job.files);
      if (!changed.ok()) result = changed;
    }
    const bool ok = result.ok();
    Deliver(number, std::move(result));
    clock.Charge(JobProgress::kWriting);
    return ok;
  }

  bool AwaitRoom(StageClock& clock) ABSL_LOCKS_EXCLUDED(mu_) {
    const auto has_room = [this] {
      return !status_.ok() || std::ssize(waiting_) < kChunksPerThread * std::ssize(seats_);
    };
    absl::MutexLock lock(&mu_);
    if (!has_room()) {
      const JobProgress::Stage cause = appending_ ? JobProgress::kWriting : JobProgress::kComputing;
      mu_.Await(absl::Condition(&has_room));
      clock.Charge(cause);
    }
    return status_.ok();
  }

  absl::StatusOr<EncodedChunk> Process(InputChunk& chunk, BatchRunner& runner, StageClock& clock) {
    const JobInput& input = job.inputs[chunk.input];
    Rows& rows = chunk.rows;
    if (chunk.unparsed != nullptr) {
      KILN_ASSIGN_OR_RETURN(rows, chunk.unparsed->Parse());
    }
    clock.Charge(JobProgress::kParsing);
    const bool strict = !job.spec.skip_bad_rows();
    if (strict && !rows.rejects.empty()) return BadRowError(input, rows.rejects[0]);
    const absl::StatusOr<std::vector<Tensor>> outputs = runner.Run(rows, strict);
    clock.Charge(JobProgress::kComputing);
    KILN_RETURN_IF_ERROR(Annotate(outputs.status(), input.name));
    if (strict && !rows.rejects.empty()) return BadRowError(input, rows.rejects[0]);
    absl::StatusOr<EncodedChunk> encoded = Encode(chunk, *outputs);
    return encoded.ok() ? std::move(encoded) : Annotate(encoded.status(), input.name);
  }

  absl::StatusOr<EncodedChunk> Encode(InputChunk& chunk, absl::Span<const Tensor> outputs) const {
    const JobInput& input = job.inputs[chunk.input];
    Rows& rows = chunk.rows;
    EncodedChunk encoded{.ends_part = chunk.ends_part,
                         .rejects = EncodeRejects(input, rows.rejects)};
    stored::Part& record = encoded.record;
    record.set_input(chunk.input);
    record.set_source(input.stamp);
    record.set_input_name(input.name);
    record.set_plan(plan_hash_);
    *record.mutable_begin() = chunk.begin;
    *record.mutable_end() = chunk.end;
    record.set_ends_input(chunk.ends_input);
    record.set_rows(rows.count);
    record.set_rejected_rows(std::ssize(rows.rejects));
    record.set_format(Name(job.write.format));
    if (rows.count == 0) return encoded;

    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = job.model->outputs()[i];
      rows.others.push_back({name, Column::Kind::kTensor, {}, outputs[i]});
      stored::Part::Output& output = *record.add_outputs();
      output.set_name(name);
      output.set_dtype(Name(outputs[i].dtype()));
      output.mutable_dims()->Add(outputs[i].dims().begin() + 1, outputs[i].dims().end());
    }
    WriteOptions options = job.write;
    options.style = rows.style;
    KILN_ASSIGN_OR_RETURN(EncodedRows body, EncodeRows(options, rows.count, rows.others));
    record.set_escaped_cells(body.escaped_cells);
    encoded.pieces = std::move(body.pieces);
    return encoded;
  }

  void Deliver(int64_t number, absl::StatusOr<EncodedChunk> result) ABSL_LOCKS_EXCLUDED(mu_) {
    absl::MutexLock lock(&mu_);
    waiting_.emplace(number, std::move(result));
    if (std::exchange(appending_, true)) return;
    while (status_.ok() && waiting_.contains(appended_)) {
      auto next = waiting_.extract(appended_++);
      mu_.Unlock();
      const absl::Status status =
          next.mapped().ok() ? Append(*next.mapped()) : next.mapped().status();
      if (!status.ok()) Fail(status);
      mu_.Lock();
    }
    appending_ = false;
  }

  absl::Status Append(EncodedChunk& chunk) {
    if (open_ != nullptr && !open_->Admits(chunk)) KILN_RETURN_IF_ERROR(ClosePart());
    if (open_ == nullptr) open_ = std::make_unique<PartWriter>(job.output, job.write.format, disk);
    KILN_RETURN_IF_ERROR(open_->Append(chunk));
    progress.AddWritten(chunk.record);
    return chunk.ends_part ? ClosePart() : absl::OkStatus();
  }

  absl::Status ClosePart() ABSL_LOCKS_EXCLUDED(mu_) {
    KILN_RETURN_IF_ERROR(open_->Close());
    const auto has_room = [this] { return !status_.ok() || closed_files_ < kMaxUnsyncedFiles; };
    absl::MutexLock lock(&mu_, absl::Condition(&has_room));
    closed_files_ += open_->open_files();
    closed_.push_back(std::move(open_));
    return absl::OkStatus();
  }

  // None once the workers have ended.
  Parts AwaitClosedParts() ABSL_LOCKS_EXCLUDED(mu_) {
    const auto ready = [this] { return !closed_.empty() || working_ == 0; };
    absl::MutexLock lock(&mu_, absl::Condition(&ready));
    closed_files_ = 0;
    return std::exchange(closed_, {});
  }

  absl::Status Publish(const Parts& parts) {
    std::vector<stored::Part> records;
    for (const std::unique_ptr<PartWriter>& part : parts) {
      KILN_ASSIGN_OR_RETURN(records.emplace_back(), part->Sync());
      const JobInput& input = job.inputs[records.back().input()];
      if (records.back().ends_input() || input.files.size() <= kFewFiles) {
        KILN_RETURN_IF_ERROR(CheckUnchanged(input, *job.files));
      }
    }
    KILN_RETURN_IF_ERROR(folder.Publish(records));
    for (const std::unique_ptr<PartWriter>& part : parts) part->HandOn();
    for (const stored::Part& record : records) progress.AddDurable(record);
    on_parts();
    return absl::OkStatus();
  }

  const std::vector<int> seats_;
  const uint64_t plan_hash_ = HashOf(job.plan);
  std::atomic<bool> failed_ = false;

  absl::Mutex source_mu_;
  ChunkSource source_ ABSL_GUARDED_BY(source_mu_);
  int64_t taken_ ABSL_GUARDED_BY(source_mu_) = 0;

  std::unique_ptr<PartWriter> open_;  // Belongs to the thread that is appending.

  absl::Mutex mu_;
  absl::Status status_ ABSL_GUARDED_BY(mu_);
  int64_t working_ = 0;
  std::map<int64_t, absl::StatusOr<EncodedChunk>> waiting_ ABSL_GUARDED_BY(mu_);
  int64_t appended_ ABSL_GUARDED_BY(mu_) = 0;
  bool appending_ ABSL_GUARDED_BY(mu_) = false;
  Parts closed_ ABSL_GUARDED_BY(mu_);
  int64_t closed_files_ ABSL_GUARDED_BY(mu_) = 0;
};

}  // namespace

absl::Status RunPipeline(const PipelineContext& context, std::vector<Gap> gaps) {
  return Pipeline(context, std::move(gaps)).Run();
}

}  // namespace kiln
