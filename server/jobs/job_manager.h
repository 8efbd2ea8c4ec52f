#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/file_access.h"
#include "base/tensor.h"
#include "proto/job.pb.h"
#include "server/engine/engine.h"

namespace kiln {

class Disk;

struct JobManagerOptions {
  std::string state_dir;  // Made if it is missing. One process at a time may use it.
  FileAccess files;       // Bounds every path of every job, the model's too.
  bool resume_unfinished = true;
  // How long a job that found the disk full waits. It doubles each time, up to 16 times this.
  absl::Duration retry_delay = absl::Seconds(1);
  Disk* disk = nullptr;  // By default, the real one. It must outlive the manager.
};

struct ResultRows {
  int64_t offset;  // Of the first row.
  int64_t count;
  std::vector<std::pair<std::string, Tensor>> columns;
};

bool HasEnded(const v1::JobStatus& job);

// Keeps jobs in a state folder and runs them, one at a time in the order that they were queued.
// proto/jobs_service.proto describes each method. Thread-safe. The engine must outlive it.
class JobManager {
 public:
  static absl::StatusOr<std::unique_ptr<JobManager>> Open(Engine& engine,
                                                          JobManagerOptions options);
  // Stops the work promptly. Unfinished jobs stay so, for the next Open to resume.
  virtual ~JobManager() = default;

  virtual absl::StatusOr<v1::JobStatus> Submit(const v1::JobSpec& spec) = 0;
  virtual std::vector<v1::JobStatus> List() const = 0;
  // Waits up to `patience` for the job to end, and gives its status then.
  virtual absl::StatusOr<v1::JobStatus> Get(const std::string& id,
                                            absl::Duration patience = {}) const = 0;
  virtual absl::StatusOr<v1::JobStatus> Cancel(const std::string& id) = 0;
  virtual absl::StatusOr<v1::JobStatus> Resume(const std::string& id) = 0;
  // An error from either callback ends the call with it. `interrupted` is polled while it waits.
  virtual absl::Status Results(const std::string& id, int64_t offset,
                               const std::function<absl::Status(ResultRows)>& on_rows,
                               const std::function<absl::Status()>& interrupted) const = 0;
};

}  // namespace kiln
