#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "proto/job_record.pb.h"
#include "server/jobs/batch_runner.h"
#include "server/jobs/job_setup.h"
#include "server/jobs/output_folder.h"

namespace kiln {

// Sets the totals of `status` to those of `parts`.
void Recount(absl::Span<const stored::Part> parts, v1::JobStatus& status);

// How far one run of a job is. Thread-safe.
class JobProgress {
 public:
  enum Stage : uint8_t { kReading, kParsing, kComputing, kWriting, kNumStages };

  // Starts the clock, with the parts that `survey` keeps.
  JobProgress(const Engine& engine, const JobSetup& job, const Survey& survey);

  DeviceRoster& devices() { return devices_; }
  void Spend(Stage stage, absl::Duration time) { nanos_[stage] += absl::ToInt64Nanoseconds(time); }
  void AddWritten(const stored::Part& chunk) ABSL_LOCKS_EXCLUDED(mu_);
  void AddDurable(const stored::Part& part) ABSL_LOCKS_EXCLUDED(mu_);

  // Sets every figure. Once the run has `ended`, only finished parts count.
  void Report(bool ended, v1::JobStatus& status) const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  double ShareOf(const stored::Part& part, int64_t input) const;

  const absl::Time start_;
  std::vector<double> weights_;  // Each input's share of all the bytes.
  double reused_fraction_ = 0;
  DeviceRoster devices_;
  std::array<std::atomic<int64_t>, kNumStages> nanos_{};

  mutable absl::Mutex mu_;
  v1::JobStatus durable_ ABSL_GUARDED_BY(mu_);        // The totals of finished parts.
  double written_fraction_ ABSL_GUARDED_BY(mu_) = 0;  // In this run.
};

}  // namespace kiln
