// The C++ client of kilnd's batch jobs. proto/jobs_service.proto describes each call.
#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "client/client.h"
#include "proto/job.pb.h"

namespace kiln::client {

struct JobRows {
  int64_t offset = 0;  // Of the first row.
  int64_t count = 0;
  std::vector<std::pair<std::string, Tensor>> columns;  // The first axis of each is the rows.
};

// Every call is safe to repeat, and is repeated when its connection breaks. So a call outlasts a
// restart of the daemon that takes less than `connect_timeout`. Thread-safe. Copies share the
// connection.
class JobsClient {
 public:
  explicit JobsClient(const std::string& address, const ClientOptions& options = {});

  // The paths are the daemon's, and absolute.
  absl::StatusOr<v1::JobStatus> Submit(const v1::JobSpec& spec) const;
  absl::StatusOr<std::vector<v1::JobStatus>> List() const;
  absl::StatusOr<v1::JobStatus> Get(const std::string& id) const;
  absl::StatusOr<v1::JobStatus> Cancel(const std::string& id) const;
  absl::StatusOr<v1::JobStatus> Resume(const std::string& id) const;

  // Reports a few times a second until the job has ended, and gives its last status, which may be
  // FAILED or CANCELLED. `stop` ends the call, and not the job.
  absl::StatusOr<v1::JobStatus> Watch(const std::string& id,
                                      absl::FunctionRef<void(const v1::JobStatus&)> on_status,
                                      std::stop_token stop = {}) const;

  // Hands over each row of output from `offset` on, once and in order, as parts are finished. OK
  // means that the job has succeeded and that all have come. An error from `on_rows` ends the call
  // with it.
  absl::Status Results(const std::string& id, int64_t offset,
                       absl::FunctionRef<absl::Status(JobRows)> on_rows,
                       std::stop_token stop = {}) const;

 private:
  std::shared_ptr<const Connection> connection_;
};

}  // namespace kiln::client
