// Internal: a run with a call of its own.
#pragma once

#include <memory>

#include "client/client.h"

namespace kiln::client {

// Starts the run, and starts it again where Client::Run promises to.
ResultStream StartSingleRun(std::shared_ptr<Connection> connection, Graph graph, RunSpec spec);

}  // namespace kiln::client
