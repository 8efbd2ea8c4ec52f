#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/engine/run_observer.h"
#include "server/jobs/disk.h"
#include "server/jobs/job_progress.h"
#include "server/jobs/job_setup.h"
#include "server/jobs/output_folder.h"

namespace kiln {

struct PipelineContext {
  const JobSetup& job;
  OutputFolder& folder;
  Disk& disk;
  JobProgress& progress;
  std::function<absl::Status()> interrupted;  // As in RunObserver, but required.
  std::function<void()> on_parts;             // Follows each time that parts have been published.
};

// Computes and publishes the parts for `gaps`, in order, with a thread for each core. After an
// error, the parts that were complete before it are still published.
absl::Status RunPipeline(const PipelineContext& context, std::vector<Gap> gaps);

}  // namespace kiln
