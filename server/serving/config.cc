#include "server/serving/config.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "proto/graph_codec.h"

namespace kiln {
namespace {

constexpr char kPlatform[] = "tensorflow";

absl::Status ValidateModel(const serving::ModelConfig& model) {
  const std::string& path = model.base_path();
  if (!path.starts_with('/') && absl::StrContains(path, "://")) {
    return absl::UnimplementedError(absl::StrCat(
        path,
        " is not a local folder, and no other kind can be read. Copy it to a volume with a "
        "sync sidecar: see \"Models in a bucket\" in docs/serving.md"));
  }
  if (!path.starts_with('/')) return Invalid("expected an absolute base_path, got \"%s\"", path);
  if (model.model_platform().empty() ? model.model_type() != serving::ModelConfig::TENSORFLOW
                                     : model.model_platform() != kPlatform) {
    return Invalid("expected the model_platform \"%s\", got \"%s\"", kPlatform,
                   model.model_platform());
  }
  const serving::VersionPolicy& policy = model.model_version_policy();
  const absl::flat_hash_set<int64_t> versions(policy.specific().versions().begin(),
                                              policy.specific().versions().end());
  for (const auto& [label, version] : model.version_labels()) {
    if (policy.has_specific() && !versions.contains(version)) {
      return absl::FailedPreconditionError(absl::StrFormat(
          "the label \"%s\" is for version %d, which its policy leaves out", label, version));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadConfigFile(const std::string& path, google::protobuf::Message& config) {
  return Annotate(ReadMessageFile(path, config.GetDescriptor()->name(), config), path);
}

serving::ModelServerConfig OneModel(const std::string& name, const std::string& base_path) {
  serving::ModelServerConfig config;
  serving::ModelConfig& model = *config.mutable_model_config_list()->add_config();
  model.set_name(name);
  model.set_base_path(base_path);
  model.set_model_platform(kPlatform);
  return config;
}

absl::Status Validate(const serving::ModelServerConfig& config) {
  if (config.has_custom_model_config()) {
    return absl::UnimplementedError("custom_model_config is not supported");
  }
  std::set<std::string> names;
  for (const serving::ModelConfig& model : config.model_config_list().config()) {
    if (model.name().empty()) return Invalid("a model has no name");
    if (!names.insert(model.name()).second) return Invalid("two models are named %s", model.name());
    KILN_RETURN_IF_ERROR(Annotate(ValidateModel(model), "model " + model.name()));
  }
  return absl::OkStatus();
}

absl::Status Apply(const serving::BatchingParameters& parameters, BatchOptions& options) {
  constexpr int64_t kMostRows = 1 << 20;
  options.sizes.assign(parameters.allowed_batch_sizes().begin(),
                       parameters.allowed_batch_sizes().end());
  if (parameters.has_max_batch_size()) options.max_rows = parameters.max_batch_size().value();
  if (parameters.has_max_execution_batch_size()) {
    options.max_rows = parameters.max_execution_batch_size().value();
  }
  if (!options.sizes.empty()) options.max_rows = options.sizes.back();
  if (parameters.has_batch_timeout_micros()) {
    options.patience = absl::Microseconds(parameters.batch_timeout_micros().value());
  }
  if (options.max_rows < 1 || options.max_rows > kMostRows) {
    return Invalid("expected batches of 1 to %d rows, got %d", kMostRows, options.max_rows);
  }
  if (!std::ranges::is_sorted(options.sizes)) return Invalid("allowed_batch_sizes must ascend");
  return absl::OkStatus();
}

}  // namespace kiln
