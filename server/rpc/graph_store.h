#pragma once

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "proto/graph.pb.h"
#include "proto/kiln.pb.h"
#include "server/engine/session.h"
#include "server/rpc/registry.h"

namespace kiln {

// Every client of a graph shares its session, and so its compiled programs.
struct StoredGraph {
  v1::GraphInfo info;
  Session session;
};

// The graphs registered through our API, by the hash of their bytes. Thread-safe.
class GraphStore {
 public:
  using Result = absl::StatusOr<std::shared_ptr<StoredGraph>>;
  // Replaces `piece` with the next of a GraphDef's bytes, or returns false at their end.
  using NextPiece = absl::FunctionRef<absl::StatusOr<bool>(std::string& piece)>;

  GraphStore(Engine& engine, RegistryLimits limits) : engine_(engine), graphs_(limits) {}

  const Engine& engine() const { return engine_; }

  Result Find(const std::string& id);  // Or NOT_FOUND.
  Result Register(absl::string_view graph_def);
  // Parses the pieces as they come, so that the bytes are never held beside the graph.
  Result Register(NextPiece next);

 private:
  Result Add(const std::string& id, proto::GraphDef&& graph_def);

  Engine& engine_;
  Registry<StoredGraph> graphs_;
};

}  // namespace kiln
