#include "server/rpc/status_pages.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/limits.h"
#include "base/status.h"
#include "server/jobs/job_manager.h"
#include "server/pages/graph_page.h"
#include "server/pages/table_page.h"
#include "server/rpc/graph_store.h"
#include "server/rpc/session_table.h"
#include "server/serving/model_server.h"

namespace kiln {
namespace {

using Cell = PageTable::Cell;

constexpr size_t kShownIdLength = 14;

Cell Number(int64_t value) { return {absl::StrCat(value)}; }
Cell Fault(const absl::Status& status) {
  return {.text = std::string(status.message()), .is_fault = true};
}
std::string Megabytes(int64_t bytes) { return absl::StrFormat("%d MiB", bytes >> 20); }
std::string ShownId(const StoredGraph& graph) {
  return graph.info().graph_id().substr(0, kShownIdLength);
}

Cell GraphLink(const Query& query) {
  std::string link = "graph";
  for (char mark = '?'; const auto& [key, value] : query) {
    absl::StrAppendFormat(&link, "%c%s=", std::exchange(mark, '&'), key);
    for (const unsigned char c : value) {
      link += absl::ascii_isalnum(c) ? std::string(1, c) : absl::StrFormat("%%%02X", c);
    }
  }
  return {"graph", link};
}

PageTable Devices(const Engine& engine) {
  PageTable table{"Devices", {"Device", "Cores", "Threads", "Busy for"}};
  const EngineStats stats = engine.stats();
  for (size_t i = 0; i < engine.devices().size(); ++i) {
    const Lane& lane = engine.lanes()[i];
    table.rows.push_back({{Print(engine.devices()[i])},
                          {lane.cores.empty() ? "shared" : absl::StrJoin(lane.cores, ", ")},
                          Number(lane.kernel_pool != nullptr ? lane.kernel_pool->threads() : 1),
                          {absl::StrFormat("%.1f s", absl::ToDoubleSeconds(stats.busy_time[i]))}});
  }
  return table;
}

void AddVersion(const std::string& model, const ServedModel::VersionStatus& version,
                PageTable& table) {
  const std::vector<Cell> head = {
      {model}, Number(version.number), {serving::ModelVersionStatus::State_Name(version.state)}};
  const auto add = [&](std::initializer_list<Cell> tail) {
    std::vector<Cell>& row = table.rows.emplace_back(head);
    row.insert(row.end(), tail);
  };
  if (version.servable == nullptr) return add({{}, Fault(version.error), {}});
  for (const auto& [name, signature] : version.servable->signatures()) {
    if (!signature.batcher.ok()) {
      add({{name}, Fault(signature.batcher.status()), {}});
      continue;
    }
    const absl::Status verdict = (*signature.batcher)->verdict();
    add({{name},
         {verdict.ok() ? "Batched" : absl::StrCat("Not batched: ", verdict.message())},
         GraphLink({{"model", model}, {"version", head[1].text}, {"signature", name}})});
  }
}

PageTable Models(const ModelServer& models) {
  constexpr size_t kMostVersionsUnloaded = 5;
  PageTable table{"Models", {"Model", "Version", "State", "Signature", "Notes", ""}};
  for (const auto& [name, model] : models.models()) {
    if (const absl::Status trouble = model->trouble(); model->is_configured() && !trouble.ok()) {
      table.rows.push_back({{name}, {}, {}, {}, Fault(trouble), {}});
    }
    for (size_t unloaded = 0; const auto& version : model->versions()) {
      if (version.servable != nullptr || unloaded++ < kMostVersionsUnloaded) {
        AddVersion(name, version, table);
      }
    }
  }
  return table;
}

PageTable Sessions(const SessionTable& sessions) {
  PageTable table{"TensorFlow sessions", {"Session", "Nodes", "Memory", "Idle for", ""}};
  for (const SessionTable::Entry& entry : sessions.List()) {
    const Cell number = Number(entry.number);
    table.rows.push_back(
        {number,
         Number(entry.session->graph()->size()),
         {Megabytes(entry.bytes)},
         {absl::FormatDuration(absl::Trunc(absl::Now() - entry.last_use, absl::Seconds(1)))},
         entry.session->latest_program() ? GraphLink({{"session", number.text}}) : Cell()});
  }
  return table;
}

PageTable Graphs(const GraphStore& graphs) {
  PageTable table{"Registered graphs", {"Start of its id", "Nodes", ""}};
  for (const auto& graph : graphs.List()) {
    table.rows.push_back({{ShownId(*graph)},
                          Number(graph->info().node_count()),
                          graph->latest_program() ? GraphLink({{"id", ShownId(*graph)}}) : Cell()});
  }
  return table;
}

PageTable Jobs(const JobManager* jobs) {
  PageTable table{"Jobs", {"Job", "Model", "State", "Rows", "Done", "Notes"}};
  for (const v1::JobStatus& job : jobs != nullptr ? jobs->List() : std::vector<v1::JobStatus>()) {
    table.rows.push_back({{job.id()},
                          {job.spec().model()},
                          {v1::JobStatus::State_Name(job.state())},
                          Number(job.rows()),
                          {absl::StrFormat("%.0f%%", 100 * job.fraction())},
                          {.text = job.message(), .is_fault = true}});
  }
  return table;
}

absl::StatusOr<std::string> ModelPage(const StatusSources& sources, Query query, Request& request) {
  serving::ModelSpec spec;
  spec.set_name(query["model"]);
  if (int64_t version = 0; absl::SimpleAtoi(query["version"], &version)) {
    spec.mutable_version()->set_value(version);
  }
  KILN_ASSIGN_OR_RETURN(const auto servable, sources.models.Find(spec, request));
  KILN_ASSIGN_OR_RETURN(const Servable::Signature* signature,
                        servable->Find(query["signature"], absl::StatusCode::kNotFound));
  KILN_ASSIGN_OR_RETURN(const auto batcher, signature->batcher);
  const Program& program = *batcher->program();
  const std::optional<std::vector<Tensor>> sample = batcher->sample();
  KernelTimes times = absl::FailedPreconditionError(
      signature->has_effects ? "running it has effects" : "it has no warm-up request to run");
  if (sample && !signature->has_effects) times = TimeKernels(program, *sample, request.interrupted);
  return GraphPage(absl::StrCat(spec.name(), " ", servable->version(), ", ", signature->name),
                   program, sources.engine.devices(), times);
}

}  // namespace

std::string StatusPageOf(const StatusSources& sources) {
  return TablePage(
      "kilnd",
      absl::StrCat("Version " KILN_VERSION ". Tensors and messages take ", Megabytes(LiveBytes()),
                   " of ", Megabytes(LimitOf(Limit::kMemoryBytes)), "."),
      {Models(sources.models), Devices(sources.engine), Sessions(sources.sessions),
       Graphs(sources.graphs), Jobs(sources.jobs)});
}

absl::StatusOr<std::string> GraphPageOf(const StatusSources& sources, const Query& query,
                                        Request& request) {
  if (query.contains("model")) return ModelPage(sources, query, request);
  std::shared_ptr<const Program> program;
  std::string title;
  for (const SessionTable::Entry& entry : sources.sessions.List()) {
    if (query != Query{{"session", absl::StrCat(entry.number)}}) continue;
    program = entry.session->latest_program();
    title = absl::StrCat("Session ", entry.number);
  }
  for (const auto& graph : sources.graphs.List()) {
    if (query != Query{{"id", ShownId(*graph)}}) continue;
    program = graph->latest_program();
    title = "Graph " + ShownId(*graph);
  }
  if (program == nullptr) return absl::NotFoundError("there is no such graph, or it has never run");
  return GraphPage(
      title, *program, sources.engine.devices(),
      absl::FailedPreconditionError("the daemon keeps no client's feeds to run it with"));
}

}  // namespace kiln
