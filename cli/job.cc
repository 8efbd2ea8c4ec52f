#include "cli/job.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "cli/feeds.h"
#include "cli/notice.h"
#include "server/models/model_interface.h"

namespace kiln {
namespace {

// One NAME=VALUE flag.
struct Assignment : ModelTensor {
  std::string value;
};

absl::StatusOr<Assignment> ParseAssignment(const ModelInterface& model, absl::string_view flag,
                                           const std::string& text) {
  const std::pair<std::string, std::string> sides = absl::StrSplit(text, absl::MaxSplits('=', 1));
  if (text.find('=') == std::string::npos) {
    return Invalid("%s: expected NAME=VALUE, got \"%s\"", flag, text);
  }
  const absl::StatusOr<ModelTensor> input = model.Input(sides.first);
  if (!input.ok()) return Annotate(input.status(), flag);
  return Assignment{*input, sides.second};
}

absl::Status AddFeed(Job& job, const ModelTensor& feed, absl::StatusOr<Tensor> value) {
  if (!value.ok()) return Annotate(value.status(), absl::StrCat("the feed of ", feed.name));
  const PartialShape& declared = feed.declared.shape;
  if (!declared.Admits(value->dims())) {
    Notice("%s is declared as %s, and is fed %s", feed.name, Print(declared), Print(value->dims()));
  }
  job.spec.feeds.push_back(feed.declared.name);
  job.feeds.push_back(*std::move(value));
  return absl::OkStatus();
}

absl::StatusOr<Tensor> MakeUpShaped(DType dtype, absl::string_view extents) {
  Dims dims;
  for (absl::string_view extent : absl::StrSplit(extents, ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(extent, &dims.emplace_back())) {
      return Invalid("expected a shape such as 1,224,224,3, got \"%s\"", extents);
    }
  }
  return MakeUpFeed({dtype, dims});
}

absl::Status AddGivenFeeds(Job& job, const ModelInterface& model, const JobFlags& flags) {
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> feeds, ExpandFeedFlags(flags.feeds));
  for (const std::string& text : feeds) {
    KILN_ASSIGN_OR_RETURN(const Assignment feed, ParseAssignment(model, "--feed", text));
    KILN_RETURN_IF_ERROR(AddFeed(
        job, feed, ReadFeed(feed.name, feed.value, feed.declared.dtype, feed.declared.shape)));
  }
  for (const std::string& text : flags.shapes) {
    KILN_ASSIGN_OR_RETURN(const Assignment feed, ParseAssignment(model, "--shape", text));
    KILN_RETURN_IF_ERROR(AddFeed(job, feed, MakeUpShaped(feed.declared.dtype, feed.value)));
  }
  return absl::OkStatus();
}

absl::Status AddFetches(Job& job, const ModelInterface& model, const JobFlags& flags) {
  const bool named = !flags.fetches.empty() || !flags.targets.empty();
  KILN_ASSIGN_OR_RETURN(job.fetch_names,
                        named ? flags.fetches : model.DefaultOutputs(job.spec.feeds));
  for (const std::string& name : job.fetch_names) {
    KILN_ASSIGN_OR_RETURN(const ModelTensor output, model.Output(name));
    job.spec.fetches.push_back(output.declared.name);
  }
  return absl::OkStatus();
}

absl::Status MakeUpInput(Job& job, const ModelTensor& input, MissingFeeds missing) {
  const std::optional<Dims>& dims = input.declared.shape.dims;
  if (!dims && missing == MissingFeeds::kMakeUp) {
    return Invalid("the rank of %s is unknown: give it a --feed or a --shape", input.name);
  }
  TensorType type{input.declared.dtype, dims.value_or(Dims())};
  std::ranges::replace(type.dims, -1, 1);
  if (missing == MissingFeeds::kMakeUp) {
    Notice("made up a feed of %s%s for %s", Name(type.dtype), Print(type.dims), input.name);
  }
  return AddFeed(job, input, MakeUpFeed(type));
}

absl::Status SupplyMissingFeeds(Job& job, const ModelInterface& model, MissingFeeds missing) {
  KILN_ASSIGN_OR_RETURN(const std::vector<ModelTensor> inputs, model.MissingInputs(job.spec));
  std::vector<std::string> refused;
  for (const ModelTensor& input : inputs) {
    const SignatureTensor& declared = input.declared;
    if (declared.default_value.has_value()) {
      KILN_RETURN_IF_ERROR(AddFeed(job, input, declared.default_value));
    } else if (missing != MissingFeeds::kRefuse) {
      KILN_RETURN_IF_ERROR(MakeUpInput(job, input, missing));
    } else {
      refused.push_back(
          absl::StrCat(input.name, " (", Name(declared.dtype), Print(declared.shape), ")"));
    }
  }
  if (refused.empty()) return absl::OkStatus();
  return Invalid("expected a --feed for %s", absl::StrJoin(refused, ", "));
}

}  // namespace

absl::StatusOr<ModelFile> OpenModel(const ModelFlags& flags) {
  KILN_ASSIGN_OR_RETURN(ModelFile file,
                        ImportModel(flags.model, {flags.tags.begin(), flags.tags.end()}));
  KILN_RETURN_IF_ERROR(ModelInterface::Choose(file, flags.model, flags.signature).status());
  return file;
}

absl::StatusOr<Job> LoadJob(const JobFlags& flags, MissingFeeds missing) {
  Job job{.model = flags.model,
          .spec = {.targets = flags.targets, .soft_placement = true, .replicas = flags.replicas}};
  KILN_ASSIGN_OR_RETURN(job.file, OpenModel(flags));
  job.graph = job.file.graph;
  KILN_ASSIGN_OR_RETURN(const ModelInterface model,
                        ModelInterface::Choose(job.file, flags.model, flags.signature));
  job.signature = model.signature();
  for (const std::string& rule : flags.place) {
    KILN_ASSIGN_OR_RETURN(job.spec.place.emplace_back(), ParsePlacementRule(rule));
  }
  KILN_RETURN_IF_ERROR(AddGivenFeeds(job, model, flags));
  KILN_RETURN_IF_ERROR(AddFetches(job, model, flags));
  KILN_RETURN_IF_ERROR(SupplyMissingFeeds(job, model, missing));
  return job;
}

}  // namespace kiln
