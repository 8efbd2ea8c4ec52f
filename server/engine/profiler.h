// Where the time of a run goes.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/engine/run_observer.h"

namespace kiln {

// The figures are for one run, and add up all of a kernel's calls in it.
struct ProfileRow {
  std::string description;
  std::vector<std::string> nodes;
  int device = 0;
  bool is_host_op = false;
  double calls = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  std::vector<ProfileRow> stages;  // Of a chain. They divide its time as they divided its threads'.
};

// Adds up the activities of several runs of one program. Thread-safe.
class Profiler {
 public:
  void Add(const Activity& activity) ABSL_LOCKS_EXCLUDED(mu_);
  void EndRun() ABSL_LOCKS_EXCLUDED(mu_);
  // A row's time is the median of the runs that had it, and its other figures are their means.
  std::vector<ProfileRow> Rows() const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  struct Tally {
    ProfileRow sums;  // Over all runs.
    std::vector<double> seconds_by_run;
    int last_run = -1;
  };
  using Key = std::tuple<const OpGraph*, std::string, std::vector<Origin>>;

  mutable absl::Mutex mu_;
  absl::flat_hash_map<Key, size_t> positions_ ABSL_GUARDED_BY(mu_);
  std::vector<Tally> tallies_ ABSL_GUARDED_BY(mu_);
  int run_ ABSL_GUARDED_BY(mu_) = 0;
};

double Median(std::vector<double> values);  // Of one or more.

// The names of those `nodes` of the activity's graph that are not constants.
std::vector<std::string> NodeNames(const Activity& activity, absl::Span<const Origin> nodes);

}  // namespace kiln
