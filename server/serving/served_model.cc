#include "server/serving/served_model.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/heap.h"
#include "base/status.h"
#include "server/gate/errors.h"
#include "server/gate/log.h"
#include "server/gate/reach.h"
#include "server/serving/warm_up.h"

namespace kiln {
namespace {

using Status = serving::ModelVersionStatus;

constexpr int kEndedVersionsToKeep = 100;
constexpr absl::Duration kLongestUnload = absl::Seconds(1);

void DeleteAndTrim(const Servable* servable) {
  const LeanHeap lean;
  delete servable;
}

// Waits for its last requests, so that none of them pays for its deletion.
void Release(std::shared_ptr<const Servable>& servable) {
  const absl::Time deadline = absl::Now() + kLongestUnload;
  while (servable.use_count() > 1 && absl::Now() < deadline) absl::SleepFor(absl::Milliseconds(1));
  servable.reset();
}

bool IsLabelled(const std::optional<serving::ModelConfig>& config, int64_t number) {
  return config && std::ranges::any_of(config->version_labels(),
                                       [&](const auto& label) { return label.second == number; });
}

// A version in which a signature no longer runs would fail the clients of that signature.
absl::Status CheckSignatures(const Servable& servable, const Servable* serving) {
  for (const auto& [name, signature] : servable.signatures()) {
    if (signature.batcher.ok()) continue;
    if (serving != nullptr && serving->signatures().contains(name) &&
        serving->signatures().at(name).batcher.ok()) {
      return signature.batcher.status();
    }
    Log(Severity::kWarning, "a signature cannot run",
        {{"model", servable.model()},
         {"version", servable.version()},
         {"error", ErrorText(signature.batcher.status())}});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status NoServable(const std::string& model, std::optional<int64_t> version) {
  return absl::NotFoundError(
      absl::StrCat("Servable not found for request: ",
                   version ? absl::StrCat("Specific(", model, ", ", *version, ")")
                           : absl::StrCat("Latest(", model, ")")));
}

void ServedModel::Configure(std::optional<serving::ModelConfig> config) {
  absl::MutexLock lock(&mu_);
  config_ = std::move(config);
  MoveLabels();
}

void ServedModel::MoveLabels() {
  const std::map<std::string, int64_t> before = std::exchange(labels_, {});
  if (!config_) return;
  for (const auto& [label, number] : config_->version_labels()) {
    const bool is_ready = versions_.contains(number) && versions_.at(number).servable != nullptr;
    labels_[label] = is_ready || !before.contains(label) ? number : before.at(label);
  }
}

absl::Status ServedModel::failure() const {
  absl::MutexLock lock(&mu_);
  return failure_;
}

bool ServedModel::is_configured() const {
  absl::MutexLock lock(&mu_);
  return config_.has_value();
}

absl::Status ServedModel::trouble() const {
  absl::MutexLock lock(&mu_);
  return trouble_;
}

bool ServedModel::Sync(const Interrupted& interrupted) {
  std::optional<serving::ModelConfig> config;
  {
    absl::MutexLock lock(&mu_);
    config = config_;
  }
  std::set<int64_t> visited;
  std::set<int64_t> kept;
  bool is_changing = false;
  absl::Status failure;
  if (config) {
    bool has_any = false;
    const serving::VersionPolicy& policy = config->model_version_policy();
    const bool takes_all = policy.has_all() || policy.has_specific();
    for (const auto& [number, folder] : Candidates(*config)) {
      if (!takes_all && kept.size() == std::max(policy.latest().num_versions(), 1U)) break;
      visited.insert(number);
      is_changing |= Refresh(number, folder, interrupted);
      if (Available(number) != nullptr) kept.insert(number);
      const absl::Status& error = watches_[number].error;
      failure.Update(Annotate(error, absl::StrCat("model ", name_, ", version ", number)));
      has_any |= error.ok();
    }
    if (has_any && !policy.has_specific()) failure = absl::OkStatus();
  }
  if (!config || !kept.empty()) RetireAllBut(kept);
  ForgetAllBut(visited);
  absl::MutexLock lock(&mu_);
  failure_ = std::move(failure);
  return is_changing;
}

VersionFolders ServedModel::Candidates(const serving::ModelConfig& config) {
  const absl::StatusOr<VersionFolders> listed = ListVersions(config.base_path());
  VersionFolders folders = listed.value_or(VersionFolders());
  absl::Status trouble = listed.status();
  if (folders.empty()) {
    trouble.Update(absl::NotFoundError(absl::StrCat(
        config.base_path(), " has no folder whose name is a version number, such as 1")));
  }
  if (const serving::VersionPolicy& policy = config.model_version_policy(); policy.has_specific()) {
    std::erase_if(folders, [&](const auto& folder) {
      return std::ranges::count(policy.specific().versions(), folder.first) == 0;
    });
  }
  if (folders.empty()) {
    trouble.Update(
        absl::NotFoundError(config.base_path() + " has no version that the policy names"));
  }
  absl::MutexLock lock(&mu_);
  if (std::exchange(trouble_, trouble) != trouble && !trouble.ok()) {
    Log(Severity::kWarning, "waiting for a version",
        {{"model", name_}, {"reason", ErrorText(trouble)}});
  }
  return folders;
}

bool ServedModel::Refresh(int64_t number, const std::string& folder,
                          const Interrupted& interrupted) {
  const ServingOptions& options = context_.options;
  const FolderStamp stamp = StampFolder(folder);
  const absl::Time start = absl::Now();
  const auto [entry, is_new] = watches_.try_emplace(number);
  Watch& watch = entry->second;
  if (is_new || watch.stamp.hash != stamp.hash) {
    watch = {.stamp = stamp, .stamped_at = start, .loaded_asset_bytes = watch.loaded_asset_bytes};
  }
  // A vocabulary that was cut short loads without an error, and only its growth gives it away.
  std::shared_ptr<const Servable> old = Available(number);
  if (old != nullptr && old->folder() == folder && stamp.asset_bytes <= watch.loaded_asset_bytes) {
    watch.error = absl::OkStatus();
    return false;
  }
  // The files' clock may be another machine's, so their own times only ever shorten the wait.
  if (start - std::min(stamp.last_change, watch.stamped_at) < options.settle) {
    Report(number, Status::START);
    return true;
  }
  if (watch.failures > 0 && ((options.retries >= 0 && watch.failures > options.retries) ||
                             start - watch.failed_at < options.retry_interval)) {
    return false;
  }

  Report(number, Status::LOADING);
  absl::StatusOr<std::shared_ptr<const Servable>> loaded = Load(number, folder, interrupted);
  if (!interrupted().ok() || StampFolder(folder).hash != stamp.hash) {
    Report(number, Status::START);
    return true;
  }
  context_.metrics.RecordLoad(name_, loaded.status().code());
  watch.error = loaded.status();
  if (!loaded.ok()) {
    ++watch.failures;
    watch.failed_at = absl::Now();
    Report(number, Status::END, loaded.status());
    Log(Severity::kError, "a version failed to load",
        {{"model", name_}, {"version", number}, {"error", ErrorText(loaded.status())}});
    return false;
  }
  watch.loaded_asset_bytes = stamp.asset_bytes;
  {
    absl::MutexLock lock(&mu_);
    versions_[number] = {.state = Status::AVAILABLE, .servable = *std::move(loaded)};
    MoveLabels();
  }
  Log(Severity::kInfo, "loaded",
      {{"model", name_},
       {"version", number},
       {"ms", absl::ToInt64Milliseconds(absl::Now() - start)}});
  Release(old);
  return false;
}

absl::StatusOr<std::shared_ptr<const Servable>> ServedModel::Load(
    int64_t number, const std::string& folder, const Interrupted& interrupted) const {
  KILN_RETURN_IF_ERROR(
      CheckOutOfReach(context_.engine, "the folder", folder));  // It may be a link.
  const LeanHeap lean;
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Servable> loaded,
                        Servable::Load(context_, name_, number, folder, interrupted));
  const std::shared_ptr<const Servable> servable(loaded.release(), DeleteAndTrim);
  KILN_RETURN_IF_ERROR(CheckSignatures(*servable, Available().get()));
  KILN_RETURN_IF_ERROR(WarmUp(*servable, interrupted));
  return servable;
}

void ServedModel::Report(int64_t number, State state, absl::Status error) {
  absl::MutexLock lock(&mu_);
  Version& version = versions_[number];
  if (version.servable == nullptr) version = {state, std::move(error)};
}

void ServedModel::RetireAllBut(const std::set<int64_t>& kept) {
  std::map<int64_t, std::shared_ptr<const Servable>> retired;
  {
    absl::MutexLock lock(&mu_);
    for (auto& [number, version] : versions_) {
      if (version.servable == nullptr || kept.contains(number)) continue;
      // A label is still waiting to move on from it.
      if (std::ranges::count(std::views::values(labels_), number) > 0 &&
          !IsLabelled(config_, number))
        continue;
      retired[number] = version.servable;
      version = {.state = Status::END, .retired = version.servable};
    }
  }
  for (auto& [number, servable] : retired) {
    Release(servable);
    Log(Severity::kInfo, "unloaded", {{"model", name_}, {"version", number}});
  }
}

void ServedModel::ForgetAllBut(const std::set<int64_t>& visited) {
  absl::MutexLock lock(&mu_);
  int ended = 0;
  std::erase_if(versions_, [&](const auto& entry) {
    const auto& [number, version] = entry;
    if (visited.contains(number) || version.servable != nullptr) return false;
    watches_.erase(number);
    return version.state != Status::END || ++ended > kEndedVersionsToKeep;
  });
}

std::shared_ptr<const Servable> ServedModel::Available(std::optional<int64_t> number) const {
  absl::ReaderMutexLock lock(&mu_);
  if (number) return versions_.contains(*number) ? versions_.at(*number).servable : nullptr;
  for (const auto& [each, version] : versions_) {
    if (version.servable != nullptr) return version.servable;
  }
  return nullptr;
}

absl::StatusOr<std::shared_ptr<const Servable>> ServedModel::Find(
    const serving::ModelSpec& spec) const {
  std::optional<int64_t> number;
  if (spec.has_version()) number = spec.version().value();
  if (const std::string& label = spec.version_label(); spec.has_version_label()) {
    absl::ReaderMutexLock lock(&mu_);
    if (!labels_.contains(label)) {
      return Invalid("Unrecognized servable version label: %s", label);
    }
    number = labels_.at(label);
  }
  if (std::shared_ptr<const Servable> servable = Available(number)) return servable;
  return NoServable(name_, number);
}

std::vector<ServedModel::VersionStatus> ServedModel::versions() const {
  absl::MutexLock lock(&mu_);
  std::vector<VersionStatus> all;
  for (const auto& [number, version] : versions_) {
    all.push_back({number, version.retired.expired() ? version.state : Status::UNLOADING,
                   version.error, version.servable});
  }
  return all;
}

}  // namespace kiln
