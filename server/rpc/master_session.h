#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/strings/cord.h"
#include "absl/synchronization/mutex.h"
#include "proto/master.pb.h"
#include "server/engine/partial_run.h"
#include "server/engine/session.h"
#include "server/gate/request.h"

namespace kiln {

// The session of one TensorFlow client: a graph that grows, and the callables made from it.
// Thread-safe. Methods move the tensors out of their requests.
class MasterSession {
 public:
  static constexpr size_t kMaxCallables = 4096;
  static constexpr size_t kMaxPartialRuns = 4096;

  MasterSession(Engine& engine, OpGraph graph, proto::ConfigProto config);

  std::shared_ptr<const OpGraph> graph() const { return session_.graph(); }
  std::shared_ptr<const Program> latest_program() const { return session_.latest_program(); }

  // Returns the new version. A failure, or a refusal by `admit`, leaves the graph as it was.
  absl::StatusOr<int64_t> Extend(proto::GraphDef&& nodes, int64_t current_version,
                                 absl::FunctionRef<absl::Status(const OpGraph&)> admit)
      ABSL_LOCKS_EXCLUDED(extend_mu_);

  // Returns a serialized RunStepResponse.
  absl::StatusOr<absl::Cord> RunStep(proto::RunStepRequest& request, Request& call);

  // Returns the handle for RunStep to continue it by.
  absl::StatusOr<std::string> SetUpPartialRun(const proto::PartialRunSetupRequest& request)
      ABSL_LOCKS_EXCLUDED(mu_);

  absl::StatusOr<int64_t> MakeCallable(const proto::CallableOptions& options)
      ABSL_LOCKS_EXCLUDED(mu_);
  // Returns a serialized RunCallableResponse.
  absl::StatusOr<absl::Cord> RunCallable(proto::RunCallableRequest& request, Request& call)
      ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status ReleaseCallable(int64_t handle) ABSL_LOCKS_EXCLUDED(mu_);

  // Cancels the steps that are running, and any that follow.
  void Close() { closed_ = true; }

 private:
  using Names = google::protobuf::RepeatedPtrField<std::string>;

  struct Callable {
    std::shared_ptr<const Program> program;
    std::vector<std::string> feeds;
    proto::RunOptions options;
  };

  absl::StatusOr<Callable> Prepare(std::vector<std::string> feeds, const Names& fetches,
                                   const Names& targets, const proto::RunOptions& options,
                                   RunTimes* times = nullptr);
  absl::StatusOr<std::vector<Tensor>> Run(const Callable& callable,
                                          absl::Span<proto::TensorProto* const> feeds,
                                          Request& call, proto::RunMetadata& metadata) const;

  absl::StatusOr<std::vector<Tensor>> ContinuePartialRun(
      const proto::RunStepRequest& request, const std::vector<std::string>& names,
      absl::Span<proto::TensorProto* const> feeds, Request& call) ABSL_LOCKS_EXCLUDED(mu_);
  // `call` must outlive the result.
  RunObserver Watch(const proto::RunOptions& options, Request& call) const;

  const Engine& engine_;
  const proto::ConfigProto config_;
  Session session_;
  std::atomic<bool> closed_ = false;

  absl::Mutex extend_mu_;
  int64_t version_ ABSL_GUARDED_BY(extend_mu_) = 0;

  absl::Mutex mu_;
  int64_t next_handle_ ABSL_GUARDED_BY(mu_) = 0;
  absl::flat_hash_map<int64_t, std::shared_ptr<const Callable>> callables_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<std::string, std::shared_ptr<PartialRun>> partial_runs_ ABSL_GUARDED_BY(mu_);
};

}  // namespace kiln
