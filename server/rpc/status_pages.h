// The daemon's status page, and the views of graphs that it links to.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/gate/request.h"
#include "server/http/http_port.h"

namespace kiln {

class GraphStore;
class JobManager;
class ModelServer;
class SessionTable;

struct StatusSources {
  const Engine& engine;
  const ModelServer& models;
  const GraphStore& graphs;
  const SessionTable& sessions;
  const JobManager* jobs;  // May be null.
};

// Neither shows a handle, by which a reader could use another's session or graph.
std::string StatusPageOf(const StatusSources& sources);
absl::StatusOr<std::string> GraphPageOf(const StatusSources& sources, const Query& query,
                                        Request& request);

}  // namespace kiln
