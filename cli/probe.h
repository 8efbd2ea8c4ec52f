// Runs a job so as to see every tensor that it computes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/job.h"
#include "server/engine/engine.h"

namespace kiln {

// A tensor has no value if it was in a branch not taken, or if the run failed before it.
struct Observation {
  std::vector<Tensor> values;  // One for each of Probe::tensors.
  absl::Status outcome;
};

// Calls are inlined, so their nodes are seen too, as CALLER/NODE. A loop or an If is one node. So
// that runs can be compared, each starts from the model as loaded, and a random op that has no
// seeds gets 1 for both.
class Probe {
 public:
  struct Watched {
    Endpoint endpoint;  // In graph().
    std::string name;
    std::vector<std::string> aliases;  // The names by which the job fetches it.
    bool is_feed = false;
    bool follows_floats = false;  // Some tensor that it depends on is a float.
  };

  // `job` must outlive the probe.
  static absl::StatusOr<Probe> Create(const Job& job);

  const OpGraph& graph() const { return *graph_; }
  // The feeds, and then what is computed and used, each after its inputs. Handles are left out.
  const std::vector<Watched>& tensors() const { return tensors_; }

  // Keeping every tensor prevents most fusion. So ObserveResults keeps only the job's own, and runs
  // the code that the job would.
  absl::StatusOr<Observation> ObserveAll(Engine& engine) const;
  absl::StatusOr<Observation> ObserveResults(Engine& engine) const;

 private:
  explicit Probe(const Job& job) : job_(&job) {}

  absl::StatusOr<Observation> Observe(Engine& engine, bool all) const;

  const Job* job_;
  std::shared_ptr<const OpGraph> graph_;
  ProgramSpec spec_;  // Without fetches.
  std::vector<Watched> tensors_;
  bool has_branches_ = false;
};

}  // namespace kiln
