#include "server/serving/model_server.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "server/gate/errors.h"
#include "server/gate/log.h"
#include "server/gate/reach.h"
#include "server/serving/config.h"

namespace kiln {
namespace {

using Status = serving::ModelVersionStatus;

constexpr absl::Duration kTick = absl::Milliseconds(100);
// How long a start or a reload waits for a version that may still be being copied.
constexpr absl::Duration kCopyPatience = absl::Seconds(5);
constexpr int kRemovedModelsToKeep = 100;

bool IsAvailable(const ServedModel& model) { return model.Find({}).ok(); }

absl::flat_hash_set<absl::string_view> NamesIn(const serving::ModelServerConfig& config) {
  absl::flat_hash_set<absl::string_view> names;
  for (const serving::ModelConfig& model : config.model_config_list().config())
    names.insert(model.name());
  return names;
}

absl::Time After(absl::Duration period) {
  return period > absl::ZeroDuration() ? absl::Now() + period : absl::InfiniteFuture();
}

}  // namespace

ModelServer::ModelServer(Engine& engine, Metrics& metrics, ServingOptions options)
    : options_(std::move(options)), context_{engine, metrics, options_} {}

ModelServer::~ModelServer() { StopLoading(); }

absl::Status ModelServer::Start(serving::ModelServerConfig config,
                                const ServedModel::Interrupted& interrupted) {
  if (!options_.config_file.empty()) {
    config.Clear();
    KILN_RETURN_IF_ERROR(ReadConfigFile(options_.config_file, config));
    if (config.config_case() == serving::ModelServerConfig::CONFIG_NOT_SET) {
      return Invalid("%s has no model_config_list", options_.config_file);
    }
  }
  KILN_RETURN_IF_ERROR(Configure(config));
  const absl::Time start = absl::Now();
  for (absl::Time last_hope = start;; absl::SleepFor(kTick)) {
    const bool is_changing = SyncWith(interrupted);
    KILN_RETURN_IF_ERROR(interrupted());
    const absl::Time now = absl::Now();
    if (std::ranges::all_of(models(), [](const auto& each) { return IsAvailable(*each.second); })) {
      if (!is_changing || now - start > kCopyPatience) break;
    } else if (absl::Status failure = FirstFailure(config); failure.ok()) {
      last_hope = now;
    } else if (options_.retries == 0 || now - last_hope > kCopyPatience) {
      return failure;
    }
  }
  next_sync_ = After(options_.poll);
  next_config_poll_ = options_.config_file.empty() ? After({}) : After(options_.config_poll);
  ticker_.emplace(kTick, [this] { Tick(); });
  return absl::OkStatus();
}

absl::Status ModelServer::Reload(const serving::ModelServerConfig& config) {
  if (config.config_case() == serving::ModelServerConfig::CONFIG_NOT_SET) {
    return Invalid("expected a model_config_list");
  }
  KILN_RETURN_IF_ERROR(Validate(config));
  for (const serving::ModelConfig& model : config.model_config_list().config()) {
    KILN_RETURN_IF_ERROR(
        Annotate(ListVersions(model.base_path()).status(), "model " + model.name()));
  }
  absl::MutexLock one_at_a_time(&config_mu_);
  KILN_RETURN_IF_ERROR(Check(config));
  // The models that are to go stay until it is known that the others have loaded.
  const auto listed = NamesIn(config);
  serving::ModelServerConfig both = config;
  for (const serving::ModelConfig& model : config_.model_config_list().config()) {
    if (!listed.contains(model.name())) *both.mutable_model_config_list()->add_config() = model;
  }
  Install(both);
  bool is_changing = Sync();
  for (const absl::Time deadline = absl::Now() + kCopyPatience;
       is_changing && absl::Now() < deadline;) {
    absl::SleepFor(kTick);
    is_changing = Sync();
  }
  absl::Status failure =
      is_stopping_ ? absl::UnavailableError("the daemon is stopping") : FirstFailure(config);
  for (const auto& [name, model] : models()) {
    if (listed.contains(name) && model->trouble().ok() && !IsAvailable(*model)) {
      failure.Update(absl::UnavailableError("the files of model " + name + " are still changing"));
    }
  }
  if (failure.ok()) config_ = config;
  Install(config_);
  Sync();
  return failure;
}

absl::Status ModelServer::Configure(const serving::ModelServerConfig& config) {
  KILN_RETURN_IF_ERROR(Validate(config));
  absl::MutexLock one_at_a_time(&config_mu_);
  KILN_RETURN_IF_ERROR(Check(config));
  Install(config_ = config);
  return absl::OkStatus();
}

void ModelServer::Install(const serving::ModelServerConfig& config) {
  const auto listed = NamesIn(config);
  absl::MutexLock lock(&mu_);
  for (const auto& [name, model] : models_) {
    if (!listed.contains(name)) model->Configure({});
  }
  for (const serving::ModelConfig& each : config.model_config_list().config()) {
    std::shared_ptr<ServedModel>& model = models_[each.name()];
    if (model == nullptr) model = std::make_shared<ServedModel>(context_, each.name());
    model->Configure(each);
  }
}

absl::Status ModelServer::Check(const serving::ModelServerConfig& config) const {
  for (const serving::ModelConfig& model : config.model_config_list().config()) {
    KILN_RETURN_IF_ERROR(Annotate(CheckAgainstPresent(model), "model " + model.name()));
  }
  return absl::OkStatus();
}

absl::Status ModelServer::CheckAgainstPresent(const serving::ModelConfig& config) const {
  KILN_RETURN_IF_ERROR(CheckOutOfReach(context_.engine, "base_path", config.base_path()));
  for (const auto& [label, version] : config.version_labels()) {
    serving::ModelSpec spec;
    spec.set_name(config.name());
    spec.mutable_version()->set_value(version);
    if (Request ignored{}; options_.labels_may_wait || Find(spec, ignored).ok()) continue;
    return absl::FailedPreconditionError(absl::StrFormat(
        "the label \"%s\" is for version %d, which is not available. Label it once it is, or pass "
        "--allow_version_labels_for_unavailable_models",
        label, version));
  }
  return absl::OkStatus();
}

bool ModelServer::Sync() {
  return SyncWith([this] {
    return is_stopping_ ? absl::CancelledError("the daemon is stopping") : absl::OkStatus();
  });
}

bool ModelServer::SyncWith(const ServedModel::Interrupted& interrupted) {
  absl::MutexLock one_at_a_time(&sync_mu_);
  const Models all = models();
  bool is_changing = false;
  // Those that were removed go last, so that a model under a new name is loaded first.
  for (const bool configured : {true, false}) {
    for (const auto& [name, model] : all) {
      if (model->is_configured() != configured || !interrupted().ok()) continue;
      is_changing |= model->Sync(interrupted);
    }
  }
  absl::MutexLock lock(&mu_);
  int removed = 0;
  std::erase_if(models_, [&](const auto& each) {
    const ServedModel& model = *each.second;
    return !model.is_configured() && !IsAvailable(model) && ++removed > kRemovedModelsToKeep;
  });
  return is_changing;
}

absl::Status ModelServer::FirstFailure(const serving::ModelServerConfig& config) const {
  const auto listed = NamesIn(config);
  for (const auto& [name, model] : models()) {
    if (listed.contains(name)) KILN_RETURN_IF_ERROR(model->failure());
  }
  return absl::OkStatus();
}

void ModelServer::Tick() {
  if (absl::Now() >= next_config_poll_) {
    PollConfigFile();
    next_config_poll_ = After(options_.config_poll);
    next_sync_ = absl::InfinitePast();
  }
  if (absl::Now() >= next_sync_) next_sync_ = Sync() ? absl::Now() : After(options_.poll);
}

// A file that is being written may read as empty for a moment, which must not unload everything.
void ModelServer::PollConfigFile() {
  serving::ModelServerConfig config;
  absl::Status status = ReadConfigFile(options_.config_file, config);
  if (status.ok() && config.config_case() != serving::ModelServerConfig::CONFIG_NOT_SET) {
    status = Configure(config);
  }
  if (std::exchange(config_error_, status) != status && !status.ok()) {
    Log(Severity::kError, "the models stay as they were", {{"error", ErrorText(status)}});
  }
}

ModelServer::Models ModelServer::models() const {
  absl::MutexLock lock(&mu_);
  return models_;
}

// Null if it is not known.
absl::StatusOr<std::shared_ptr<ServedModel>> ModelServer::FindModel(const serving::ModelSpec& spec,
                                                                    Request& request) const {
  if (spec.name().empty()) return Invalid("Missing ModelSpec, or the model's name in it");
  absl::ReaderMutexLock lock(&mu_);
  const auto found = models_.find(spec.name());
  if (found == models_.end()) return nullptr;
  request.model = spec.name();
  return found->second;
}

absl::StatusOr<std::shared_ptr<const Servable>> ModelServer::Find(const serving::ModelSpec& spec,
                                                                  Request& request) const {
  KILN_ASSIGN_OR_RETURN(const auto model, FindModel(spec, request));
  if (model != nullptr) return model->Find(spec);
  return NoServable(spec.name(),
                    spec.has_version() ? std::optional(spec.version().value()) : std::nullopt);
}

absl::Status ModelServer::GetStatus(const serving::ModelSpec& spec, Request& request,
                                    serving::GetModelStatusResponse& response) const {
  KILN_ASSIGN_OR_RETURN(const auto model, FindModel(spec, request));
  for (const auto& version : model ? model->versions() : decltype(model->versions())()) {
    if (spec.has_version() && spec.version().value() != version.number) continue;
    Status& status = *response.add_model_version_status();
    status.set_version(version.number);
    status.set_state(version.state);
    serving::StatusProto& error = *status.mutable_status();
    error.set_error_code(static_cast<serving::StatusProto::Code>(version.error.code()));
    error.set_error_message(ErrorText(version.error));
  }
  if (!response.model_version_status().empty()) return absl::OkStatus();
  return absl::NotFoundError(absl::StrCat(
      "Could not find ",
      spec.has_version() ? absl::StrCat("version ", spec.version().value()) : "any versions",
      " of model ", spec.name()));
}

}  // namespace kiln
