// Every HTTP route, and who may use it.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "server/gate/gate.h"
#include "server/http/http_port.h"

namespace kiln {

class ModelServer;

struct RouteOptions {
  absl::Duration timeout = absl::Seconds(30);  // Of a REST request.
  bool cors = false;
  std::string metrics_path;  // Besides the usual two.
};

// Each makes HTML.
struct Pages {
  std::function<std::string()> status;
  std::function<absl::StatusOr<std::string>(const Query&, Request&)> graph;
};

// Without `models`, there are only metrics and probes. Those and the gate must outlive the result.
std::unique_ptr<HttpHandler> NewRoutes(Gate& gate, RouteOptions options,
                                       const ModelServer* models = nullptr, Pages pages = {});

}  // namespace kiln
