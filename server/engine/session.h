#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "base/lru_cache.h"
#include "compiler/graph/op_graph.h"
#include "server/engine/engine.h"
#include "server/engine/program.h"

namespace kiln {

// A graph on an engine, with the programs lately prepared from it. Thread-safe, and cheap to make.
class Session {
 public:
  // Without `state`, the session has the engine's shared variables and its access to files.
  Session(Engine& engine, std::shared_ptr<const OpGraph> graph,
          std::shared_ptr<SessionState> state = nullptr);

  std::shared_ptr<const OpGraph> graph() const ABSL_LOCKS_EXCLUDED(mu_);
  // `graph` must be a copy of graph() with nodes added. Programs already prepared stay as they are.
  void Extend(std::shared_ptr<const OpGraph> graph) ABSL_LOCKS_EXCLUDED(mu_);

  // Finds or makes the program for `spec`; see Program::Create for the errors. Holding the result
  // saves the lookup, and keeps its plans even after the cache has dropped it.
  absl::StatusOr<std::shared_ptr<const Program>> Prepare(const ProgramSpec& spec,
                                                         RunTimes* times = nullptr);
  // The one most recently made, if it is still held.
  std::shared_ptr<const Program> latest_program() const ABSL_LOCKS_EXCLUDED(mu_);

 private:
  Engine& engine_;
  const std::shared_ptr<SessionState> state_;
  mutable absl::Mutex mu_;
  std::shared_ptr<const OpGraph> graph_ ABSL_GUARDED_BY(mu_);
  std::weak_ptr<const Program> latest_ ABSL_GUARDED_BY(mu_);
  LruCache<ProgramSpec, const Program> programs_;
};

}  // namespace kiln
