#include "server/rpc/jobs_service.h"

#include <string>
#include <utility>

#include "base/status.h"
#include "proto/jobs_service.grpc.pb.h"
#include "proto/tensor_codec.h"
#include "server/jobs/job_manager.h"
#include "server/rpc/call.h"

namespace kiln {
namespace {

using grpc::ServerContext;
using v1::JobStatus;

constexpr absl::Duration kWatchInterval = absl::Milliseconds(250);

bool IsOver(const JobStatus& job) {
  return job.state() == JobStatus::SUCCEEDED || job.state() == JobStatus::FAILED ||
         job.state() == JobStatus::CANCELLED;
}

absl::Status Reply(absl::StatusOr<JobStatus> job, JobStatus& response) {
  KILN_ASSIGN_OR_RETURN(response, std::move(job));
  return absl::OkStatus();
}

template <typename Message>
absl::Status Send(grpc::ServerWriter<Message>& writer, const Message& message) {
  return writer.Write(message) ? absl::OkStatus() : absl::CancelledError("the call was cancelled");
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

class JobsService final : public v1::Jobs::Service {
 public:
  JobsService(std::unique_ptr<JobManager> jobs, Metrics& metrics)
      : jobs_(std::move(jobs)), metrics_(metrics) {}

  grpc::Status Submit(ServerContext*, const v1::JobSpec* spec, JobStatus* response) override {
    return Handle("SubmitJob", [&] { return Reply(jobs_->Submit(*spec), *response); });
  }

  grpc::Status List(ServerContext*, const v1::ListJobsRequest*,
                    v1::ListJobsResponse* response) override {
    return Handle("ListJobs", [&] {
      for (JobStatus& job : jobs_->List()) *response->add_jobs() = std::move(job);
      return absl::OkStatus();
    });
  }

  grpc::Status Get(ServerContext*, const v1::JobRef* job, JobStatus* response) override {
    return Handle("GetJob", [&] { return Reply(jobs_->Get(job->id()), *response); });
  }

  grpc::Status Watch(ServerContext*, const v1::JobRef* job,
                     grpc::ServerWriter<JobStatus>* writer) override {
    return Handle("WatchJob", [&]() -> absl::Status {
      for (absl::Duration patience;; patience = kWatchInterval) {
        KILN_ASSIGN_OR_RETURN(const JobStatus status, jobs_->Get(job->id(), patience));
        KILN_RETURN_IF_ERROR(Send(*writer, status));
        if (IsOver(status)) return absl::OkStatus();
      }
    });
  }

  grpc::Status Cancel(ServerContext*, const v1::JobRef* job, JobStatus* response) override {
    return Handle("CancelJob", [&] { return Reply(jobs_->Cancel(job->id()), *response); });
  }

  grpc::Status Resume(ServerContext*, const v1::JobRef* job, JobStatus* response) override {
    return Handle("ResumeJob", [&] { return Reply(jobs_->Resume(job->id()), *response); });
  }

  grpc::Status Results(ServerContext* context, const v1::JobResultsRequest* request,
                       grpc::ServerWriter<v1::JobRows>* writer) override {
    return Handle("JobResults", [&] {
      CallWatch watch(*context);
      return jobs_->Results(
          request->id(), request->offset(),
          [&](const ResultRows& rows) { return Send(*writer, Encode(rows)); },
          [&] { return watch.Check(); });
    });
  }

 private:
  grpc::Status Handle(absl::string_view method, absl::FunctionRef<absl::Status()> body) {
    return Serve(metrics_, method, [&] {
      if (jobs_ != nullptr) return body();
      return absl::FailedPreconditionError("this kilnd runs no jobs: start it with --state-dir");
    });
  }

  const std::unique_ptr<JobManager> jobs_;  // May be null.
  Metrics& metrics_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<grpc::Service>> NewJobsService(Engine& engine, Metrics& metrics,
                                                              const std::string& state_dir) {
  if (state_dir.empty()) return std::make_unique<JobsService>(nullptr, metrics);
  if (engine.files().Resolve(state_dir, FileAccess::kWrite).ok()) {
    return Invalid(
        "--state-dir %s is under a folder given to --allow-files, where any client could overwrite "
        "it: choose a folder outside those",
        state_dir);
  }
  KILN_ASSIGN_OR_RETURN(
      std::unique_ptr<JobManager> jobs,
      JobManager::Open(engine, {.state_dir = state_dir, .files = engine.files()}));
  return std::make_unique<JobsService>(std::move(jobs), metrics);
}

}  // namespace kiln
