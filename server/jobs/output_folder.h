// A job's parts on the disk, and how they are kept in step with their records.
//
// A file is written and synced under a hidden name, recorded, and only then given its proper name.
// So every visible file of ours has a record, and a file without one is never touched. A recorded
// file is under one of its two names, or else its part is done again.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/job_record.pb.h"
#include "server/jobs/disk.h"
#include "server/jobs/job_setup.h"
#include "server/jobs/job_store.h"

namespace kiln {

// Without a slash at its end. The folder need not exist.
absl::StatusOr<std::filesystem::path> ResolveOutput(const std::string& path,
                                                    const FileAccess& files);

// Whether `path` has a name that a job with this output folder gives its files.
bool IsJobOutput(const std::filesystem::path& output, const std::filesystem::path& path);

// Relative to the output folder.
std::string ProperName(const stored::Part& part, const stored::Part::File& file);
std::string NewDraftName();

uint64_t HashOf(const stored::JobPlan& plan);

// Rows of one input that no part covers yet.
struct Gap {
  int64_t input;
  stored::Place begin;
  std::optional<int64_t> end;  // In rows. By default, the input's.
};

// What a folder holds, and what it lacks.
struct Survey {
  struct Kept {
    stored::Part part;  // As recorded.
    int64_t input;      // The number that its input has now.
    bool in_place;      // Whether its files have the names that go with that.
  };

  std::vector<Kept> kept;  // In order.
  std::vector<stored::Part> stale;
  std::vector<Gap> gaps;
  bool marked = false;  // It has _SUCCESS.

  bool keeps_all() const;
  bool is_complete() const { return marked && gaps.empty() && keeps_all(); }
};

// Not thread-safe. The arguments must outlive it.
class OutputFolder {
 public:
  OutputFolder(const JobSetup& job, std::string id, JobStore& store, Disk& disk)
      : job_(job), id_(std::move(id)), store_(store), disk_(disk) {}

  // Changes nothing. Fails if the folder has parts that are not this job's.
  absl::StatusOr<Survey> Inspect() const;

  // Makes and locks the folder, and leaves only the parts that are kept, under their right names.
  absl::StatusOr<Survey> Open();

  // Records parts whose drafts are synced, and names their files.
  absl::Status Publish(absl::Span<const stored::Part> parts);

  absl::Status MarkSuccess();

 private:
  bool IsAt(const std::string& name, const stored::Part::File& file) const;
  absl::Status RefuseStrangers(absl::Span<const stored::Part> parts) const;
  absl::Status RemoveStale(const Survey& survey);
  absl::Status SetAside(const std::filesystem::path& path, const stored::Part::File& file);
  absl::Status Renumber(Survey& survey);
  absl::Status RemoveDrafts();
  absl::Status RefuseTakenNames(absl::Span<const stored::Part> parts) const;
  absl::Status Reveal(absl::Span<const stored::Part> parts);
  absl::Status Sync();

  const JobSetup& job_;
  const std::string id_;
  JobStore& store_;
  Disk& disk_;
  OpenFile lock_;
};

}  // namespace kiln
