#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "base/file_access.h"
#include "proto/job_record.pb.h"
#include "server/jobs/job_manager.h"
#include "server/jobs/job_store.h"

namespace kiln {

// Reads a job's finished parts back, in order. Not thread-safe.
class ResultReader {
 public:
  using Sink = std::function<absl::Status(ResultRows)>;

  ResultReader(JobStore& store, const FileAccess& files, int64_t offset, Sink sink)
      : store_(store), files_(files), offset_(offset), sink_(std::move(sink)) {}

  // Goes on as far as parts follow one another, and says whether none is recorded beyond that.
  absl::StatusOr<bool> CatchUp(const stored::JobRecord& job);

 private:
  bool IsNext(const stored::Part& part) const;
  // Says whether the part's files are in place.
  absl::StatusOr<bool> Read(const v1::JobSpec& spec, const stored::Part& part);

  JobStore& store_;
  const FileAccess& files_;
  const int64_t offset_;
  const Sink sink_;
  std::optional<stored::Part> last_;
  int64_t rows_ = 0;  // Up to the end of that part.
};

}  // namespace kiln
