// A job's spec, checked and looked up on the disk.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/file_access.h"
#include "formats/rows/row_reader.h"
#include "formats/rows/row_writer.h"
#include "proto/job_record.pb.h"
#include "server/jobs/job_model.h"

namespace kiln {

struct JobInput : RowInput {
  uint64_t stamp;
  int64_t bytes;
};

struct JobSetup {
  v1::JobSpec spec;
  const FileAccess* files;
  std::filesystem::path output;  // Resolved.
  std::vector<JobInput> inputs;
  ReadOptions read;  // Its fields come with the model.
  WriteOptions write;
  std::vector<std::string> model_files;
  uint64_t model_stamp;
  int64_t model_bytes;
  uint64_t recipe;  // As in JobPlan.

  // These are set by PlanJob.
  std::unique_ptr<JobModel> model;
  stored::JobPlan plan;
};

// What can be told without looking at the disk.
absl::Status CheckJobSpec(const v1::JobSpec& spec);

// For a spec that passed that. Checks the rest, finds the inputs, and stamps them and the model.
// `earlier` is the plan that the job had, if any. `files` must outlive the result.
absl::StatusOr<JobSetup> SetUpJob(Engine& engine, const v1::JobSpec& spec, const FileAccess& files,
                                  const stored::JobPlan& earlier);

// Fails if `input` is no longer as it was found.
absl::Status CheckUnchanged(const JobInput& input, const FileAccess& files);

}  // namespace kiln
