// What a run asks for, and how its results come back.
#pragma once

#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "base/tensor.h"

namespace kiln::client {

// Pins the nodes that match a glob, such as "encoder/*", to a device, such as "Device0".
struct Placement {
  std::string pattern;
  std::string device;
};

// A tensor is named "node" or "node:1".
struct RunSpec {
  std::vector<std::pair<std::string, Tensor>> feeds;
  std::vector<std::string> fetches;
  std::vector<std::string> targets;  // Nodes to run without fetching anything.
  std::vector<Placement> place;      // Where several match a node, the last wins.
  bool soft_placement = false;       // Ignore those of the graph's pins that cannot be obeyed.
  absl::Duration timeout = absl::InfiniteDuration();  // For everything, retries included.
  int replicas = 1;  // So many devices each take a share of the feeds' rows.
};

struct Result {
  int index = 0;  // Into RunSpec::fetches.
  std::string name;
  Tensor value;
  std::string device;  // Such as "/device:CPU:1".
  int cluster = 0;
};

// The results of one run, in the order that they were computed. A failure of any kind, a broken
// connection included, is the last item, so a loop cannot mistake it for the end:
//
//   for (const absl::StatusOr<Result>& result : client.Run(graph, spec)) {
//     if (!result.ok()) return result.status();
//     ...
//   }
//
// One thread reads it, and any may call Cancel. Destroying it cancels an unfinished run.
class [[nodiscard]] ResultStream {
 public:
  // What a stream reads from.
  class Source {
   public:
    virtual ~Source() = default;
    // The next result, or nullopt on success. Not called again after that, or after an error.
    virtual absl::StatusOr<std::optional<Result>> Read() = 0;
    virtual void Cancel() = 0;
  };

  class Iterator {
   public:
    explicit Iterator(ResultStream& stream) : stream_(&stream), item_(stream.Next()) {}
    absl::StatusOr<Result>& operator*() { return *item_; }
    Iterator& operator++() {
      item_ = stream_->Next();
      return *this;
    }
    bool operator==(std::default_sentinel_t) const { return !item_.has_value(); }

   private:
    ResultStream* stream_;
    std::optional<absl::StatusOr<Result>> item_;
  };

  explicit ResultStream(std::unique_ptr<Source> source) : source_(std::move(source)) {}

  // Waits for the next item; nullopt after the last.
  std::optional<absl::StatusOr<Result>> Next();
  Iterator begin() { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

  // Waits for the run to end, and gives the results not yet read, in the order of their fetches.
  absl::StatusOr<std::vector<Result>> Collect();

  // Stops the daemon's work. The stream ends with CANCELLED, unless the run had already ended.
  void Cancel() { source_->Cancel(); }

 private:
  std::unique_ptr<Source> source_;
  bool ended_ = false;
};

}  // namespace kiln::client
