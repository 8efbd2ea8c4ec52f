#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/types/span.h"
#include "proto/job_record.pb.h"
#include "server/jobs/disk.h"

struct sqlite3;

namespace kiln {

// The database of a state folder. A change is atomic, and on the disk when its call returns.
// Thread-safe.
class JobStore {
 public:
  // Makes or migrates the database. Fails if it is of a later version, or another process has it.
  static absl::StatusOr<std::unique_ptr<JobStore>> Open(const std::filesystem::path& folder,
                                                        Disk& disk);
  JobStore(const JobStore&) = delete;
  JobStore& operator=(const JobStore&) = delete;
  ~JobStore();

  absl::StatusOr<std::vector<stored::JobRecord>> Jobs();  // Oldest first.
  absl::Status Save(const stored::JobRecord& job);

  // Up to `limit` parts in order, from the given row of the given input on.
  absl::StatusOr<std::vector<stored::Part>> Parts(
      const std::string& job, int64_t input = 0, int64_t row = 0,
      int64_t limit = std::numeric_limits<int64_t>::max());
  absl::Status ReplaceParts(const std::string& job, absl::Span<const stored::Part> removed,
                            absl::Span<const stored::Part> added);

 private:
  JobStore(std::string path, OpenFile lock, Disk& disk)
      : path_(std::move(path)), lock_(std::move(lock)), disk_(disk) {}

  absl::Status Migrate();
  absl::Status Transact(absl::FunctionRef<absl::Status()> statements) ABSL_LOCKS_EXCLUDED(mu_);

  const std::string path_;
  const OpenFile lock_;
  Disk& disk_;
  absl::Mutex mu_;  // Keeps reads out of the middle of a transaction.
  sqlite3* database_ = nullptr;
};

}  // namespace kiln
