#include <functional>
#include <string>
#include <utility>

#include "base/status.h"
#include "proto/jobs_service.pb.h"
#include "proto/tensor_codec.h"
#include "server/jobs/job_manager.h"
#include "server/rpc/router.h"
#include "server/rpc/services.h"

namespace kiln {
namespace {

using v1::JobStatus;

constexpr absl::Duration kWatchInterval = absl::Milliseconds(250);

absl::Status Reply(Call& call, const absl::StatusOr<JobStatus>& job) {
  return job.ok() ? call.WriteLast(*job) : job.status();
}

v1::JobRows Encode(const ResultRows& rows) {
  v1::JobRows message;
  message.set_offset(rows.offset);
  message.set_count(rows.count);
  for (const auto& [name, values] : rows.columns) {
    v1::JobRows::Column& column = *message.add_columns();
    column.set_name(name);
    EncodeTensor(values, *column.mutable_values());
  }
  return message;
}

absl::Status Submit(JobManager& jobs, Call& call, const v1::JobSpec& spec) {
  return Reply(call, jobs.Submit(spec));
}

absl::Status List(JobManager& jobs, Call& call, const v1::ListJobsRequest& /*request*/) {
  v1::ListJobsResponse response;
  for (JobStatus& job : jobs.List()) *response.add_jobs() = std::move(job);
  return call.WriteLast(response);
}

absl::Status Get(JobManager& jobs, Call& call, const v1::JobRef& job) {
  return Reply(call, jobs.Get(job.id()));
}

absl::Status Watch(JobManager& jobs, Call& call, const v1::JobRef& job) {
  for (absl::Duration patience;; patience = kWatchInterval) {
    KILN_ASSIGN_OR_RETURN(const JobStatus status, jobs.Get(job.id(), patience));
    KILN_RETURN_IF_ERROR(call.Write(status));
    if (HasEnded(status)) return absl::OkStatus();
  }
}

absl::Status Cancel(JobManager& jobs, Call& call, const v1::JobRef& job) {
  return Reply(call, jobs.Cancel(job.id()));
}

absl::Status Resume(JobManager& jobs, Call& call, const v1::JobRef& job) {
  return Reply(call, jobs.Resume(job.id()));
}

absl::Status Results(JobManager& jobs, Call& call, const v1::JobResultsRequest& request) {
  return jobs.Results(
      request.id(), request.offset(),
      [&](const ResultRows& rows) { return call.Write(Encode(rows)); },
      [&] { return call.Check(); });
}

template <typename In>
void Add(Router& router, JobManager* jobs, const std::string& rpc, const char* name,
         absl::Status (*handle)(JobManager&, Call&, const In&)) {
  router.AddDownload<In>(
      "kiln.v1.Jobs/" + rpc, {name, Role::kSubmit, kTakesGraphs}, [=](Call& call, const In& in) {
        if (jobs != nullptr) return handle(*jobs, call, in);
        return absl::FailedPreconditionError("this kilnd runs no jobs: start it with --state-dir");
      });
}

}  // namespace

void AddJobsService(Router& router, JobManager* jobs) {
  Add(router, jobs, "Submit", "SubmitJob", Submit);
  Add(router, jobs, "List", "ListJobs", List);
  Add(router, jobs, "Get", "GetJob", Get);
  Add(router, jobs, "Watch", "WatchJob", Watch);
  Add(router, jobs, "Cancel", "CancelJob", Cancel);
  Add(router, jobs, "Resume", "ResumeJob", Resume);
  Add(router, jobs, "Results", "JobResults", Results);
}

}  // namespace kiln
