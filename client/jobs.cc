#include "client/jobs.h"

#include "base/status.h"
#include "client/connection.h"
#include "proto/jobs_service.grpc.pb.h"
#include "proto/tensor_codec.h"

namespace kiln::client {
namespace {

using Stub = v1::Jobs::Stub;

template <typename Request, typename Response>
using UnaryMethod = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

template <typename Request, typename Response>
using StreamMethod = std::unique_ptr<grpc::ClientReader<Response>> (Stub::*)(grpc::ClientContext*,
                                                                             const Request&);

template <typename Request, typename Response>
absl::StatusOr<Response> Call(const Connection& connection, UnaryMethod<Request, Response> method,
                              const Request& request) {
  Stub stub(connection.channel());
  for (int retries = 0;; ++retries) {
    KILN_RETURN_IF_ERROR(connection.AwaitReady({}));
    CallContext context(connection);
    Response response;
    const absl::Status status = connection.Convert((stub.*method)(&context, request, &response));
    if (status.ok()) return response;
    if (!absl::IsUnavailable(status) || retries >= connection.options().max_retries) return status;
  }
}

// After a break it sends `request` as that then is, so `consume` can move it on.
template <typename Request, typename Response, typename Consume>
absl::Status Stream(const Connection& connection, StreamMethod<Request, Response> method,
                    const Request& request, const Patience& patience, Consume consume) {
  Stub stub(connection.channel());
  for (int retries = 0;; ++retries) {
    KILN_RETURN_IF_ERROR(connection.AwaitReady(patience));
    CallContext context(connection, patience);
    const auto reader = (stub.*method)(&context, request);
    absl::Status consumed;
    // gRPC withholds the status while there are responses to read.
    for (Response response; reader->Read(&response); retries = 0) {
      if (consumed.ok()) consumed = consume(response);
      if (!consumed.ok()) context.TryCancel();
    }
    absl::Status status = connection.Convert(reader->Finish());
    KILN_RETURN_IF_ERROR(consumed);
    if (!absl::IsUnavailable(status) || retries >= connection.options().max_retries) return status;
  }
}

v1::JobRef Ref(const std::string& id) {
  v1::JobRef job;
  job.set_id(id);
  return job;
}

absl::StatusOr<JobRows> Decode(v1::JobRows& message) {
  JobRows rows{.offset = message.offset(), .count = message.count()};
  TensorDecoder decoder;
  for (v1::JobRows::Column& column : *message.mutable_columns()) {
    KILN_ASSIGN_OR_RETURN(Tensor values, decoder.Decode(std::move(*column.mutable_values())));
    rows.columns.emplace_back(column.name(), std::move(values));
  }
  return rows;
}

}  // namespace

JobsClient::JobsClient(const std::string& address, const ClientOptions& options)
    : connection_(std::make_shared<Connection>(address, options)) {}

absl::StatusOr<v1::JobStatus> JobsClient::Submit(const v1::JobSpec& spec) const {
  return Call(*connection_, &Stub::Submit, spec);
}

absl::StatusOr<std::vector<v1::JobStatus>> JobsClient::List() const {
  KILN_ASSIGN_OR_RETURN(const auto list, Call(*connection_, &Stub::List, v1::ListJobsRequest()));
  return std::vector(list.jobs().begin(), list.jobs().end());
}

absl::StatusOr<v1::JobStatus> JobsClient::Get(const std::string& id) const {
  return Call(*connection_, &Stub::Get, Ref(id));
}

absl::StatusOr<v1::JobStatus> JobsClient::Cancel(const std::string& id) const {
  return Call(*connection_, &Stub::Cancel, Ref(id));
}

absl::StatusOr<v1::JobStatus> JobsClient::Resume(const std::string& id) const {
  return Call(*connection_, &Stub::Resume, Ref(id));
}

absl::StatusOr<v1::JobStatus> JobsClient::Watch(
    const std::string& id, absl::FunctionRef<void(const v1::JobStatus&)> on_status,
    std::stop_token stop) const {
  v1::JobStatus last;
  const auto report = [&](const v1::JobStatus& status) {
    last = status;
    on_status(status);
    return absl::OkStatus();
  };
  KILN_RETURN_IF_ERROR(
      Stream(*connection_, &Stub::Watch, Ref(id), {.stop = std::move(stop)}, report));
  return last;
}

absl::Status JobsClient::Results(const std::string& id, int64_t offset,
                                 absl::FunctionRef<absl::Status(JobRows)> on_rows,
                                 std::stop_token stop) const {
  v1::JobResultsRequest request;
  request.set_id(id);
  request.set_offset(offset);
  const auto deliver = [&](v1::JobRows& message) -> absl::Status {
    KILN_ASSIGN_OR_RETURN(JobRows rows, Decode(message));
    request.set_offset(rows.offset + rows.count);
    return on_rows(std::move(rows));
  };
  return Stream(*connection_, &Stub::Results, request, {.stop = std::move(stop)}, deliver);
}

}  // namespace kiln::client
