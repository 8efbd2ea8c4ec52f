// Only the batch size may come from a measurement. All else in a plan follows from it, the model
// and the first good row, so two jobs with the same batch size write the same files.
#include "server/jobs/planning.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/tensor_rows.h"
#include "server/engine/background.h"
#include "server/jobs/batch_runner.h"
#include "server/jobs/rejects.h"
#include "server/jobs/stamps.h"
#include "server/models/row_independence.h"

namespace kiln {
namespace {

// A chunk fits the L2 cache, is long enough to hide the cost of handing it out, and is short enough
// for a slow model's threads to end together.
constexpr int64_t kChunkBytes = 512 << 10;
constexpr int64_t kMaxChunkRows = 2048;
constexpr int64_t kMaxChunkBatches = 64;

// A crash loses the unfinished part, so a large model, which is likely to be slow, gets small ones.
constexpr int64_t kMinPartChunks = 8;
constexpr int64_t kMaxPartChunks = 256;
constexpr int64_t kPartChunksTimesModelBytes = int64_t{4} << 30;

constexpr int64_t kSampleRows = 16;
constexpr int64_t kMaxLeadingRejects = 10'000;
constexpr int64_t kUntunedBatch = 64;
constexpr int64_t kMaxTunedBatch = 1024;
constexpr int64_t kMaxTunedBytes = 4 << 20;
constexpr absl::Duration kMaxTunedTime = absl::Milliseconds(25);  // Of a batch that may yet grow.
constexpr absl::Duration kTrialTime = absl::Milliseconds(4);

int64_t FirstRowBytes(const Tensor& rows) {
  if (!rows.has_value()) return 0;
  const Tensor row = SliceRows(rows, 0, 1);
  int64_t bytes = row.bytes();
  for (int64_t i = 0; row.dtype() == DType::kString && i < row.size(); ++i) {
    bytes += std::ssize(row.StringAt(i));
  }
  return bytes;
}

int64_t FirstRowBytes(const Rows& rows, absl::Span<const Tensor> outputs) {
  int64_t bytes = 1;
  for (const Tensor& field : rows.fields) bytes += FirstRowBytes(field);
  for (const Tensor& output : outputs) bytes += FirstRowBytes(output);
  for (const Column& column : rows.others) {
    bytes += column.cells.empty() ? FirstRowBytes(column.values) : std::ssize(column.cells[0]);
  }
  return bytes;
}

int64_t PowerOfTwoAbove(int64_t n) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(n)); }
int64_t WholeBatches(int64_t rows, int64_t batch) { return rows / batch * batch; }

class Planner {
 public:
  Planner(JobSetup& job, const RunObserver& observer)
      : job_(job),
        model_(*job.model),
        plan_(job.plan),
        observer_(observer),
        roster_(model_.engine(), model_.devices()) {}

  absl::Status Plan(const stored::JobPlan& earlier) {
    const bool fits = PlanFits(earlier, job_);
    KILN_ASSIGN_OR_RETURN(int64_t batch, GivenBatch());
    if (batch == 0 && fits && !earlier.provisional()) batch = earlier.batch_size();
    plan_.set_recipe(job_.recipe);
    plan_.set_input_format(Name(job_.inputs[0].format));
    plan_.set_batch_size(batch > 0 ? batch : kSampleRows);
    KILN_RETURN_IF_ERROR(RunFirstBatch(/*batch_is_given=*/batch > 0));
    if (fits && !earlier.provisional() && (plan_.provisional() || SameFeeds(earlier))) {
      plan_ = earlier;
    } else {
      if (batch == 0) {
        KILN_ASSIGN_OR_RETURN(batch, Tune());
      }
      SetSizes(batch);
    }
    return loaded_ ? absl::OkStatus() : Load();
  }

 private:
  bool SameFeeds(const stored::JobPlan& other) const {
    return std::ranges::equal(plan_.fed(), other.fed());
  }

  absl::StatusOr<int64_t> GivenBatch() const {
    const int64_t fixed = model_.fixed_batch();
    const int64_t asked = job_.spec.batch_size();
    if (fixed > 0 && asked > 0 && asked != fixed) {
      return Invalid("--batch-size is %d, but the model takes exactly %d at a time", asked, fixed);
    }
    const int64_t batch = std::max(fixed, asked);
    if (const int64_t part = job_.spec.part_rows(); part > 0 && part < batch) {
      return Invalid("--part-rows: expected at least a batch, %d rows, got %d", batch, part);
    }
    return batch;
  }

  absl::Status Load() {
    loaded_ = true;
    if (plan_.provisional()) {
      for (const Field& field : model_.fields()) plan_.add_fed(field.name);
    }
    return model_.Load(std::vector(plan_.fed().begin(), plan_.fed().end()), observer_);
  }

  absl::Status LoadFor(const Rows& rows, bool batch_is_given) {
    std::vector<TensorType> types;
    for (size_t i = 0; i < rows.fields.size(); ++i) {
      if (!rows.fields[i].has_value()) continue;
      plan_.add_fed(model_.fields()[i].name);
      types.push_back(RowType(rows.fields[i]));
    }
    if (types.empty()) return Invalid("the input has a column for none of the model's inputs");
    KILN_RETURN_IF_ERROR(Load());
    if (batch_is_given && plan_.batch_size() == 1) return absl::OkStatus();
    const absl::Status independent =
        CheckRowsAreIndependent(model_.program(model_.devices()[0]), types);
    if (!absl::IsFailedPrecondition(independent)) return independent;
    plan_.set_mixes_rows(std::string(independent.message()));
    if (batch_is_given) return absl::OkStatus();
    return Annotate(independent, "give a --batch-size, since the results may depend on it");
  }

  // Reads on until some row has gone through the model.
  absl::Status RunFirstBatch(bool batch_is_given) {
    for (const JobInput& input : job_.inputs) {
      KILN_ASSIGN_OR_RETURN(const auto reader, OpenRows(input, job_.read, *job_.files));
      while (row_bytes_ == 0) {
        KILN_ASSIGN_OR_RETURN(const auto chunk, reader->Next(plan_.batch_size()));
        if (chunk == nullptr) break;
        is_tiny_ = chunk->size() < plan_.batch_size() && job_.inputs.size() == 1;
        KILN_ASSIGN_OR_RETURN(sample_, chunk->Parse());
        KILN_RETURN_IF_ERROR(RunSample(input, batch_is_given));
        if (row_bytes_ == 0 && rejects_ > kMaxLeadingRejects) return first_reject_;
      }
      if (row_bytes_ > 0) return absl::OkStatus();
    }
    plan_.set_provisional(!loaded_);
    return first_reject_;
  }

  absl::Status RunSample(const JobInput& input, bool batch_is_given) {
    const bool skips = job_.spec.skip_bad_rows();
    if (sample_.count > 0 && (skips || sample_.rejects.empty())) {
      if (!loaded_) KILN_RETURN_IF_ERROR(LoadFor(sample_, batch_is_given));
      // Later rows will fill the places of the rejects.
      if (!plan_.mixes_rows().empty() && !sample_.rejects.empty()) {
        KILN_ASSIGN_OR_RETURN(sample_, Repeated(plan_.batch_size()));
      }
      const auto outputs = NewRunner().Run(sample_, /*stop_at_reject=*/!skips);
      KILN_RETURN_IF_ERROR(Annotate(outputs.status(), input.name));
      if (!skips && !sample_.rejects.empty()) return BadRowError(input, sample_.rejects[0]);
      if (sample_.count > 0) return AcceptSample(*outputs);
    }
    if (sample_.rejects.empty()) return absl::OkStatus();
    const Reject& reject = sample_.rejects[0];
    if (!skips) return BadRowError(input, reject);
    rejects_ += std::ssize(sample_.rejects);
    first_reject_.Update(Invalid("found only bad rows, starting with row %d of %s: %s", reject.row,
                                 input.name, reject.reason));
    return absl::OkStatus();
  }

  // Fails if the output's format cannot hold the outputs.
  absl::Status AcceptSample(absl::Span<const Tensor> outputs) {
    row_bytes_ = FirstRowBytes(sample_, outputs);
    std::vector<Column> columns = sample_.others;
    for (size_t i = 0; i < outputs.size(); ++i) {
      columns.push_back({model_.outputs()[i], Column::Kind::kTensor, {}, outputs[i]});
    }
    return EncodeRows(job_.write, sample_.count, columns).status();
  }

  BatchRunner NewRunner() { return {model_, plan_, roster_, model_.devices()[0], observer_}; }

  // The sample's fields, over and over.
  absl::StatusOr<Rows> Repeated(int64_t count) const {
    Rows rows{.count = count, .fields = sample_.fields};
    for (int64_t i = 0; i < count; ++i) rows.numbers.push_back(sample_.numbers[i % sample_.count]);
    for (Tensor& field : rows.fields) {
      if (!field.has_value()) continue;
      KILN_ASSIGN_OR_RETURN(field, RepeatRows(field, count));
    }
    return rows;
  }

  // The least of a few, as other work on the machine only ever adds time.
  absl::StatusOr<absl::Duration> TimeBatch(int64_t size) {
    plan_.set_batch_size(size);
    KILN_ASSIGN_OR_RETURN(Rows rows, Repeated(size));
    BatchRunner runner = NewRunner();
    KILN_RETURN_IF_ERROR(runner.Run(rows, /*stop_at_reject=*/true).status());  // Compiles.
    absl::Duration least = absl::InfiniteDuration();
    absl::Duration total;
    for (int runs = 0; total < kTrialTime || (runs < 3 && total < kMaxTunedTime); ++runs) {
      const absl::Time start = absl::Now();
      KILN_RETURN_IF_ERROR(runner.Run(rows, /*stop_at_reject=*/true).status());
      const absl::Duration taken = absl::Now() - start;
      least = std::min(least, taken);
      total += taken;
    }
    return least;
  }

  // The smallest size that no larger one clearly beats.
  absl::StatusOr<int64_t> Tune() {
    int64_t limit = std::clamp(kMaxTunedBytes / (row_bytes_ + 1), kMinFreeBatch, kMaxTunedBatch);
    if (job_.spec.part_rows() > 0) limit = std::min(limit, job_.spec.part_rows());
    if (is_tiny_ || row_bytes_ == 0) return std::min(limit, kUntunedBatch);

    const BackgroundThread background(model_.engine(), model_.devices()[0]);
    int64_t best = limit < kSampleRows * 4 ? std::min(limit, kMinFreeBatch) : kSampleRows;
    absl::Duration best_per_row = absl::InfiniteDuration();
    for (int64_t size = best; size <= limit; size *= 4) {
      KILN_ASSIGN_OR_RETURN(const absl::Duration taken, TimeBatch(size));
      if (taken / size * 1.05 < best_per_row) {
        best = size;
        best_per_row = taken / size;
      }
      if (taken > kMaxTunedTime) break;
    }
    return best;
  }

  void SetSizes(int64_t batch) {
    const int64_t fit = kChunkBytes / PowerOfTwoAbove(row_bytes_);
    const int64_t chunk =
        batch * std::clamp<int64_t>(std::min(fit, kMaxChunkRows) / batch, 1, kMaxChunkBatches);
    const int64_t chunks =
        std::clamp(kPartChunksTimesModelBytes / PowerOfTwoAbove(job_.model_bytes), kMinPartChunks,
                   kMaxPartChunks);
    const int64_t asked = job_.spec.part_rows();
    plan_.set_batch_size(batch);
    plan_.set_chunk_rows(chunk);
    plan_.set_part_rows(asked > 0 ? WholeBatches(asked, batch) : chunk * chunks);
  }

  JobSetup& job_;
  JobModel& model_;
  stored::JobPlan& plan_;
  const RunObserver& observer_;
  DeviceRoster roster_;

  bool loaded_ = false;
  Rows sample_;
  bool is_tiny_ = false;   // The sample is all that there is.
  int64_t row_bytes_ = 0;  // 0 until a row has gone through the model.
  int64_t rejects_ = 0;
  absl::Status first_reject_;
};

}  // namespace

bool PlanFits(const stored::JobPlan& plan, const JobSetup& job) {
  const int64_t batch = job.spec.batch_size();
  const int64_t part = job.spec.part_rows();
  return plan.batch_size() > 0 && plan.recipe() == job.recipe &&
         (batch == 0 || batch == plan.batch_size()) &&
         (part == 0 || WholeBatches(part, plan.batch_size()) == plan.part_rows());
}

absl::Status PlanJob(Engine& engine, const stored::JobPlan& earlier, FirstBatch first_batch,
                     const RunObserver& observer, JobSetup& job) {
  KILN_ASSIGN_OR_RETURN(job.model, JobModel::Import(engine, job.spec));
  job.read.fields = job.model->fields();
  if (first_batch == FirstBatch::kTrust && PlanFits(earlier, job) && !earlier.provisional()) {
    job.plan = earlier;
    KILN_RETURN_IF_ERROR(
        job.model->Load(std::vector(earlier.fed().begin(), earlier.fed().end()), observer));
  } else {
    job.plan.Clear();
    KILN_RETURN_IF_ERROR(Planner(job, observer).Plan(earlier));
  }
  KILN_ASSIGN_OR_RETURN(const Stamped now, StampFiles(job.model_files, *job.files));
  if (now.stamp == job.model_stamp) return absl::OkStatus();
  return absl::AbortedError(absl::StrCat(job.spec.model(), " changed while it was being loaded"));
}

}  // namespace kiln
