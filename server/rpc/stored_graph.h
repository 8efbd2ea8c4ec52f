#pragma once

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "base/lru_cache.h"
#include "proto/kiln.pb.h"
#include "server/engine/session.h"

namespace kiln {

// A graph with its state. Every client of it shares its compiled programs. Thread-safe.
class StoredGraph {
 public:
  StoredGraph(Engine& engine, const std::string& id, std::shared_ptr<const OpGraph> graph,
              std::shared_ptr<SessionState> state);

  const v1::GraphInfo& info() const { return info_; }
  std::shared_ptr<const OpGraph> graph() const { return session_.graph(); }
  std::shared_ptr<const Program> latest_program() const { return session_.latest_program(); }

  // Given `gradients`, `spec` may name the nodes that they add.
  absl::StatusOr<std::shared_ptr<const Program>> Prepare(
      const ProgramSpec& spec, const std::optional<v1::Gradients>& gradients, RunTimes* times);

 private:
  static constexpr int kGradientSessions = 16;

  Engine& engine_;
  const std::shared_ptr<SessionState> state_;
  Session session_;
  v1::GraphInfo info_;
  LruCache<std::string, Session> with_gradients_{kGradientSessions};
};

}  // namespace kiln
