#include "server/engine/session.h"

#include <utility>

#include "absl/time/clock.h"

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

absl::StatusOr<std::shared_ptr<const Program>> Session::Prepare(const ProgramSpec& spec,
                                                                RunTimes* times) {
  bool missed = false;
  auto program = programs_.GetOrMake(spec, [&] {
    missed = true;
    const absl::Time start = absl::Now();
    auto made = Program::Create(engine_, graph(), spec, state_);
    if (times != nullptr) times->compile += absl::Now() - start;
    if (absl::MutexLock lock(&mu_); made.ok()) latest_ = *made;
    return made;
  });
  ++(missed ? engine_.counters().program_misses : engine_.counters().program_hits);
  return program;
}

std::shared_ptr<const Program> Session::latest_program() const {
  absl::MutexLock lock(&mu_);
  return latest_.lock();
}

}  // namespace kiln
