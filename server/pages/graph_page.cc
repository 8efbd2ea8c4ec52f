#include "server/pages/graph_page.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "server/engine/routine.h"
#include "server/pages/assets.h"
#include "server/pages/boundary_text.h"
#include "server/pages/html.h"

namespace kiln {
namespace {

using nlohmann::json;

constexpr int kMostTimedRuns = 25;
constexpr absl::Duration kLongestTiming = absl::Milliseconds(500);
constexpr int kFed = -1;  // In place of a cluster.

constexpr char kBody[] = R"(<header>
<h1 id="title"></h1><p id="summary" class="quiet"></p>
<input id="search" type="search" placeholder="Find a node" aria-label="Find a node">
<select id="colour" aria-label="Colour by">
<option value="cluster">Colour by device and cluster</option>
<option value="time">Colour by time</option>
</select>
</header>
<nav id="path"></nav><main id="canvas"></main><aside id="details"></aside>
<noscript>This page needs JavaScript.</noscript>
)";

// The nodes that run or are fed, each after its inputs. Inputs are positions in the list.
json Nodes(const Program& program) {
  const OpGraph& graph = program.graph();
  absl::flat_hash_map<OpId, int> clusters;
  for (int number = 0; const Cluster& cluster : program.partition().clusters) {
    for (OpId id : cluster.subgraph.nodes) clusters.try_emplace(id, number);
    ++number;
  }
  for (Endpoint feed : program.routine().cut().feeds) clusters.try_emplace(feed.node, kFed);

  json nodes = json::array();
  absl::flat_hash_map<OpId, size_t> positions;
  for (OpId id = 0; id < graph.size(); ++id) {
    if (!clusters.contains(id)) continue;
    const OpNode& node = graph.node(id);
    std::vector<OpId> sources = node.control_inputs;
    for (Endpoint input : node.inputs) sources.push_back(input.node);
    json inputs = json::array();
    for (OpId source : sources) {
      if (clusters[id] != kFed && positions.contains(source)) inputs.push_back(positions[source]);
    }
    positions[id] = nodes.size();
    nodes.push_back(
        {{"name", node.name}, {"op", node.op}, {"cluster", clusters[id]}, {"inputs", inputs}});
  }
  return nodes;
}

json Clusters(const Program& program) {
  json clusters = json::array();
  const Partition& partition = program.partition();
  for (const Cluster& cluster : partition.clusters) {
    json reasons = json::array();
    for (const Boundary& boundary : cluster.boundaries) {
      reasons.push_back(absl::StrCat("Apart from cluster ", boundary.from, ": ",
                                     WhyApart(program.graph(), partition, boundary)));
    }
    clusters.push_back(
        {{"device", cluster.device}, {"host", cluster.is_host}, {"reasons", reasons}});
  }
  return clusters;
}

}  // namespace

KernelTimes TimeKernels(const Program& program, absl::Span<const Tensor> feeds,
                        std::function<absl::Status()> interrupted) {
  RunObserver observer{.interrupted = std::move(interrupted)};
  KILN_RETURN_IF_ERROR(program.Fetch(feeds, observer).status());  // Compiles.
  Profiler profiler;
  observer.on_activity = [&](const Activity& activity) { profiler.Add(activity); };
  const absl::Time deadline = absl::Now() + kLongestTiming;
  for (int run = 0; run < kMostTimedRuns && absl::Now() < deadline; ++run) {
    KILN_RETURN_IF_ERROR(program.Fetch(feeds, observer).status());
    profiler.EndRun();
  }
  return profiler.Rows();
}

std::string GraphPage(const std::string& title, const Program& program,
                      absl::Span<const DeviceName> devices, const KernelTimes& times) {
  json data = {{"title", title},
               {"nodes", Nodes(program)},
               {"clusters", Clusters(program)},
               {"kernels", json::array()},
               {"untimed", std::string(times.status().message())}};
  for (const DeviceName& device : devices) data["devices"].push_back(Print(device));
  for (const ProfileRow& row : times.value_or(std::vector<ProfileRow>())) {
    data["kernels"].push_back({{"text", row.description},
                               {"ms", row.seconds * 1000},
                               {"calls", row.calls},
                               {"nodes", row.nodes}});
  }
  // With no "<" in it, no name can end the element that it is in.
  const std::string text =
      absl::StrReplaceAll(data.dump(-1, ' ', /*ensure_ascii=*/true, json::error_handler_t::replace),
                          {{"<", "\\u003c"}});
  return HtmlPage(
      title, kGraphCss,
      absl::StrCat(kBody, R"(<script id="data" type="application/json">)", text, "</script>\n"),
      absl::StrCat(kGraphModelJs, kGraphLayoutJs, kGraphViewJs));
}

}  // namespace kiln
