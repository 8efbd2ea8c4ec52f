// A model file and the flags that say what to compute from it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "compiler/graph/op_graph.h"
#include "compiler/import/model_file.h"
#include "server/engine/program.h"

namespace kiln {

struct ModelFlags {
  std::string model;
  std::vector<std::string> tags;
  std::string signature;
};

// Fails if it lacks the signature that `flags` name.
absl::StatusOr<ModelFile> OpenModel(const ModelFlags& flags);

struct JobFlags : ModelFlags {
  std::vector<std::string> feeds;   // NAME=VALUE.
  std::vector<std::string> shapes;  // NAME=1,224,224,3, for feeds to be made up.
  std::vector<std::string> fetches;
  std::vector<std::string> targets;
  std::vector<std::string> place;  // GLOB=DEVICE.
  int replicas = 1;
};

struct Job {
  std::string model;
  ModelFile file;
  std::shared_ptr<const OpGraph> graph;  // The file's.
  ModelSignature signature;              // Empty if none is in use.
  ProgramSpec spec;                      // In the graph's names.
  std::vector<std::string> fetch_names;  // As the user gave them.
  std::vector<Tensor> feeds;
};

// What to do about placeholders that the job needs and has no feed for.
enum class MissingFeeds : uint8_t {
  kRefuse,
  kMakeUp,   // With a notice. An unknown extent is 1, and an unknown rank is an error.
  kStandIn,  // Silently and at any rank, for a job that will not run.
};

// A name is a key of the signature, or else a tensor of the graph. The signature is by default
// "serving_default", or the only one. With no fetch or target, fetches its outputs or else the
// graph's. Placement is soft, since model files often
// name their author's devices.
absl::StatusOr<Job> LoadJob(const JobFlags& flags, MissingFeeds missing);

}  // namespace kiln
