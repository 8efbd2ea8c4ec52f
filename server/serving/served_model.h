#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "proto/serving.pb.h"
#include "server/serving/servable.h"
#include "server/serving/version_folders.h"

namespace kiln {

// Keeps the loaded versions of one model in step with its folder and its policy. Thread-safe, but
// calls of Sync must not overlap.
class ServedModel {
 public:
  using State = serving::ModelVersionStatus::State;
  using Interrupted = std::function<absl::Status()>;

  struct VersionStatus {
    int64_t number;
    State state;
    absl::Status error;
    std::shared_ptr<const Servable> servable;  // Null unless it is available.
  };

  ServedModel(const ServingContext& context, std::string name)
      : context_(context), name_(std::move(name)) {}

  // Versions change at the next Sync, and a label as soon as its new version is available. Without
  // a config, it is to serve none.
  void Configure(std::optional<serving::ModelConfig> config) ABSL_LOCKS_EXCLUDED(mu_);
  bool is_configured() const ABSL_LOCKS_EXCLUDED(mu_);

  // Loads what the policy asks for, and then unloads the rest. A version that fails is passed over
  // for the next best, and the last good one stays until another can take its place. Returns
  // whether some version's files are still changing.
  bool Sync(const Interrupted& interrupted) ABSL_LOCKS_EXCLUDED(mu_);

  absl::StatusOr<std::shared_ptr<const Servable>> Find(const serving::ModelSpec& spec) const
      ABSL_LOCKS_EXCLUDED(mu_);
  std::vector<VersionStatus> versions() const ABSL_LOCKS_EXCLUDED(mu_);  // Highest first.
  // Why the last Sync found no version to load, if it found none.
  absl::Status trouble() const ABSL_LOCKS_EXCLUDED(mu_);
  // Why it could load none of those that it found, or not one that the policy names.
  absl::Status failure() const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  struct Version {
    State state = serving::ModelVersionStatus::START;
    absl::Status error;
    std::shared_ptr<const Servable> servable;
    std::weak_ptr<const Servable> retired;
  };
  // What Sync has seen of a version's folder.
  struct Watch {
    FolderStamp stamp;
    absl::Time stamped_at;
    int failures = 0;  // Since the stamp changed.
    absl::Time failed_at;
    absl::Status error;
    int64_t loaded_asset_bytes = 0;
  };

  VersionFolders Candidates(const serving::ModelConfig& config) ABSL_LOCKS_EXCLUDED(mu_);
  // Loads the version if it is time to. Returns whether its files are still changing.
  bool Refresh(int64_t number, const std::string& folder, const Interrupted& interrupted);
  absl::StatusOr<std::shared_ptr<const Servable>> Load(int64_t number, const std::string& folder,
                                                       const Interrupted& interrupted) const;
  void MoveLabels() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Report(int64_t number, State state, absl::Status error = {}) ABSL_LOCKS_EXCLUDED(mu_);
  void RetireAllBut(const std::set<int64_t>& kept) ABSL_LOCKS_EXCLUDED(mu_);
  void ForgetAllBut(const std::set<int64_t>& visited) ABSL_LOCKS_EXCLUDED(mu_);
  // By default, the latest. Null if it is not available.
  std::shared_ptr<const Servable> Available(std::optional<int64_t> number = {}) const
      ABSL_LOCKS_EXCLUDED(mu_);

  const ServingContext context_;
  const std::string name_;
  std::map<int64_t, Watch> watches_;  // Belongs to Sync.

  mutable absl::Mutex mu_;
  std::optional<serving::ModelConfig> config_ ABSL_GUARDED_BY(mu_);
  std::map<int64_t, Version, std::greater<>> versions_ ABSL_GUARDED_BY(mu_);
  std::map<std::string, int64_t> labels_ ABSL_GUARDED_BY(mu_);
  absl::Status trouble_ ABSL_GUARDED_BY(mu_);
  absl::Status failure_ ABSL_GUARDED_BY(mu_);
};

// NOT_FOUND, in TensorFlow Serving's words.
absl::Status NoServable(const std::string& model, std::optional<int64_t> version);

}  // namespace kiln
