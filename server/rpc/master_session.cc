#include "server/rpc/master_session.h"

#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/import/graph_def.h"
#include "proto/streaming/splice.h"
#include "proto/tensor_codec.h"
#include "server/gate/errors.h"
#include "server/rpc/handle.h"
#include "server/rpc/run_metadata.h"

namespace kiln {
namespace {

absl::Status UnknownCallable(int64_t handle) {
  return Invalid("the session has no callable %d", handle);
}

// Protobuf cannot write a message of 2 GiB, and a response holds a little beside its tensors. One
// tensor may be fetched many times, and its strings are copied for each.
absl::Status ChargeResponse(const std::vector<Tensor>& results, Request& call) {
  constexpr int64_t kMaxBytes = std::numeric_limits<int32_t>::max() - (int64_t{1} << 20);
  constexpr int64_t kHeadBytes = 32;
  constexpr int64_t kBytesPerAxis = 12;
  int64_t bytes = 0;
  for (const Tensor& result : results) {
    const int64_t head = kHeadBytes + kBytesPerAxis * result.rank();
    const int64_t content = TensorContentBytes(result);
    bytes += head + content;
    if (bytes > kMaxBytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the fetches take at least ", bytes,
                       " bytes, and TensorFlow's protocol carries under 2 GiB a step"));
    }
    KILN_RETURN_IF_ERROR(call.memory.Add(head + (result.dtype() == DType::kString ? content : 0)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> DecodeFeeds(const std::vector<std::string>& names,
                                                absl::Span<proto::TensorProto* const> feeds) {
  if (feeds.size() != names.size())
    return Invalid("expected %d feeds, got %d", names.size(), feeds.size());
  TensorDecoder decoder;
  std::vector<Tensor> values;
  for (size_t i = 0; i < feeds.size(); ++i) {
    absl::StatusOr<Tensor> value = decoder.Decode(std::move(*feeds[i]));
    if (!value.ok()) return Annotate(value.status(), "feed \"" + names[i] + "\"");
    values.push_back(*std::move(value));
  }
  return values;
}

}  // namespace

MasterSession::MasterSession(Engine& engine, OpGraph graph, proto::ConfigProto config)
    : engine_(engine),
      config_(std::move(config)),
      session_(engine, std::make_shared<const OpGraph>(std::move(graph)),
               engine.NewSessionState(config_.isolate_session_state())) {}

absl::StatusOr<int64_t> MasterSession::Extend(
    proto::GraphDef&& nodes, int64_t current_version,
    absl::FunctionRef<absl::Status(const OpGraph&)> admit) {
  absl::MutexLock lock(&extend_mu_);
  if (current_version != version_) {
    return absl::AbortedError(
        absl::StrCat("expected graph version ", version_, ", got ", current_version));
  }
  KILN_ASSIGN_OR_RETURN(OpGraph extended, ImportGraphDef(std::move(nodes), *graph()));
  KILN_RETURN_IF_ERROR(admit(extended));
  session_.Extend(std::make_shared<const OpGraph>(std::move(extended)));
  return ++version_;
}

absl::StatusOr<absl::Cord> MasterSession::RunStep(proto::RunStepRequest& request, Request& call) {
  std::vector<std::string> names;
  std::vector<proto::TensorProto*> feeds;
  for (proto::NamedTensorProto& feed : *request.mutable_feed()) {
    names.push_back(feed.name());
    feeds.push_back(feed.mutable_tensor());
  }
  proto::RunStepResponse response;
  std::vector<Tensor> results;
  if (request.partial_run_handle().empty()) {
    KILN_ASSIGN_OR_RETURN(const Callable callable,
                          Prepare(std::move(names), request.fetch(), request.target(),
                                  request.options(), &call.times));
    KILN_ASSIGN_OR_RETURN(results, Run(callable, feeds, call, *response.mutable_metadata()));
  } else {
    KILN_ASSIGN_OR_RETURN(results, ContinuePartialRun(request, names, feeds, call));
  }
  absl::Cord message = Serialized(response);
  for (int i = 0; i < request.fetch_size(); ++i) {
    using Named = proto::NamedTensorProto;
    absl::Cord result = WithField({}, Named::kNameFieldNumber, absl::Cord(request.fetch(i)));
    result = WithField(std::move(result), Named::kTensorFieldNumber, TensorCord(results[i]));
    message = WithField(std::move(message), proto::RunStepResponse::kTensorFieldNumber,
                        std::move(result));
  }
  return message;
}

absl::StatusOr<std::string> MasterSession::SetUpPartialRun(
    const proto::PartialRunSetupRequest& request) {
  const ProgramSpec spec{.feeds = {request.feed().begin(), request.feed().end()},
                         .fetches = {request.fetch().begin(), request.fetch().end()},
                         .targets = {request.target().begin(), request.target().end()},
                         .soft_placement = config_.allow_soft_placement(),
                         .late_feeds = true};
  KILN_ASSIGN_OR_RETURN(std::shared_ptr<const Program> program, session_.Prepare(spec));
  absl::MutexLock lock(&mu_);
  if (partial_runs_.size() == kMaxPartialRuns) {
    return absl::ResourceExhaustedError(absl::StrCat("the session has reached its limit of ",
                                                     kMaxPartialRuns, " unfinished partial runs"));
  }
  const std::string handle = NewHandle();
  partial_runs_[handle] = std::make_shared<PartialRun>(std::move(program), spec);
  return handle;
}

absl::StatusOr<std::vector<Tensor>> MasterSession::ContinuePartialRun(
    const proto::RunStepRequest& request, const std::vector<std::string>& names,
    absl::Span<proto::TensorProto* const> feeds, Request& call) {
  const std::string& handle = request.partial_run_handle();
  std::shared_ptr<PartialRun> run;
  if (absl::MutexLock lock(&mu_); partial_runs_.contains(handle)) run = partial_runs_[handle];
  if (run == nullptr) return Invalid("the session has no partial run \"%s\"", handle);

  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> values, DecodeFeeds(names, feeds));
  const std::vector<std::string> fetches(request.fetch().begin(), request.fetch().end());
  absl::StatusOr<std::vector<Tensor>> results =
      run->Continue(names, values, fetches, Watch(request.options(), call));
  if (run->is_done()) {
    absl::MutexLock lock(&mu_);
    partial_runs_.erase(handle);
  }
  if (results.ok()) KILN_RETURN_IF_ERROR(ChargeResponse(*results, call));
  return results;
}

RunObserver MasterSession::Watch(const proto::RunOptions& options, Request& call) const {
  const absl::Time deadline = DeadlineAfter(
      options.timeout_in_ms() > 0 ? options.timeout_in_ms() : config_.operation_timeout_in_ms());
  return {.interrupted =
              [this, deadline, &call] {
                if (closed_) return absl::CancelledError("the session was closed");
                KILN_RETURN_IF_ERROR(CheckDeadline(deadline));
                return call.interrupted();
              },
          .times = &call.times};
}

absl::StatusOr<int64_t> MasterSession::MakeCallable(const proto::CallableOptions& options) {
  if (!options.tensor_connection().empty()) {
    return absl::UnimplementedError("a callable's tensor_connection is not supported");
  }
  KILN_ASSIGN_OR_RETURN(Callable callable,
                        Prepare({options.feed().begin(), options.feed().end()}, options.fetch(),
                                options.target(), options.run_options()));
  absl::MutexLock lock(&mu_);
  if (callables_.size() == kMaxCallables) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the session has reached its limit of ", kMaxCallables, " callables"));
  }
  callables_[next_handle_] = std::make_shared<const Callable>(std::move(callable));
  return next_handle_++;
}

absl::StatusOr<absl::Cord> MasterSession::RunCallable(proto::RunCallableRequest& request,
                                                      Request& call) {
  std::shared_ptr<const Callable> callable;
  {
    absl::MutexLock lock(&mu_);
    const auto found = callables_.find(request.handle());
    if (found == callables_.end()) return UnknownCallable(request.handle());
    callable = found->second;
  }
  const std::vector<proto::TensorProto*> feeds(request.mutable_feed()->pointer_begin(),
                                               request.mutable_feed()->pointer_end());
  proto::RunCallableResponse response;
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> results,
                        Run(*callable, feeds, call, *response.mutable_metadata()));
  absl::Cord message = Serialized(response);
  for (const Tensor& result : results) {
    message = WithField(std::move(message), proto::RunCallableResponse::kFetchFieldNumber,
                        TensorCord(result));
  }
  return message;
}

absl::Status MasterSession::ReleaseCallable(int64_t handle) {
  absl::MutexLock lock(&mu_);
  return callables_.erase(handle) > 0 ? absl::OkStatus() : UnknownCallable(handle);
}

absl::StatusOr<MasterSession::Callable> MasterSession::Prepare(std::vector<std::string> feeds,
                                                               const Names& fetches,
                                                               const Names& targets,
                                                               const proto::RunOptions& options,
                                                               RunTimes* times) {
  ProgramSpec spec{.feeds = std::move(feeds),
                   .fetches = {fetches.begin(), fetches.end()},
                   .targets = {targets.begin(), targets.end()},
                   .soft_placement = config_.allow_soft_placement()};
  KILN_ASSIGN_OR_RETURN(std::shared_ptr<const Program> program, session_.Prepare(spec, times));
  return Callable{std::move(program), std::move(spec.feeds), options};
}

absl::StatusOr<std::vector<Tensor>> MasterSession::Run(const Callable& callable,
                                                       absl::Span<proto::TensorProto* const> feeds,
                                                       Request& call,
                                                       proto::RunMetadata& metadata) const {
  const proto::RunOptions& options = callable.options;
  RunObserver observer = Watch(options, call);
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> values, DecodeFeeds(callable.feeds, feeds));
  call.NoteFeeds(values);
  NodeTimes times;
  if (options.trace_level() > 0) {
    observer.on_activity = [&](const Activity& activity) { times.Add(activity); };
  }
  const Program& program = *callable.program;
  KILN_ASSIGN_OR_RETURN(std::vector<Tensor> results, program.Fetch(values, std::move(observer)));
  KILN_RETURN_IF_ERROR(ChargeResponse(results, call));
  KILN_RETURN_IF_ERROR(times.AddStepStats(engine_.devices(), metadata, call.memory));
  if (options.output_partition_graphs()) {
    KILN_RETURN_IF_ERROR(AddPartitionGraphs(program, engine_.devices(), metadata, call.memory));
  }
  return results;
}

}  // namespace kiln
