#include "server/jobs/job_model.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "server/engine/background.h"
#include "server/jobs/example_features.h"
#include "server/models/load_model.h"

namespace kiln {
namespace {

std::string WithoutPortZero(absl::string_view name) {
  return std::string(absl::StripSuffix(name, ":0"));
}

bool IsScalar(const ModelTensor& input) {
  const auto& dims = input.declared.shape.dims;
  return dims.has_value() && dims->empty();
}

bool HasDefault(const ModelTensor& input) { return input.declared.default_value.has_value(); }

// Turns each of `inputs` into a constant, since a job's feeds are all made of rows.
absl::StatusOr<std::shared_ptr<const OpGraph>> WithDefaults(std::shared_ptr<const OpGraph> graph,
                                                            absl::Span<const ModelTensor> inputs) {
  if (inputs.empty()) return graph;
  auto copy = std::make_shared<OpGraph>();
  copy->set_library(graph->library());
  for (OpId id = 0; id < graph->size(); ++id) {
    OpNode node = graph->node(id);
    const auto input = std::ranges::find(inputs, Endpoint{id}, &ModelTensor::tensor);
    if (input != inputs.end()) {
      const Tensor& value = input->declared.default_value;
      node = {
          .name = node.name, .op = "Const", .attrs = {{"dtype", value.dtype()}, {"value", value}}};
    }
    KILN_RETURN_IF_ERROR(copy->Add(std::move(node)).status());
  }
  return copy;
}

}  // namespace

absl::StatusOr<std::unique_ptr<JobModel>> JobModel::Import(Engine& engine,
                                                           const v1::JobSpec& spec) {
  std::unique_ptr<JobModel> model(new JobModel(engine));
  KILN_RETURN_IF_ERROR(model->ChooseDevices(spec));
  KILN_ASSIGN_OR_RETURN(model->file_,
                        ImportModel(spec.model(), {spec.tags().begin(), spec.tags().end()}));
  KILN_RETURN_IF_ERROR(model->FindEnds(spec));
  KILN_RETURN_IF_ERROR(
      FindExampleFeatures(model->file_.graph, model->spec_, absl::MakeSpan(model->fields_)));
  KILN_RETURN_IF_ERROR(model->BindColumns(spec));
  return model;
}

absl::Status JobModel::ChooseDevices(const v1::JobSpec& spec) {
  const absl::Span<const DeviceName> all = engine_.devices();
  DeviceSet chosen = spec.devices().empty() ? engine_.bulk_devices() : 0;
  for (const std::string& pattern : spec.devices()) {
    KILN_ASSIGN_OR_RETURN(const DeviceSet matches, MatchDevices(pattern, all));
    if (matches == 0) return Invalid("none of the %d devices is \"%s\"", all.size(), pattern);
    chosen |= matches;
  }
  devices_ = MembersOf(chosen);
  return absl::OkStatus();
}

absl::Status JobModel::FindEnds(const v1::JobSpec& spec) {
  KILN_ASSIGN_OR_RETURN(const ModelInterface model,
                        ModelInterface::Choose(file_, spec.model(), spec.signature()));
  std::vector<std::string> names(spec.fetches().begin(), spec.fetches().end());
  if (names.empty()) {
    KILN_ASSIGN_OR_RETURN(names, model.DefaultOutputs());
  }
  absl::flat_hash_set<std::string> columns;
  for (const std::string& name : names) {
    KILN_ASSIGN_OR_RETURN(const ModelTensor output, model.Output(name));
    const std::string column = WithoutPortZero(name);
    if (!columns.insert(column).second) return Invalid("%s is fetched twice", name);
    outputs_.push_back(column);
    spec_.fetches.push_back(output.declared.name);
  }

  KILN_ASSIGN_OR_RETURN(std::vector<ModelTensor> required, model.MissingInputs(spec_));
  std::ranges::copy_if(required, std::back_inserter(defaults_), HasDefault);
  ProgramSpec cut = spec_;
  for (const ModelTensor& input : required) cut.feeds.push_back(input.declared.name);
  KILN_ASSIGN_OR_RETURN(std::vector<ModelTensor> optional, model.OptionalInputs(cut));
  std::erase_if(optional, [&](const ModelTensor& input) {
    return std::ranges::count(defaults_, input.tensor, &ModelTensor::tensor) > 0;
  });
  optional.insert(optional.end(), defaults_.begin(), defaults_.end());
  std::erase_if(required, HasDefault);

  unbatched_ = !required.empty() && std::ranges::all_of(required, IsScalar);
  if (unbatched_) fixed_batch_ = 1;
  for (const ModelTensor& input : required) KILN_RETURN_IF_ERROR(AddField(input, false));
  for (const ModelTensor& input : optional) {
    // Such a scalar is a setting for the whole batch, like a rate of dropout.
    if (unbatched_ || !IsScalar(input)) KILN_RETURN_IF_ERROR(AddField(input, true));
  }
  if (fields_.empty()) return Invalid("%s has no input that takes rows", spec.model());
  return absl::OkStatus();
}

absl::Status JobModel::AddField(const ModelTensor& input, bool optional) {
  Field field{.name = input.name,
              .dtype = input.declared.dtype,
              .shape = {input.declared.shape.dims},
              .optional = optional};
  if (input.name.ends_with("/dense_shape")) {
    return absl::UnimplementedError(
        absl::StrCat("a job cannot fill a sparse input, such as ", input.name));
  }
  if (auto& dims = field.shape.dims; dims.has_value() && !unbatched_) {
    if (dims->empty()) {
      return Invalid("the input %s is a scalar with no default, so rows cannot fill it",
                     input.name);
    }
    const int64_t batch = optional ? -1 : dims->front();
    if (batch > kMaxBatchSize) {
      return Invalid("the input %s takes %d rows at a time, and a batch has at most %d", input.name,
                     batch, kMaxBatchSize);
    }
    if (batch > 0 && fixed_batch_ > 0 && batch != fixed_batch_) {
      return Invalid("the input %s takes %d rows at a time, and another takes %d", input.name,
                     batch, fixed_batch_);
    }
    if (batch > 0) fixed_batch_ = batch;
    dims->erase(dims->begin());
  }
  fields_.push_back(std::move(field));
  spec_.feeds.push_back(input.declared.name);
  return absl::OkStatus();
}

absl::Status JobModel::BindColumns(const v1::JobSpec& spec) {
  std::map<std::string, Field*> targets;
  for (Field& field : fields_) targets[field.name] = &field;
  for (Field& field : fields_) {
    for (Field& feature : field.features) targets.emplace(feature.name, &feature);
  }
  for (const auto& [name, columns] : spec.bind()) {
    const auto target = targets.find(targets.contains(name) ? name : WithoutPortZero(name));
    if (target == targets.end()) {
      const auto key = [](std::string* out, const auto& entry) { *out += entry.first; };
      return Invalid("--bind: the model has no input \"%s\", only %s", name,
                     absl::StrJoin(targets, ", ", key));
    }
    target->second->columns = columns;
    target->second->optional = false;
  }
  return absl::OkStatus();
}

absl::Status JobModel::Load(absl::Span<const std::string> fed, const RunObserver& observer) {
  ProgramSpec spec{.fetches = spec_.fetches, .soft_placement = true};
  std::vector<ModelTensor> defaults = defaults_;
  for (size_t i = 0; i < fields_.size(); ++i) {
    is_fed_.push_back(std::ranges::count(fed, fields_[i].name) > 0);
    if (!is_fed_[i]) continue;
    spec.feeds.push_back(spec_.feeds[i]);
    std::erase_if(defaults,
                  [&](const ModelTensor& input) { return input.name == fields_[i].name; });
  }
  KILN_ASSIGN_OR_RETURN(const auto graph, WithDefaults(file_.graph, defaults));

  // Devices with the same cores share their variables. Each other set reads its own from a thread
  // on those cores, which puts them in the memory of its NUMA node.
  std::map<std::vector<int>, std::shared_ptr<SessionState>> states;
  programs_.resize(engine_.devices().size());
  for (int device : devices_) {
    std::shared_ptr<SessionState>& state = states[engine_.lanes()[device].cores];
    if (state == nullptr) {
      const BackgroundThread on_its_cores(engine_, device);
      KILN_ASSIGN_OR_RETURN(state,
                            LoadModel(engine_, file_, {.interrupted = observer.interrupted}));
    }
    spec.place = {{"*", absl::StrCat("Device", device)}};
    KILN_ASSIGN_OR_RETURN(programs_[device], Program::Create(engine_, graph, spec, state));
  }
  return absl::OkStatus();
}

}  // namespace kiln
