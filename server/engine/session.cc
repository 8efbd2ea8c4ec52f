#include "server/engine/session.h"

#include <utility>

namespace kiln {

Session::Session(Engine& engine, std::shared_ptr<const OpGraph> graph,
                 std::shared_ptr<SessionState> state)
    : engine_(engine),
      state_(state ? std::move(state) : engine.NewSessionState()),
      graph_(std::move(graph)),
      programs_(engine.limits().programs_per_session) {}

std::shared_ptr<const OpGraph> Session::graph() const {
  absl::MutexLock lock(&mu_);
  return graph_;
}

void Session::Extend(std::shared_ptr<const OpGraph> graph) {
  absl::MutexLock lock(&mu_);
  graph_.swap(graph);
}

absl::StatusOr<std::shared_ptr<const Program>> Session::Prepare(const ProgramSpec& spec) {
  bool missed = false;
  auto program = programs_.GetOrMake(spec, [&] {
    missed = true;
    return Program::Create(engine_, graph(), spec, state_);
  });
  ++(missed ? engine_.counters().program_misses : engine_.counters().program_hits);
  return program;
}

}  // namespace kiln
