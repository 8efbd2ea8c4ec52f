#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "formats/rows/rows.h"
#include "proto/job_record.pb.h"
#include "server/jobs/job_model.h"

namespace kiln {

// The smallest batch that a job runs by choice. A Squeeze that names no axes takes away that of a
// lone row, and what follows then works on the wrong axes.
inline constexpr int64_t kMinFreeBatch = 2;

// What each device of a job has done, and which of them have failed. Thread-safe.
class DeviceRoster {
 public:
  DeviceRoster(const Engine& engine, std::vector<int> devices);

  void Count(int device, int64_t rows) { entries_[device].rows.fetch_add(rows); }
  bool is_retired(int device) const { return entries_[device].retired; }
  // Keeps the first reason.
  void Retire(int device, const absl::Status& reason);
  // One that has not failed, or else the last one's reason.
  absl::StatusOr<int> Substitute() const;

  void Report(v1::JobStatus& status) const;

 private:
  struct alignas(64) Entry {
    std::atomic<int64_t> rows = 0;
    std::atomic<bool> retired = false;
    absl::Status reason;  // Guarded by mu_.
  };

  const Engine& engine_;
  const std::vector<int> devices_;
  mutable absl::Mutex mu_;
  std::vector<Entry> entries_;  // By the engine's device.
  absl::Status last_reason_ ABSL_GUARDED_BY(mu_);
};

// Runs a model on the batches of a chunk. Which batches those are depends on the rows and the plan
// alone. For one thread.
class BatchRunner {
 public:
  BatchRunner(const JobModel& model, const stored::JobPlan& plan, DeviceRoster& roster, int device,
              const RunObserver& observer);

  // Gives a tensor for each of the model's outputs, or none if no row is left. The rows that the
  // model refuses become rejects. If the device fails, this and later calls use another.
  absl::StatusOr<std::vector<Tensor>> Run(Rows& rows, bool stop_at_reject);

 private:
  absl::Status RunHalving(const Rows& rows, int64_t first, int64_t count, bool stop_at_reject);
  int64_t PaddedSize(int64_t count) const;
  absl::Status CheckPaddingIsIdle(int64_t count);
  absl::Status Feed(const Rows& rows, int64_t first, int64_t count, int64_t padded);
  absl::Status RunOnAnyDevice();
  absl::Status Collect(int64_t count, int64_t padded);

  const JobModel& model_;
  const stored::JobPlan& plan_;
  DeviceRoster& roster_;
  int device_;
  RunObserver observer_;

  std::vector<Tensor> feeds_;
  std::vector<Tensor> fetched_;
  std::vector<std::vector<Tensor>> pieces_;  // By output, for the chunk so far.
  std::vector<Reject> refused_;              // With positions in the chunk for rows.
};

}  // namespace kiln
