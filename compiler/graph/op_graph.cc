#include "compiler/graph/op_graph.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/footprint.h"
#include "base/status.h"

namespace kiln {
namespace {

constexpr absl::string_view kNodePayload = "kiln/node";

}  // namespace

absl::StatusOr<OpId> OpGraph::Add(OpNode node) {
  KILN_RETURN_IF_ERROR(CheckFootprint());
  auto shared = std::make_shared<const OpNode>(std::move(node));
  if (!ids_.emplace(shared->name, size()).second) {
    return Blame(*shared, Invalid("another node has the same name"));
  }
  nodes_.push_back(std::move(shared));
  return size() - 1;
}

absl::StatusOr<OpId> OpGraph::FindNode(absl::string_view name) const {
  if (auto it = ids_.find(name); it != ids_.end()) return it->second;
  return absl::NotFoundError(absl::StrCat("the graph has no node \"", absl::CEscape(name), "\""));
}

absl::StatusOr<Endpoint> OpGraph::FindEndpoint(absl::string_view name) const {
  // TFLite's tensors have names such as "x:0", and each is a node.
  if (const auto exact = ids_.find(name); exact != ids_.end()) return Endpoint{exact->second};
  const auto [node_name, port] = SplitPort(name);
  KILN_ASSIGN_OR_RETURN(const OpId id, FindNode(node_name));
  return Endpoint{id, port};
}

std::string OpGraph::NameOf(Endpoint endpoint) const {
  return absl::StrCat(node(endpoint.node).name, ":", endpoint.port);
}

std::pair<absl::string_view, int> SplitPort(absl::string_view name) {
  const size_t colon = name.rfind(':');
  if (colon == absl::string_view::npos) return {name, 0};
  const absl::string_view digits = name.substr(colon + 1);
  int port = 0;
  if (!std::ranges::all_of(digits, absl::ascii_isdigit) || !absl::SimpleAtoi(digits, &port)) {
    return {name, 0};
  }
  return {name.substr(0, colon), port};
}

absl::Status Blame(const OpNode& node, const absl::Status& status) {
  absl::Status blamed = Annotate(
      status,
      absl::StrFormat("node \"%s\" (%s)", absl::CEscape(node.name), absl::CEscape(node.op)));
  blamed.SetPayload(kNodePayload, absl::Cord(node.name));
  return blamed;
}

std::optional<std::string> BlamedNode(const absl::Status& status) {
  const auto name = status.GetPayload(kNodePayload);
  return name ? std::optional(std::string(*name)) : std::nullopt;
}

}  // namespace kiln
