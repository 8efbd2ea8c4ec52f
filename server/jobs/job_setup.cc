#include "server/jobs/job_setup.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "server/jobs/output_folder.h"
#include "server/jobs/stamps.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxInputs = 1'000'000;  // The names of parts have six digits for them.

absl::StatusOr<ReadOptions> ReadOptionsOf(const v1::JobSpec& spec) {
  ReadOptions read{.encoding = spec.encoding(),
                   .image = {spec.image().begin(), spec.image().end()}};
  const std::string& separator = spec.separator();
  if (separator == "\\t" || separator == "tab") {
    read.separator = '\t';
  } else if (separator.size() > 1 || separator.find_first_of("\"\r\n") == 0) {
    return Invalid("--separator: expected one character or \"tab\", got \"%s\"", separator);
  } else if (!separator.empty()) {
    read.separator = separator[0];
  }
  if (spec.decimal().empty()) return read;
  if (spec.decimal() != "." && spec.decimal() != ",") {
    return Invalid("--decimal: expected \".\" or \",\", got \"%s\"", spec.decimal());
  }
  read.decimal = spec.decimal()[0];
  return read;
}

absl::StatusOr<RowFormat> OutputFormat(const std::string& name, RowFormat input) {
  if (name.empty()) {
    if (input == RowFormat::kImages) return RowFormat::kCsv;
    return input == RowFormat::kNpz ? RowFormat::kNpy : input;
  }
  const std::optional<RowFormat> format = ParseRowFormat(name);
  if (format && format != RowFormat::kNpz && format != RowFormat::kImages) return *format;
  return Invalid("--output-format: expected npy, tfrecord, csv or jsonl, got \"%s\"", name);
}

absl::StatusOr<std::vector<RowInput>> ListInputs(const JobSetup& job,
                                                 const stored::JobPlan& earlier,
                                                 absl::Span<const Field> fields) {
  const std::vector<std::string> patterns(job.spec.inputs().begin(), job.spec.inputs().end());
  const std::string& name = job.spec.input_format();
  const std::optional<RowFormat> format = ParseRowFormat(name);
  if (!name.empty() && !format) {
    return Invalid("--input-format: expected npy, npz, tfrecord, csv, jsonl or images, got \"%s\"",
                   name);
  }
  absl::StatusOr<std::vector<RowInput>> inputs = FindInputs(patterns, format, *job.files, fields);
  const auto holds_output = [&](const std::string& pattern) {
    const auto folder = job.files->Resolve(pattern, FileAccess::kRead);
    return folder.ok() && (job.output / "").string().starts_with((*folder / "").string());
  };
  if (!inputs.ok() && !format && std::ranges::any_of(patterns, holds_output)) {
    // The job's own parts may have brought a second format into the input's folder.
    inputs = FindInputs(patterns, ParseRowFormat(earlier.input_format()), *job.files, fields);
  }
  return inputs;
}

absl::Status AddInputs(Engine& engine, const stored::JobPlan& earlier, JobSetup& job) {
  KILN_ASSIGN_OR_RETURN(std::vector<RowInput> inputs, ListInputs(job, earlier, {}));
  if (inputs.size() > 1 && inputs[0].format == RowFormat::kNpy) {
    // Only the model's input names tell ids.npy beside mask.npy from train.npy before test.npy.
    KILN_ASSIGN_OR_RETURN(const auto model, JobModel::Import(engine, job.spec));
    KILN_ASSIGN_OR_RETURN(inputs, ListInputs(job, earlier, model->fields()));
  }
  if (inputs.size() > kMaxInputs) {
    return Invalid("a job takes at most %d inputs, got %d", kMaxInputs, inputs.size());
  }
  for (RowInput& input : inputs) {
    KILN_ASSIGN_OR_RETURN(const fs::path path,
                          job.files->Resolve(input.files[0], FileAccess::kRead));
    if (IsJobOutput(job.output, path)) continue;
    KILN_ASSIGN_OR_RETURN(const Stamped stamped, StampFiles(input.files, *job.files));
    job.inputs.push_back({std::move(input), stamped.stamp, stamped.bytes});
  }
  if (!job.inputs.empty()) return absl::OkStatus();
  return Invalid("the only input is the output in %s; give another --output", job.spec.output());
}

// It leaves out --skip-bad-rows, which changes only the parts that have rejects.
uint64_t RecipeOf(const JobSetup& job, uint64_t model) {
  const v1::JobSpec& spec = job.spec;
  Digest digest;
  digest.Add(model).Add(spec.signature());
  for (const auto* list : {&spec.tags(), &spec.fetches()}) {
    digest.Add(list->size());
    for (const std::string& item : *list) digest.Add(item);
  }
  for (const auto* map : {&spec.bind(), &spec.image()}) {
    digest.Add(map->size());
    const std::map<std::string, std::string> sorted(map->begin(), map->end());
    for (const auto& [key, value] : sorted) digest.Add(key).Add(value);
  }
  digest.Add(Name(job.inputs[0].format)).Add(spec.encoding()).Add(spec.separator());
  digest.Add(spec.decimal()).Add(Name(job.write.format)).Add(job.write.verbatim ? "verbatim" : "");
  return digest.value();
}

}  // namespace

absl::Status CheckJobSpec(const v1::JobSpec& spec) {
  if (spec.model().empty() || spec.inputs().empty() || spec.output().empty()) {
    return Invalid("a job needs a model, an --input and an --output");
  }
  std::vector<std::string> paths(spec.inputs().begin(), spec.inputs().end());
  paths.insert(paths.end(), {spec.model(), spec.output()});
  for (const std::string& path : paths) {
    if (!path.starts_with('/')) return Invalid("expected an absolute path, got \"%s\"", path);
  }
  if (spec.batch_size() < 0 || spec.batch_size() > kMaxBatchSize) {
    return Invalid("--batch-size: expected 1 to %d, got %d", kMaxBatchSize, spec.batch_size());
  }
  if (spec.part_rows() < 0) {
    return Invalid("--part-rows: expected at least 1, got %d", spec.part_rows());
  }
  return absl::OkStatus();
}

absl::StatusOr<JobSetup> SetUpJob(Engine& engine, const v1::JobSpec& spec, const FileAccess& files,
                                  const stored::JobPlan& earlier) {
  JobSetup job{.spec = spec, .files = &files};
  KILN_ASSIGN_OR_RETURN(job.read, ReadOptionsOf(spec));
  KILN_ASSIGN_OR_RETURN(job.output, ResolveOutput(spec.output(), files));
  KILN_ASSIGN_OR_RETURN(job.model_files, ListModelFiles(spec.model(), files));
  // This checks that each may be read, so it comes before the model is imported.
  KILN_ASSIGN_OR_RETURN(const Stamped stamped, StampFiles(job.model_files, files));
  job.model_stamp = stamped.stamp;
  job.model_bytes = stamped.bytes;
  KILN_RETURN_IF_ERROR(AddInputs(engine, earlier, job));
  KILN_ASSIGN_OR_RETURN(job.write.format, OutputFormat(spec.output_format(), job.inputs[0].format));
  job.write.verbatim = spec.verbatim() && job.write.format == RowFormat::kCsv;
  KILN_ASSIGN_OR_RETURN(const uint64_t model, HashFiles(job.model_files, files));
  job.recipe = RecipeOf(job, model);
  return job;
}

absl::Status CheckUnchanged(const JobInput& input, const FileAccess& files) {
  const absl::StatusOr<Stamped> now = StampFiles(input.files, files);
  if (now.ok() && now->stamp == input.stamp) return absl::OkStatus();
  if (!now.ok() && !absl::IsNotFound(now.status())) return now.status();
  return absl::AbortedError(absl::StrCat(
      input.name, " changed while the job ran; running the job again redoes that input"));
}

}  // namespace kiln
