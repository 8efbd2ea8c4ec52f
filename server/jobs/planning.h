// Decides how a job's input is cut: into batches for the model, chunks for threads, and parts.
#pragma once

#include "absl/status/status.h"
#include "proto/job_record.pb.h"
#include "server/engine/engine.h"
#include "server/engine/run_observer.h"
#include "server/jobs/job_setup.h"

namespace kiln {

// Whether `plan` was made for this model and these options.
bool PlanFits(const stored::JobPlan& plan, const JobSetup& job);

enum class FirstBatch : bool { kTrust, kCheck };

// Loads the model and gives `job` its plan, which is `earlier` if that fits. To make a new one, or
// if asked to, it reads and runs the first batch.
absl::Status PlanJob(Engine& engine, const stored::JobPlan& earlier, FirstBatch first_batch,
                     const RunObserver& observer, JobSetup& job);

}  // namespace kiln
