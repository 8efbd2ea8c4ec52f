#include "server/pages/boundary_text.h"

#include "absl/strings/str_format.h"

namespace kiln {

std::string WhyApart(const OpGraph& graph, const Partition& partition, const Boundary& boundary) {
  const std::string& producer = graph.node(boundary.source.node).name;
  const std::string& consumer = graph.node(boundary.consumer).name;
  switch (boundary.reason) {
    case Boundary::Reason::kHostOp:
      return absl::StrFormat("%s runs on the host",
                             partition.clusters[boundary.from].is_host ? producer : consumer);
    case Boundary::Reason::kForced:
      return absl::StrFormat("%s and %s differ in _cluster", producer, consumer);
    case Boundary::Reason::kOtherCondition:
      return absl::StrFormat("%s runs in fewer cases than %s", consumer, producer);
    case Boundary::Reason::kOtherDevice:
      return absl::StrFormat("%s needs %s, which is on Device%d", consumer, producer,
                             partition.clusters[boundary.from].device);
    case Boundary::Reason::kShapeFromData:
      return absl::StrFormat("a shape in %s depends on the value of %s", consumer, producer);
    case Boundary::Reason::kLongerWait:
      return absl::StrFormat("%s can start without the other work that %s waits for", producer,
                             consumer);
  }
  return "";
}

}  // namespace kiln
