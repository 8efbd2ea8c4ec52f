#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/ticker.h"
#include "proto/serving.pb.h"
#include "server/serving/inference.h"
#include "server/serving/served_model.h"

namespace kiln {

// The served models, by name. Thread-safe. The engine and the metrics must outlive it.
class ModelServer {
 public:
  using Models = std::map<std::string, std::shared_ptr<ServedModel>>;

  ModelServer(Engine& engine, Metrics& metrics, ServingOptions options);
  ~ModelServer();

  // Returns once each model has a version available, and from then on polls for changes. It waits
  // for a model that has no versions, and fails on one that has only broken ones.
  absl::Status Start(serving::ModelServerConfig config,
                     const ServedModel::Interrupted& interrupted);
  // Replaces the list of models, and returns once those that can be loaded are. If one fails to,
  // the earlier list is put back.
  absl::Status Reload(const serving::ModelServerConfig& config) ABSL_LOCKS_EXCLUDED(sync_mu_);
  void StopLoading() { is_stopping_ = true; }

  // Notes the model in `request`, if it is one that is served.
  absl::StatusOr<std::shared_ptr<const Servable>> Find(const serving::ModelSpec& spec,
                                                       Request& request) const;
  // Calls one of the methods of inference.h on the version that `in` means.
  template <typename In, typename Out>
  absl::Status Call(absl::Status (*method)(const Servable&, In&&, Request&, Out&), In&& in,
                    Request& request, Out& out) const {
    const auto servable = Find(ModelSpecOf(in), request);
    return servable.ok() ? method(**servable, std::forward<In>(in), request, out)
                         : servable.status();
  }
  absl::Status GetStatus(const serving::ModelSpec& spec, Request& request,
                         serving::GetModelStatusResponse& response) const;

  // With some that were removed, and have only versions that have ended.
  Models models() const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  absl::Status Configure(const serving::ModelServerConfig& config) ABSL_LOCKS_EXCLUDED(config_mu_);
  void Install(const serving::ModelServerConfig& config) ABSL_LOCKS_EXCLUDED(mu_);
  absl::Status Check(const serving::ModelServerConfig& config) const;
  absl::Status CheckAgainstPresent(const serving::ModelConfig& config) const;
  // Looks for changes now. Returns whether some version's files are still changing.
  bool Sync() ABSL_LOCKS_EXCLUDED(sync_mu_);
  bool SyncWith(const ServedModel::Interrupted& interrupted) ABSL_LOCKS_EXCLUDED(sync_mu_);
  absl::Status FirstFailure(const serving::ModelServerConfig& config) const;  // Of its models.
  void PollConfigFile();
  void Tick();
  absl::StatusOr<std::shared_ptr<ServedModel>> FindModel(const serving::ModelSpec& spec,
                                                         Request& request) const;

  const ServingOptions options_;
  const ServingContext context_;
  std::atomic<bool> is_stopping_ = false;

  absl::Mutex config_mu_;
  serving::ModelServerConfig config_ ABSL_GUARDED_BY(config_mu_);
  absl::Mutex sync_mu_;
  mutable absl::Mutex mu_;
  Models models_ ABSL_GUARDED_BY(mu_);

  // These belong to the ticker.
  absl::Time next_sync_;
  absl::Time next_config_poll_;
  absl::Status config_error_;
  std::optional<Ticker> ticker_;
};

}  // namespace kiln
