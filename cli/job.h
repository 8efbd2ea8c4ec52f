// A model file and the flags that say what to compute from it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/tensor.h"
#include "compiler/graph/op_graph.h"
#include "server/engine/program.h"

namespace kiln {

struct JobFlags {
  std::string model;
  std::string signature;
  std::vector<std::string> feeds;   // NAME=VALUE.
  std::vector<std::string> shapes;  // NAME=1,224,224,3, for feeds to be made up.
  std::vector<std::string> fetches;
  std::vector<std::string> targets;
  std::vector<std::string> place;  // GLOB=DEVICE.
};

struct Job {
  std::string model;
  std::shared_ptr<const OpGraph> graph;
  ProgramSpec spec;  // Fetches are spelt as the user gave them.
  std::vector<Tensor> feeds;
};

// What to do about placeholders that the job needs and has no feed for.
enum class MissingFeeds : uint8_t {
  kRefuse,
  kMakeUp,   // With a notice. An unknown extent is 1, and an unknown rank is an error.
  kStandIn,  // Silently and at any rank, for a job that will not run.
};

// With no fetch or target, fetches the graph's outputs. Placement is soft, since model files often
// name their author's devices.
absl::StatusOr<Job> LoadJob(const JobFlags& flags, MissingFeeds missing);

}  // namespace kiln
